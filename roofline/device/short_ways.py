"""Writing down a ufunc and assigning a result, where all arrays have one form and nothing needs care.

For small arrays this is most of an expression's time. Whatever else there is goes the general way.
"""

import functools
from typing import Any
from weakref import ref

import numpy as np

from roofline.device import bytecode
from roofline.device.bytecode import MOST_NODES, SCALAR
from roofline.device.lazy import MOST_MEMORIES, MOST_WAITING, limit_waiting
from roofline.device.plans import fuses
from roofline.device.pointwise import apply
from roofline.device.rules import Rule, resolve
from roofline.device.storage import COLUMN_MAJOR, Form, Stored, form_of
from roofline.device.terms import Term, broadcast

_ABSENT: Any = object()
_LONGEST = 2 * MOST_WAITING
_new = object.__new__


class _Loop:
    """A ufunc on values of one form. Scalars of the types `numbers`, from `least` to `most`, leave its rule alone."""

    __slots__ = ("call", "least", "most", "numbers", "pack", "result", "rule")

    def __init__(self, form: Form, rule: Rule) -> None:
        dtype = form.dtype
        self.rule, self.result = rule, form_of(form.engine, rule.output, form.shape, form.order)
        self.call = bytecode.call(rule) if form.engine.kind == "cpu" else b""
        self.pack: Any = bytecode.SCALARS.get(dtype)
        self.numbers, self.least, self.most = _numbers(dtype)


@functools.cache
def _numbers(dtype: np.dtype) -> tuple[tuple[type, ...], float, float]:
    if dtype.kind in "iu":
        return (int,), np.iinfo(dtype).min, np.iinfo(dtype).max
    return (float, int, dtype.type) if dtype.kind == "f" else (), -1e38, 1e38


@functools.cache
def _rule(kind: str, op: str, dtype: np.dtype) -> Rule | None:
    """None if an operand is converted or must be checked."""
    try:
        rule = resolve(op, *[dtype] * getattr(np, op).nin)
    except TypeError:
        return None
    plain = set(rule.inputs) == {dtype} and fuses(kind, rule) and not (op == "power" and dtype.kind == "i")
    return rule if plain else None


def _loop(form: Form, op: str) -> _Loop | None:
    rule = _rule(form.engine.kind, op, form.dtype) if form.shape and form is not form.guarded else None
    return _Loop(form, rule) if rule else None


def _broadcast(operand: Any, form: Form) -> bytes:
    """The code of an array in memory that differs from `form` only by needing to be broadcast; else empty."""
    own = operand.form
    if operand.args or own is own.guarded or own.engine is not form.engine or own.dtype != form.dtype:
        return b""
    if own.order & ~form.order or broadcast(form.shape, own.shape) != form.shape:
        return b""
    return bytecode.operand(operand.key, operand.address, form.shape, form.order == COLUMN_MAJOR)


def _short_way(op: str, reflected: bool) -> Any:
    def operate(array: Any, other: Any = _ABSENT, out: Any = None) -> Any:
        left = array._term
        form = left.form
        try:
            loop = form.loops[op]
        except KeyError:
            loop = form.loops[op] = _loop(form, op)
        if loop is None:
            return general(array, other, out)
        term = Term()
        kind = type(array)
        if type(other) is kind:
            right = other._term
            more = right.code
            if reflected or (right.form is not form and not (more := more and _broadcast(right, form))):
                return general(array, other, out)
            term.args = left, right
            nodes = left.nodes + right.nodes + 1
            code = (code := left.code) and more and code + (more + loop.call)
        elif type(other) in loop.numbers and loop.least <= other <= loop.most:
            nodes = left.nodes + 1
            pack = loop.pack
            if reflected:
                term.args = other, left
                code = (code := left.code) and pack(SCALAR, other) + code + loop.call
            else:
                term.args = left, other
                code = (code := left.code) and code + (pack(SCALAR, other) + loop.call)
        elif other is _ABSENT:
            term.args = (left,)
            nodes = left.nodes + 1
            code = (code := left.code) and code + loop.call
        else:
            return general(array, other, out)
        term.key = loop.rule
        term.form = loop.result
        term.nodes = nodes
        term.code = code
        term._memories = None
        if nodes > MOST_NODES or not code:
            if code and not array._engine.records:  # cut it, without counting its distinct parts
                (other if type(other) is kind and other._term.nodes > left.nodes else array)._stored()
                return operate(array, other, out)
            if nodes > MOST_NODES or len(term.memories) > MOST_MEMORIES:
                return general(array, other, out)
        if out is not None:
            if loop.result is not form:
                return general(array, other, out)
            assign(out, term, term)
            return out
        result = _new(kind)
        result._engine = engine = array._engine
        result._term = term
        result._scalar = False
        waiting = engine.waiting
        waiting.append(ref(result))
        if len(waiting) > _LONGEST:
            limit_waiting(engine)
        return result

    def general(array: Any, other: Any, out: Any) -> Any:
        return apply(array, op, (array,) if other is _ABSENT else (other, array) if reflected else (array, other), out)

    return operate


# For each ufunc, `way(array, other, out)` and its reflection. `out` is None or the array itself.
SHORT_WAYS = {
    ufunc: (_short_way(ufunc.__name__, False), _short_way(ufunc.__name__, True))
    for ufunc in vars(np).values()
    if isinstance(ufunc, np.ufunc) and ufunc.nin <= 2 and ufunc.nout == 1 and not ufunc.signature
}


def assign(array: Any, value: Any, term: Any) -> None:
    """Overwrite `array` with `value`, which is `term` or an array that holds it."""
    target, engine, form = array._term, array._engine, term.form
    if (
        form is target.form
        and form is not form.guarded
        and type(term) is Term
        and type(target) is Stored
        and term.code
        and form.small
        and target.code
        and not (target.read_only or engine.records)
        and (
            (value is term or target.code not in term.code)
            if len(target.memory.views) == 1
            else target.memory not in term.memories
        )
    ):
        for other in engine.pending():
            if other is not value:
                break
        else:
            bytecode.run(term.code, target.code, target.key.size)
            term.form = form.guarded
            return
    array._assign(value)
