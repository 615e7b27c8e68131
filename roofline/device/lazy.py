"""Arrays whose value is computed when it is first needed, and always before what it reads is changed."""

import contextlib
import weakref
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from roofline.device.bytecode import MOST_NODES
from roofline.device.engine import Engine
from roofline.device.rules import Rule, conversion
from roofline.device.storage import Memory, Stored
from roofline.device.terms import Term, parts

MOST_MEMORIES = 12  # allocations that a term may keep alive, unless they are small
MOST_WAITING = 256  # arrays that are still terms; the oldest are computed beyond it
_READ_ONLY = "this array is read-only"


def settle(engine: Engine, memory: Memory, but: object = None) -> list["Lazy"]:
    """Compute every array that still needs to read `memory`. Returns all that were terms."""
    pending = engine.pending() if engine.waiting else []
    for array in pending:
        if array is not but and memory in array._term.memories:
            array._stored()
    return pending


def limit_waiting(engine: Engine) -> None:
    for array in engine.pending()[:-MOST_WAITING]:
        array._stored()


def warn_of_loss(value: Any, dtype: np.dtype) -> None:
    """Warn, as NumPy does, if converting `value` loses an imaginary part."""
    if value.dtype.kind == "c" and dtype.kind != "c":
        np.empty(0, value.dtype).astype(dtype)


class Lazy:
    """Holds a term until it holds memory. Terms never change, so each keeps the value that it had when written."""

    __slots__ = ("__weakref__", "_engine", "_loan", "_scalar", "_term")

    def __init__(self, engine: Engine, term: Term | Stored) -> None:
        self._engine, self._term = engine, term
        self._scalar = False  # whether NumPy would give a scalar here, which has no views and no in-place operators
        if type(term) is Term:
            engine.waiting.append(weakref.ref(self))
            if len(engine.waiting) > 2 * MOST_WAITING:
                limit_waiting(engine)

    def _stored(self) -> Stored:
        """The value in memory."""
        self._engine.check_open()
        term = self._term
        if isinstance(term, Term):
            term = self._term = self._engine.evaluate(term)
        elif term.spent:
            raise ValueError(f"this {term.dtype} array of shape {term.shape} has been freed")
        return term

    def _operand(self, engine: Engine) -> Term | Stored:
        """The value for use in a term on `engine`. One that a kernel has computed before is now kept."""
        if engine is not self._engine:
            which = "two separately opened devices" if engine.kind == self._engine.kind else "the CPU and the GPU"
            raise ValueError(f"arrays of {which} cannot be mixed; copy one with put(array.get())")
        return self._stored() if self._term.spent or engine.closed else self._term

    def _writable(self) -> Stored:
        """The value in memory, which nothing still needs to read."""
        stored = self._stored()
        if stored.read_only:
            raise ValueError(_READ_ONLY)
        settle(self._engine, stored.memory)
        return stored

    def _term_of(self, rule: Rule, operands: Sequence[Any]) -> Term:
        """`rule` applied to arrays and NumPy scalars. Arrays are computed first where it would grow too large."""
        while True:
            term = Term.of(self._engine, rule, [one._term if isinstance(one, Lazy) else one for one in operands])
            # Bytecode is cut without counting its distinct parts, which takes longer than running it.
            if term.nodes > MOST_NODES and (self._engine.records or not self._term.code):
                term.nodes = len(parts(term))
            if term.nodes <= MOST_NODES and (term.code or len(term.memories) <= MOST_MEMORIES):
                return term
            max((one for one in operands if isinstance(one, Lazy)), key=lambda one: one._term.nodes)._stored()

    def _result(self, term: Term) -> Self:
        """An array for `term`. Memory on loan may change unseen, so a term that reads some is computed at once."""
        for arg in term.args:
            if type(arg) is Stored and arg.memory.loans:
                result = type(self)(self._engine, self._engine.evaluate(term))
                break
        else:
            result = type(self)(self._engine, term)
        result._scalar = not term.form.shape and term.key.op != "where"
        return result

    def _as_scalar(self, scalar: bool) -> Self:
        self._scalar = scalar and not self._term.shape
        return self

    def _viewable(self) -> Self:
        """Itself, or for a scalar a copy, so that no view can change it."""
        return type(self)(self._engine, self._engine.evaluate(self._stored())) if self._scalar else self

    def _assign(self, value: Any) -> None:
        """Overwrite this array with another, a term or a NumPy scalar."""
        engine, target, term = self._engine, self._term, value
        if type(target) is not Stored or target.spent or engine.closed:
            alike = type(target) is type(value) is Term and (value.shape, value.dtype) == (target.shape, target.dtype)
            if alike and not any(memory.loans for memory in value.memories):
                value.reorder(target.order)
                self._term = value  # with no memory yet, it has no views to update
                return
            target = self._stored()
        if held := isinstance(value, Lazy):
            term = value._term
            if term.spent or value._engine is not engine:
                term = value._operand(engine)
        if type(term) is Stored and term.coincides(target):
            return
        if not (alike := (term.shape, term.dtype) == (target.shape, target.dtype)):
            if term.shape not in (target.shape, ()):
                _check_fit(term.shape, target.shape)
            warn_of_loss(term, target.dtype)
        if target.read_only:
            raise ValueError(_READ_ONLY)
        # An array that reads the target need not be computed apart: its value is about to be in the target.
        follows = held and alike and type(term) is Term and target.memory in term.memories
        pending = settle(engine, target.memory, value if follows else None)
        engine.write(value._term if held else term, target, pending)
        if follows and value._term is term:
            value._term = copy = Term.of(engine, conversion(target.dtype), [target])
            copy.reorder(term.order)
            copy.spend()


def data_of(array: Lazy) -> Any:
    """The NumPy or CuPy array that holds its value, which is computed now if need be."""
    return array._stored().data


def _check_fit(shape: tuple[int, ...], target: tuple[int, ...]) -> None:
    with contextlib.suppress(ValueError):
        if np.broadcast_shapes(shape, target) == (1,) * (len(shape) - len(target)) + target:
            return
    raise ValueError(f"an array of shape {shape} cannot be written into one of shape {target}")
