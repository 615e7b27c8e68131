"""Counting JAX code from its jaxpr. Only code with `while` or `cond` is run, to find how often each part does."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jax.extend.core import Literal

from roofline.counting import jax_rules
from roofline.counting.ledger import Ledger
from roofline.counting.libraries import within
from roofline.counting.reaching import reachable, with_modules
from roofline.counting.refusal import Uncountable
from roofline.counting.regions import READ
from roofline.counting.threads import on_this_thread
from roofline.counting.traced import Scalar, Traced
from roofline.profile import Operation, Profile, Traffic

Path = tuple[int, ...]  # the numbers of the equations, and of their inner jaxprs, that lead to a jaxpr
PACKAGES = ("jax", "jaxlib")
CALLS = frozenset({"jit", "pjit", "closed_call", "core_call", "checkpoint", "remat", "remat2"})
CALLS |= {"custom_jvp_call", "custom_vjp_call", "custom_vjp_call_jaxpr", "custom_linear_solve"}
VIEWS: dict[str, Callable[..., Any]] = {
    "slice": lambda a, p: a[(*map(slice, p["start_indices"], p["limit_indices"], p["strides"] or [1] * a.ndim), ...)],
    "squeeze": lambda a, p: a.squeeze(p["dimensions"]),
    "transpose": lambda a, p: a.transpose(p["permutation"]),
    "rev": lambda a, p: np.flip(a, p["dimensions"]),
}


for _kind in Traced, Scalar:  # JAX sees the real array of a stand-in
    jax.tree_util.register_pytree_node(_kind, lambda one: ([one.value], None), lambda _, leaves: leaves[0])


def claims_call(fn: Any, reached: Sequence[Any]) -> bool:
    """If it reaches an array of JAX's, or uses one of its modules or functions."""
    return any(within(value, PACKAGES) for value in with_modules(reached))


def run_call(ledger: Ledger, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    leaves, tree = jax.tree.flatten((args, dict(kwargs)))
    arrays = {id(leaf): leaf for leaf in leaves if isinstance(leaf, jax.Array)}

    def call(*tracers: Any) -> Any:
        traced = dict(zip(arrays, tracers, strict=True))
        positional, named = jax.tree.unflatten(tree, [traced.get(id(leaf), leaf) for leaf in leaves])
        result = fn(*positional, **named)
        alive = reachable(result, fn, positional, named)  # it may keep its results, as in `self.u = step(self.u)`
        return [one for one in alive if issubclass(type(one), Tracer)]

    try:
        with on_this_thread("JAX"), _as_in_eager_code():
            closed = jax.make_jaxpr(call)(*arrays.values())
    except (jax.errors.ConcretizationTypeError, jax.errors.TracerIntegerConversionError):
        raise Uncountable("JAX code that branches in Python on its values, as `jax.jit` cannot trace it") from None
    except jax.errors.TracerArrayConversionError:
        raise Uncountable("NumPy's work on arrays among JAX code") from None
    inputs = list(arrays.values())
    placed = [one for one in (*inputs, *closed.consts) if isinstance(one, jax.Array)]
    device = next(iter(placed[0].devices())) if placed else jax.devices()[0]
    ledger.device = "cpu" if device.platform == "cpu" else "gpu"
    _Walk(ledger, device, _runs(closed, inputs)).whole(closed)


@contextlib.contextmanager
def _as_in_eager_code() -> Iterator[None]:
    """Let the call wait for its results, and index with NumPy arrays that are being watched."""

    def unwrapping(method: Any) -> Any:
        return lambda self, *args, **options: method(self, *jax.tree.map(lambda leaf: leaf, args), **options)

    sample = jax.device_put(np.zeros(1))
    methods: list[tuple[type, str]] = [(kind, "__getitem__") for kind in (Tracer, type(sample), type(sample.at))]
    methods += [(type(sample.at[0]), name) for name in ("set", "add", "subtract", "multiply", "divide", "min", "max")]
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(Tracer, "block_until_ready", lambda self: self, create=True))
        for kind, name in methods:
            stack.enter_context(mock.patch.object(kind, name, unwrapping(getattr(kind, name))))
        yield


def _inner(equation: Any) -> list[Any]:
    """The jaxprs that an equation runs."""
    name, params = equation.primitive.name, equation.params
    if name == "custom_linear_solve":
        return [params["jaxprs"].solve]
    if name in CALLS or name == "scan":
        return [next(params[key] for key in ("jaxpr", "call_jaxpr", "fun_jaxpr") if key in params)]
    return [params["body_jaxpr"], params["cond_jaxpr"]] if name == "while" else list(params.get("branches", ()))


def _open(closed: Any) -> Any:
    return getattr(closed, "jaxpr", closed)


def _operands(equation: Any, values: list[Any]) -> list[Any]:
    """Those that a call hands to its jaxpr."""
    if equation.primitive.name != "custom_linear_solve":
        return values
    lengths = equation.params["const_lengths"]
    first = lengths.matvec + lengths.vecmat
    return values[first : first + lengths.solve] + values[sum(lengths) :]


def _dynamic(closed: Any, path: Path) -> Iterator[Path]:
    """The parts whose number of runs depends on the data."""
    for i, equation in enumerate(_open(closed).eqns):
        yield from _dynamic_in(equation, (*path, i))


def _dynamic_in(equation: Any, path: Path) -> Iterator[Path]:
    for k, inner in enumerate(_inner(equation)):
        if equation.primitive.name in ("while", "cond"):
            yield (*path, k)
        yield from _dynamic(inner, (*path, k))


def _runs(closed: Any, inputs: list[Any]) -> dict[Path, int]:
    """How often each of those runs, from a copy of the program that carries counters along."""
    slots = {path: i for i, path in enumerate(_dynamic(closed, ()))}

    def evaluate(part: Any, path: Path, values: Sequence[Any], counts: Any) -> tuple[list[Any], Any]:
        jaxpr = _open(part)
        known = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*getattr(part, "consts", ()), *values), strict=False))
        counts = counts.at[slots[path]].add(1) if path in slots else counts

        def get(variables: Any) -> list[Any]:
            return [one.val if isinstance(one, Literal) else known[one] for one in variables]

        for i, equation in enumerate(jaxpr.eqns):
            results, counts = step(equation, (*path, i), get(equation.invars), counts)
            known.update(zip(equation.outvars, results, strict=True))
        return get(jaxpr.outvars), counts

    def step(equation: Any, path: Path, values: list[Any], counts: Any) -> tuple[Sequence[Any], Any]:
        primitive, params, inner = equation.primitive, equation.params, _inner(equation)
        if not any(_dynamic_in(equation, path)):
            bound = primitive.get_bind_params(params)
            functions, bound = bound if isinstance(bound, tuple) else ((), bound)
            result = primitive.bind(*functions, *values, **bound)
            return result if primitive.multiple_results else [result], counts
        if primitive.name == "cond":
            branches = [lambda k=k: evaluate(inner[k], (*path, k), values[1:], counts) for k in range(len(inner))]
            return jax.lax.switch(values[0], branches)
        if primitive.name == "while":
            tested, fixed = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]

            def test(state: list[Any], counts: Any) -> tuple[Any, list[Any], Any]:
                (going,), counts = evaluate(inner[1], (*path, 1), [*values[:tested], *state], counts)
                return going, state, counts

            def turn(carried: Any) -> Any:
                going, state, counts = carried  # under vmap, each lane has its own condition
                new, counts = evaluate(inner[0], (*path, 0), [*values[tested:fixed], *state], counts)
                spread = [going.reshape(going.shape + (1,) * (jnp.ndim(one) - going.ndim)) for one in state]
                return test(list(map(jnp.where, spread, new, state)) if going.ndim else new, counts)

            return jax.lax.while_loop(lambda carried: carried[0].any(), turn, test(values[fixed:], counts))[1:]
        if primitive.name == "scan":
            body = _open(inner[0])
            carried, whole = _same_rank(equation.outvars, body.outvars), _same_rank(equation.invars, body.invars)

            def sweep(state: Any, items: list[Any]) -> Any:
                given = [*values[: whole - carried], *state[0], *items]
                results, counts = evaluate(inner[0], (*path, 0), given, state[1])
                return (results[:carried], counts), results[carried:]

            start = values[whole - carried : whole], counts
            (last, counts), rows = jax.lax.scan(sweep, start, values[whole:], params["length"], params["reverse"])
            return [*last, *rows], counts
        return evaluate(inner[0], (*path, 0), _operands(equation, values), counts)

    if not slots:
        return {}
    counted = jax.jit(lambda *values: evaluate(closed, (), values, jnp.zeros(len(slots), jnp.uint32))[1])
    return dict(zip(slots, counted(*inputs).tolist(), strict=True))


def _same_rank(outer: Sequence[Any], inner: Sequence[Any]) -> int:
    return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True))


def _bytes(variable: Any) -> int:
    aval = variable.aval
    return math.prod(aval.shape) * aval.dtype.itemsize if hasattr(aval, "dtype") else 0


class _Walk:
    """Inputs are followed through slices as NumPy's views of memory that is never touched."""

    def __init__(self, ledger: Ledger, device: Any, runs: dict[Path, int]) -> None:
        self._ledger, self._device, self._runs, self._inputs = ledger, device, runs, Ledger()
        self._constants: dict[int, Any] = {}

    def _input(self, variable: Any, key: object) -> Any:
        if id(key) not in self._constants and _bytes(variable) and variable.aval.ndim:
            self._constants[id(key)] = view = np.empty(variable.aval.shape, f"V{variable.aval.dtype.itemsize}")
            self._inputs.adopt(view)
        return self._constants.get(id(key))

    def whole(self, closed: Any) -> None:
        """Each equation at the top is a launch of its own; XLA fuses what is within one."""
        jaxpr = _open(closed)
        inputs = [self._input(one, one) for one in jaxpr.invars]
        given = {*jaxpr.invars, *jaxpr.constvars}
        used = {one for equation in jaxpr.eqns for one in equation.invars if not isinstance(one, Literal)}
        made = [one for equation in jaxpr.eqns for one in equation.outvars]
        # With no result, it must have left its arrays somewhere.
        outputs = {one for one in jaxpr.outvars if not isinstance(one, Literal)} - given or set(made) - used
        views = self._walk(closed, (), inputs, 1, list(outputs), prune=False)
        for view in views:
            if view is not None:
                self._inputs.read(view)
        read, written = self._inputs.close().profile, sum(map(_bytes, outputs))
        between = [_bytes(one) for one in made if one in used and one not in outputs]
        rereads = sum(
            _bytes(one) for e in jaxpr.eqns for one in e.invars if not isinstance(one, Literal) and one not in given
        )
        self._ledger.launch(len(jaxpr.eqns))
        self._ledger.move(
            Profile(
                compulsory=Traffic(read.compulsory.read, written),
                lines=Traffic(read.lines.read, written),
                footprint=read.footprint + written,
                unfused=Traffic(read.lines.read + rereads, written + sum(between)),
                temporaries=max(between, default=0),
            )
        )

    def _walk(
        self, closed: Any, path: Path, inputs: Sequence[Any], times: int, wanted: list[Any], prune: bool = True
    ) -> list[Any]:
        """Enter so many runs of a jaxpr. Returns the views of inputs among the `wanted` variables."""
        jaxpr = _open(closed)
        constants = map(self._input, jaxpr.constvars, getattr(closed, "consts", ()))
        views = dict(zip(jaxpr.constvars, constants, strict=False)) | dict(zip(jaxpr.invars, inputs, strict=True))

        def view_of(one: Any) -> Any:
            return self._input(one, one.val) if isinstance(one, Literal) else views.get(one)

        live, kept = {one for one in wanted if not isinstance(one, Literal)}, []
        for i, equation in reversed(list(enumerate(jaxpr.eqns))):
            if not prune or equation.effects or live.intersection(equation.outvars):
                kept.append((i, equation))
                live.update(one for one in equation.invars if not isinstance(one, Literal))
        for i, equation in reversed(kept) if times else ():
            needed = [not prune or one in live for one in equation.outvars]
            results = self._equation(equation, (*path, i), list(map(view_of, equation.invars)), times, needed)
            views.update(zip(equation.outvars, results, strict=False))
        return list(map(view_of, wanted))

    def _equation(self, equation: Any, path: Path, views: list[Any], times: int, needed: list[bool]) -> list[Any]:
        name, params, inner = equation.primitive.name, equation.params, _inner(equation)
        if name in VIEWS and views[0] is not None:
            return [VIEWS[name](views[0], params)]
        if name in ("gather", "dynamic_slice") and views[0] is not None:
            self._inputs.somewhere(views[0], times * _bytes(equation.outvars[0]), READ)
            views = views[1:]
        if name in CALLS:
            outputs = _open(inner[0]).outvars
            wanted = [one for one, need in zip(outputs, needed, strict=True) if need]
            found = iter(self._walk(inner[0], (*path, 0), _operands(equation, views), times, wanted))
            return [next(found) if need else None for need in needed]
        fixed, read = 0, list[Any]()
        for k, part in enumerate(inner):
            body = _open(part)
            if name == "while":
                tested, fixed = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
                given = (views[:tested] if k else views[tested:fixed]) + [None] * len(views[fixed:])
            elif name == "scan":
                fixed = _same_rank(equation.invars, body.invars) - _same_rank(equation.outvars, body.outvars)
                given = views[:fixed] + [None] * len(views[fixed:])
            else:
                given, fixed = views[1:], len(views)
            runs = times * params["length"] if name == "scan" else self._runs[*path, k]
            read = [*read, *self._walk(part, (*path, k), given, runs, body.outvars)]
        for view in (*views[fixed:], *read):
            if view is not None:
                self._inputs.read(view)
        for one in () if inner else jax_rules.operations(equation, self._device):
            self._ledger.add(Operation(one.name, one.dtype, one.flops * times, serial=one.serial), name=name)
        return []
