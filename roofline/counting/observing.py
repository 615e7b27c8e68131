"""Running one operation of array code on the real arrays, and entering its flops and traffic in the ledger."""

import functools
import inspect
import math
import operator
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from roofline.counting import compound, rules
from roofline.counting.arrays import allocation, is_array, library_of, on_gpu
from roofline.counting.compound import family
from roofline.counting.formulas import phantom
from roofline.counting.ledger import Ledger
from roofline.counting.libraries import within
from roofline.counting.refusal import Uncountable
from roofline.counting.regions import READ, WRITTEN
from roofline.counting.traced import FEW, INTEGERS, NUMBERS, TRACED, Compound, Scalar, Traced, traced
from roofline.hardware.memory import address
from roofline.profile import Operation

MOST_OPERATIONS = 500_000  # a slice, or an operation on one element, is a tenth of one
BASIC = INTEGERS | {slice, type(None), type(...)}  # the parts of an index that give a view
SETTINGS = frozenset({int, float, bool, str, type, type(None)})
# Functions that loops often call on small arrays. Each returns a new array or a scalar.
BY_SHAPE = frozenset({"sum", "prod", "max", "min", "mean", "any", "all", "argmax", "argmin", "cumsum", "linalg.norm"})
COPIES = {"copy", "copyto", "array", "asarray", "ascontiguousarray", "asfortranarray", "astype"}
BY_SHAPE |= {"dot", "matmul", "vdot", "outer", "where", "copy", "zeros", "ones", "empty", "zeros_like", "empty_like"}
OUTPUTS = ("out", "dst", "output")
UFUNC_METHODS = ("reduce", "reduceat", "accumulate", "outer", "at")


class Observer:
    def __init__(
        self, ledger: Ledger, stand_in: Callable[[Any], Any], real: Callable[[Any], Any], framework: tuple[str, ...]
    ) -> None:
        self.ledger, self.stand_in, self._real = ledger, stand_in, real
        self.framework = framework  # the packages whose work another counter sees
        self.escaped = 0  # values that became Python numbers, on which work goes unseen
        self.muted = 0  # above 0 within a function whose rule has the flops of its parts
        self.lock = threading.RLock()
        self._tenths = 0
        self._scalar_steps = 0
        self._calls: dict[tuple[Any, ...], list[Any]] = {}  # by name and shapes: how many, and the operations of one
        self._elements: defaultdict[tuple[Any, ...], int] = defaultdict(
            int
        )  # of element-wise operations, by name and types

    def finish(self) -> None:
        """Enter the element-wise operations, which were only tallied."""
        self.ledger.launch(self._scalar_steps)
        for (name, *_), (count, found) in self._calls.items():
            self.ledger.add(*(replace(one, flops=count * one.flops) for one in found), name=_key(name))
        for (name, exponent, result, *kinds), count in self._elements.items():
            args = [kind() if kind is float or kind is complex else phantom(dtype=kind) for kind in kinds]
            args[1:] = args[1:] if exponent is None else [exponent]
            self.ledger.add(*rules.operations(name, phantom(count, dtype=result), args), name=_key(name))
        if self.escaped > FEW + self.ledger.flops.total() / 100:
            raise Uncountable("work on elements that become Python numbers, as in float() and the math module")

    @property
    def is_idle(self) -> bool:
        """Whether it has seen no array operation."""
        return not self._tenths + self._scalar_steps

    def step(self, tenths: int = 10) -> None:
        self._tenths += tenths
        if self._tenths + self._scalar_steps > 10 * MOST_OPERATIONS:
            raise Uncountable(
                f"a loop of more than {MOST_OPERATIONS:,} array operations, or ten times as many elements"
            )

    def scalars(self, name: str, function: Any, x: Any, y: Any) -> Any:
        result = function(x, y)
        self._scalar_steps += 1
        if self._scalar_steps > 10 * MOST_OPERATIONS:
            self.step()
        if type(result) is np.bool_:
            return result
        if not self.muted:
            self._elements[name, None, type(result), type(x), type(y)] += 1
        return Scalar(result, self)

    def element(self, array: Any, index: Any, access: int) -> None:
        with self.lock:
            self._scalar_steps += 1
            if self._scalar_steps > 10 * MOST_OPERATIONS:
                self.step()
            self.ledger.element(array, index, access)

    def operator(self, name: str, function: Any, args: tuple[Any, ...], in_place: bool = False) -> Any:
        if name != "matmul" and (result := self.elementwise(name, function, args, args[0] if in_place else None, True)):
            return result[0]
        if name in ("multiply", "power") and any(
            type(arg) is Compound and compound.is_matrix(arg.value) for arg in args
        ):
            if name == "power":
                raise Uncountable("the power of a matrix")
            name = "matmul" if all(len(getattr(arg, "shape", ())) for arg in args) else name
        return self.call(name, function, args, {}, "method", out=0 if in_place else None)

    def elementwise(self, name: str, function: Any, args: Any, out: Any = None, elides: bool = False) -> list[Any]:
        """The short way for a ufunc on arrays and numbers. Returns its result in a list, or else an empty list."""
        bare, arrays, kinds = [], [], []
        for arg in args:
            if (kind := type(arg)) is Traced:
                arrays.append(arg := arg.value)
                kind = arg.dtype
            elif kind is Scalar:
                kind = type(arg := arg.value)
            elif kind not in NUMBERS:
                return []
            bare.append(arg)
            kinds.append(kind)
        ledger = self.ledger
        with self.lock:
            self.step(10 if arrays else 1)
            for array in arrays:
                ledger.read(array)
            if out is not None:
                ledger.write(out.value)
            result = function(*bare)
            if type(result) is tuple or result.dtype == object:
                raise Uncountable(f"{name} of Python objects")
            exponent = bare[1] if name == "power" and type(bare[1]) in NUMBERS and bare[1] in rules.POWERS else None
            self._elements[(name, exponent, result.dtype, *kinds)] += 0 if self.muted else result.size
            ledger.launch()
            ledger.follow(arrays, result)
            if out is not None:
                return [out]
            if type(result) in NUMBERS:
                return [Scalar(result, self)]
            ledger.made(result, True, arrays if elides else ())
            return [Traced(result, self)]

    def call(self, name: str, function: Any, args: Any, options: Any, library: str = "", out: int | None = None) -> Any:
        """Call `function`, which goes by the rule `name`. The argument at `out` is updated in place.

        `library` is the function's own, or "method" for an operator or a method of pandas, xarray or a sparse matrix.
        """
        if not (rule := rules.rule_of(name)):
            raise Uncountable(name)
        if out is None and (known := self._repeated(name, rule, function, args, options, library)):
            return known[0]
        rule = rule if out is None else replace(rule, out=out, updates=True)
        names = _parameters(function) if library in ("scipy", "cupyx") or name in rules.OVERWRITING else ()
        given = {**dict(zip(names, args, strict=False)), **options}
        place = rule.out if out is not None or library not in ("method", "pandas", "xarray", "scipy", "cupyx") else None
        place = next((at for at, key in enumerate(names) if key in OUTPUTS), place)
        place = getattr(getattr(function, "__self__", function), "nin", None) if name.startswith("special.") else place
        inputs: list[Traced] = []
        outputs: list[Traced] = []
        bare = [self._bare(arg, outputs if at == place else inputs) for at, arg in enumerate(args)]
        named = {key: self._bare(arg, outputs if key in OUTPUTS else inputs) for key, arg in options.items()}
        inputs += outputs * rule.updates
        with self.lock:
            self.step()
            if any(key.startswith("overwrite") and value for key, value in given.items()):
                rule = replace(rule, updates=True)
                for array in _parts(inputs):
                    self.ledger.protect(array)
            result = self._run(name, rule, function, bare, named, inputs, outputs)
            if not self.muted and (inputs or _arrays_in(result)):
                target = outputs[0].value if outputs and result is None else result
                self.ledger.add(*self.operations(name, target, bare, named, library), name=_key(name))
        return self.wrap(result, inputs + outputs) if inputs or outputs or _arrays_in(result) else result

    def _repeated(self, name: str, rule: rules.Rule, function: Any, args: Any, options: Any, library: str) -> list[Any]:
        """The short way for a function that reads whole arrays, and whose flops follow from their shapes.

        Returns its result in a list, or else an empty list.
        """
        if (
            name not in BY_SHAPE
            or (name == "where" and len(args) < 3)
            or (rule.out is not None and len(args) > rule.out)
            or self.muted
        ):
            return []
        bare, arrays = [], []
        key: list[Any] = [name, library]
        for arg in args:
            if type(arg) is Traced:
                arrays.append(arg := arg.value)
                key += type(arg), arg.shape, arg.dtype
            elif type(arg) in SETTINGS or (type(arg) is tuple and INTEGERS.issuperset(map(type, arg))):
                key.append(arg)
            else:
                return []
            bare.append(arg)
        if options and not SETTINGS.issuperset(map(type, options.values())):
            return []
        if len(arrays) == 2 and arrays[0].ndim == 2 and _are_transposes(*arrays):
            return []
        ledger = self.ledger
        with self.lock:
            self.step()
            result = function(*bare, **options)
            if (call := self._calls.get(signature := (*key, *options.items()))) is None:
                call = self._calls[signature] = [0, self.operations(name, result, bare, options, library)]
            call[0] += bool(arrays)
            for array in arrays if rule.reads else ():
                ledger.read(array)
            ledger.launch()
            if is_array(result):
                ledger.made(result, not name.startswith("empty"))
                ledger.follow(arrays * (name == "copy"), result)
                return [Traced(result, self)]
        return [traced(result, self) if arrays or family(type(result)) else result]

    def operations(self, name: str, result: Any, args: Sequence[Any], options: Any, library: str) -> list[Operation]:
        if any(family(type(value)) not in (None, "numpy") for value in (rules.first(result), *args)):
            return compound.operations(name, result, args, options, library in ("method", "pandas", "xarray"))
        if library not in ("scipy", "cupyx"):
            library = "cupy" if on_gpu(rules.first(result)) else "numpy"
        found = rules.operations(name, result, args, options, precision=rules.arithmetic(name, result, args, library))
        share = 1.0
        if is_array(where := options.get("where")) and where.size:
            share = int(library_of(where).count_nonzero(where)) / where.size
        elif name in ("matmul", "dot") and _are_transposes(*args[:2]):
            share = (len(args[0]) + 1) / (2 * len(args[0]))  # NumPy computes one triangle
        return [replace(one, flops=round(share * one.flops)) for one in found] if share != 1 else found

    def _run(
        self, name: str, rule: rules.Rule, function: Any, args: Any, options: Any, inputs: Any, outputs: Any
    ) -> Any:
        """Make the call, and enter its traffic."""
        ledger, sources = self.ledger, _parts(inputs)
        looped = sources if name in COPIES or (isinstance(function, np.ufunc) and not function.signature) else ()
        picked, index = None, ...
        if rule.picks and args and is_array(args[0]):
            picked, index = rule.picks(*args, **options)
        elif name == "matmul" and len(args) == 2:
            picked, index = compound.gathered(*args)
        whole = args[1 if name == "matmul" else 0] if picked is not None else None
        where = options.get("where") if is_array(options.get("where")) else None

        def enter(access: Callable[..., None], array: Any) -> None:
            if array is whole:
                access(picked, index)
            elif where is not None and array is not where and array.shape == shape:
                access(array, library_of(array).broadcast_to(where, shape))
            else:
                access(array)

        if where is not None:
            shape = np.broadcast_shapes(where.shape, *[array.shape for array in (_parts(outputs) or sources[:1])])
        if outputs:
            for array in sources:
                enter(ledger.read, array)
            for one in outputs:
                if type(one) is Traced:
                    enter(ledger.write, one.value)
                    ledger.follow(looped, one.value)
            changed = [one for one in outputs if type(one) is Compound]
            ledger.launch()
            return self._change(changed, lambda: function(*args, **options))
        result = function(*args, **options)
        found = _arrays_in(result)
        made = self._new(found, inputs)
        works = made or (sources and rule.reads and (not found or rule.updates))
        if works and rule.reads:
            if name == "copy" and inputs and family(type(inputs[0].value)) in ("pandas", "xarray"):
                self._read_selection(_parts(inputs[:1]), sum(array.nbytes for array in found) or 8)
                sources = _parts(inputs[1:])
            for array in sources:
                if name not in ("searchsorted", "interp") or not self._search(name, array, args):
                    enter(ledger.read, array)
        if works:
            ledger.launch()
        for array in found if rule.updates else ():
            if not any(array is one for one in made):  # the result lies in an input that it was allowed to overwrite
                ledger.write(array)
        for array in made:
            ledger.made(array, not name.startswith("empty"))
            ledger.follow(looped, array)
        return result

    def _search(self, name: str, array: Any, args: Sequence[Any]) -> bool:
        """Enter the reads of a table that is searched too seldom to be read whole."""
        queries, tables = (args[0], args[1:3]) if name == "interp" else (args[-1 if len(args) < 2 else 1], args[:1])
        probes = np.size(queries) * (2 + math.ceil(math.log2(array.size or 1)))
        if seldom := probes < array.size and array is not queries and any(array is table for table in tables):
            self.ledger.somewhere(array, probes * array.itemsize, READ)
        return seldom

    def _read_selection(self, sources: list[Any], size: int) -> None:
        """Some `size` bytes were copied out of `sources`, by labels that only their library understands."""
        total = sum(array.nbytes for array in sources)
        for array in sources:
            if size >= total:
                self.ledger.read(array)
            else:
                self.ledger.somewhere(array, size * array.nbytes // total, READ)

    def _change(self, targets: Sequence[Traced], run: Callable[[], Any], size: int | None = None) -> Any:
        """Run what changes `size` bytes of some compounds, or all. They may get new arrays in place of their own."""
        before = _parts(targets)
        for array in before:
            self.ledger.protect(array)
        result = run()
        after = [array for one in targets for array in compound.data(one.value)]
        new = self._new(after, (), before)
        total = sum(array.nbytes for array in after)
        for array in after:
            if size is not None and size < total:
                if any(map(self.ledger.lasts, before)):
                    self.ledger.adopt(array)  # pandas copies what it shares before it writes
                self.ledger.somewhere(array, size * array.nbytes // total, WRITTEN)
            elif any(array is one for one in new):
                self.ledger.made(array)
            else:
                self.ledger.write(array)
        return result

    def get_item(self, source: Traced, index: Any, indexer: str = "") -> Any:
        value = source.value
        if type(source) is Traced and _is_basic(index) and type(part := value[index]) not in NUMBERS:
            self.step(1)
            return Traced(value[_view(index)] if isinstance(part, np.generic) else part, self)
        if type(source) is type(index) is Traced and index.value.ndim:  # the short way for one array of indices
            with self.lock:
                self.step()
                part = value[index.value]
                self.ledger.read(index.value)
                self.ledger.read(value, index.value)
                self.ledger.launch()
                self.ledger.made(part)
            return Traced(part, self)
        indices: list[Traced] = []
        index = self._bare(index, indices)
        if type(source) is Traced and all(type(one) is Scalar for one in indices) and indices:
            return source[index]
        with self.lock:
            self.step()
            part = (getattr(value, indexer) if indexer else value)[index]
            found = _arrays_in(part)
            if (made := self._new(found, [source])) or not found:
                for array in _parts(indices):
                    self.ledger.read(array)
                if family(type(value)) in (None, "numpy"):
                    for array in _parts([source]):
                        self.ledger.read(array, index)
                else:
                    self._read_selection(_parts([source]), sum(array.nbytes for array in made) or 8)
                self.ledger.launch()
                for array in made:
                    self.ledger.made(array)
        return self.wrap(part)

    def set_item(self, target: Traced, index: Any, values: Any, indexer: str = "") -> None:
        value, kind = target.value, family(type(target.value))
        used: list[Traced] = []
        index, bare = self._bare(index, used), self._bare(values, used)
        place = getattr(value, indexer) if indexer else value
        if kind == "sparse":
            raise Uncountable("an assignment to entries of a sparse matrix")
        with self.lock:
            self.step()
            if kind in ("pandas", "xarray") and not indexer and _is_member(value, index):
                place[index] = bare  # the array goes by a new name, or pandas copies it
                if made := self._new(compound.parts(place[index]), used):
                    self._run("copy", rules.Rule(), lambda: made, (), {}, used, [])
                return
            if (kind is None or isinstance(value, np.recarray)) and type(index) is str:  # a field
                value = place = np.asarray(value)[index]
                kind, index = None, ...
            basic = _is_basic(index)
            part = place[_view(index) if kind is None else index] if basic or kind == "xarray" else None
            arrays, sources = _arrays_in(part), _arrays_in(bare)
            if arrays and len(arrays) == len(sources) and all(map(_coincide, arrays, sources)):
                if kind is not None:
                    self._change([target], lambda: operator.setitem(place, index, bare), 0)
                return  # the end of `a[i:j] += b`, which has already happened
            for array in _parts(used):
                self.ledger.read(array)
            self.ledger.launch()
            if kind in (None, "numpy") or (kind == "xarray" and arrays and not self._new(arrays, [target])):
                for array in _parts([target])[1:]:
                    self.ledger.protect(array)  # a mask
                if kind == "xarray" or (kind is None and basic):
                    for array in arrays:
                        self.ledger.write(array)
                        self.ledger.follow(sources, array)
                else:
                    self.ledger.write(compound.data(value)[0], index)
                place[index] = bare
            else:
                self._change([target], lambda: operator.setitem(place, index, bare), _selected(place, index))

    def derived(self, source: Traced, result: Any) -> Any:
        """An attribute of `source`: a view, or else a copy."""
        if not (is_array(result) or family(type(result)) or type(source) is not Compound):
            return result
        if self._new(_arrays_in(result), [source]):
            with self.lock:
                self._run("asarray", rules.Rule(), lambda: result, (), {}, [source], [])
        return traced(result, self)

    def returned(self, result: Any, args: Any, written: bool = True) -> Any:
        """The result of a compiled function, which wrote the new arrays in it."""
        for array in self._new(_arrays_in(result), (), _arrays_in(args)):
            self.ledger.made(array, written)
        return self.wrap(result)

    def wrap(self, result: Any, known: Sequence[Traced] = ()) -> Any:
        if isinstance(result, list | tuple):
            return getattr(result, "_make", type(result))([self.wrap(item, known) for item in result])
        if type(result) is dict:
            return {key: self.wrap(item, known) for key, item in result.items()}
        for one in known:
            if one.value is result:
                return one
        return traced(result, self)

    def _new(self, arrays: list[Any], inputs: Sequence[Traced], others: Sequence[Any] = ()) -> list[Any]:
        """Those that are no views of inputs, or of anything else that came from outside."""
        known = {id(allocation(array)) for array in (*_parts(inputs), *others)}
        arrays = [array for array in arrays if id(allocation(array)) not in known and not self.ledger.lasts(array)]
        if arrays and any(type(one) is Compound for one in inputs):
            known = {id(allocation(array)) for one in inputs for array in compound.labels(one.value)}
            return [array for array in arrays if id(allocation(array)) not in known]
        return arrays

    def _bare(self, value: Any, found: list[Traced]) -> Any:
        """`value` with real arrays in place of the traced ones, which are added to `found`."""
        kind = type(value)
        if kind in TRACED:
            found.append(value)
            return value.value
        if kind in NUMBERS or kind is str or value is None:
            return value
        if issubclass(kind, list | tuple):
            if len(value) > FEW and type(value[0]) in (float, complex):
                raise Uncountable("data in a Python list, which is no array")
            return (list if issubclass(kind, list) else tuple)([self._bare(item, found) for item in value])
        if kind is dict:
            return {key: self._bare(item, found) for key, item in value.items()}
        if kind is slice:
            return slice(*(self._bare(end, found) for end in (value.start, value.stop, value.step)))
        if (is_array(value) or family(kind)) and sum(array.size for array in compound.data(value)) > FEW:
            raise Uncountable("an array that was made by code that cannot be followed")
        if within(value, self.framework) and math.prod(getattr(value, "shape", ())) > FEW:
            raise Uncountable(f"NumPy's work on an array of {self.framework[0]}")
        return self._real(value)


@functools.lru_cache(256)
def _parameters(function: Any) -> tuple[str, ...]:
    try:
        return tuple(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # a compiled function may have no signature
        return ()


def _key(name: str) -> str:
    """A function's name in `Work.operations`."""
    *rest, last = name.split(".")
    return rest[-1] if last in UFUNC_METHODS and rest and rest[-1] != "linalg" else last


def _parts(values: Sequence[Traced]) -> list[Any]:
    return [
        array
        for one in values
        if type(one) is not Scalar
        for array in ([one.value] if type(one) is Traced else compound.parts(one.value))
    ]


def _arrays_in(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | dict):
        return [array for item in (value.values() if isinstance(value, dict) else value) for array in _arrays_in(item)]
    return [value] if is_array(value) else compound.parts(value) if family(type(value)) else []


def _is_basic(index: Any) -> bool:
    return BASIC.issuperset(map(type, index)) if type(index) is tuple else type(index) in BASIC


def _view(index: Any) -> tuple[Any, ...]:
    """A basic index that gives a view, even of one element."""
    index = index if type(index) is tuple else (index,)
    return index if ... in index else (*index, ...)


def _coincide(a: Any, b: Any) -> bool:
    return (a.shape, a.strides, a.dtype) == (b.shape, b.strides, b.dtype) and address(a) == address(b)


def _are_transposes(a: Any = None, b: Any = None) -> bool:
    matrices = all(isinstance(one, np.ndarray) and one.ndim == 2 for one in (a, b))
    return matrices and a.dtype.char in "fdFD" and a.flags.forc and len(a) > 0 and _coincide(a, b.T)


def _is_member(value: Any, index: Any) -> bool:
    """Whether `value[index]` is a whole column, variable or coordinate."""
    if family(type(value)) == "pandas":
        return value.ndim == 2 and isinstance(index, str | int | tuple)
    return isinstance(index, str)


def _selected(place: Any, index: Any) -> int:
    try:
        return sum(array.nbytes for array in _arrays_in(place[index])) or 8
    except KeyError:  # a new row or column
        return 8
