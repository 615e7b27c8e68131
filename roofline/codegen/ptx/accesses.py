"""What PTX instructions read and write in global memory."""

import re
from typing import NamedTuple

from roofline.codegen.ptx.arithmetic import tile, vector_length
from roofline.codegen.ptx.parsing import NAME, Instruction, UnsupportedPtx

OTHER_SPACES = {"shared", "local", "const", "param"}
# Instructions that move no data in global memory. One that is neither here nor in `access` is refused.
INERT = frozenset(
    """
    abs activemask add addc alloca and applypriority bar barrier bfe bfi bfind bmsk bra brev brkpt brx call clz cnot
    copysign cos createpolicy cvt cvta div dp2a dp4a elect ex2 exit fence fma fns getctarank griddepcontrol isspacep
    ldmatrix lg2 lop3 mad mad24 madc mapa match max mbarrier membar min mma mov movmatrix mul mul24 nanosleep neg not
    or pmevent popc prefetch prefetchu prmt rcp redux rem ret rsqrt sad selp set setmaxnreg setp shf shfl shl shr sin
    slct sqrt stackrestore stacksave stmatrix sub subc szext tanh testp trap vabsdiff vabsdiff2 vabsdiff4 vadd vadd2
    vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 vote vset vset2 vset4 vshl vshr vsub vsub2 vsub4 wgmma
    xor
    """.split()  # noqa: SIM905
)
_INERT_FORMS = re.compile(r"wmma\.mma|cp\.async\.(bulk\.)?(commit_group|wait_|mbarrier|prefetch)")


class Rows(NamedTuple):
    """A matrix that the threads of a warp move together."""

    number: int
    length: int  # bytes
    stride: str  # the operand, in elements
    bits: int  # of an element


class Access(NamedTuple):
    base: str  # a register or a variable
    offset: int
    size: int | str  # bytes, or for a bulk copy their operand
    reads: bool
    writes: bool
    generic: bool = False  # whether the address may be in another space
    supplied: str | None = None  # cp.async's operand for how much it reads: a size, or a predicate for nothing
    rows: Rows | None = None


def access(one: Instruction) -> Access | None:
    name, modifiers = one.name, one.modifiers
    if name in INERT or _INERT_FORMS.match(one.opcode):
        return None
    spaces = [space for word in modifiers if (space := word.partition("::")[0]) in {"global", *OTHER_SPACES}]
    places = [operand for operand in one.operands if operand[0] == "["]
    if name in ("ld", "ldu", "st", "atom", "red", "wmma"):
        if OTHER_SPACES.intersection(spaces) or "async" in modifiers:
            return None
        bits, place = _bits(one), _place(one, places[0])
        if name != "wmma":
            size = bits * vector_length(one) // 8
            return Access(*place, size, name != "st", name not in ("ld", "ldu"), not spaces)
        rows = _rows(one, bits)
        loads = modifiers[0] == "load"
        return Access(*place, rows.number * rows.length // 32, loads, not loads, not spaces, rows=rows)
    if one.opcode.startswith("cp.async.bulk") and "tensor" not in modifiers and "cp_mask" not in modifiers:
        if "global" not in spaces:
            return None
        reads = spaces[1] == "global"
        return Access(*_place(one, places[reads]), one.operands[2], reads, not reads)
    if one.opcode.startswith(("cp.async.ca", "cp.async.cg")):
        supplied = one.operands[3 : len(one.operands) - ("L2::cache_hint" in modifiers)]
        return Access(
            *_place(one, places[1]), int(one.operands[2], 0), True, False, supplied=next(iter(supplied), None)
        )
    raise UnsupportedPtx(f"the instruction {one.opcode}")


def _bits(one: Instruction) -> int:
    for word in one.modifiers:
        if found := re.fullmatch(r"(?:[fsub]|bf|tf)(\d+)(x2)?", word):
            return int(found[1]) * (2 if found[2] else 1)
    raise UnsupportedPtx(f"the instruction {one.opcode}")


def _place(one: Instruction, operand: str) -> tuple[str, int]:
    if not (found := re.fullmatch(rf"\[({NAME})(?:\+?(-?\w+))?\]", "".join(operand.split()))):
        raise UnsupportedPtx(f"the address {operand} in {one.opcode}")
    return found[1], int(found[2] or "0", 0)


def _rows(one: Instruction, bits: int) -> Rows:
    extents = [tile(one)[axis] for axis in {"a": "mk", "b": "kn"}.get(one.modifiers[1], "mn")]
    count, length = extents if "row" in one.modifiers else extents[::-1]
    return Rows(count, length * bits // 8, one.operands[2] if len(one.operands) > 2 else str(length), bits)
