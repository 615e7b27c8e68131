"""A kernel that also counts what it executes, and marks the elements that it reads and writes.

Each thread keeps its counts in registers, and adds them to the module's `TOTALS` when it leaves a function.

A store outside every array is not carried out, since it could not be undone. Threads that may be waiting for it
then end.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from roofline.codegen.ptx import coalescing, revisits
from roofline.codegen.ptx.accesses import Access, access
from roofline.codegen.ptx.arithmetic import Kind, flops
from roofline.codegen.ptx.marking import TABLE, Marker
from roofline.codegen.ptx.parsing import Function, Instruction, UnsupportedPtx, parse, variables

TOTALS = "roofline_totals"
SLOTS = 32 * 256  # copies of each total, by lane and multiprocessor, so that threads seldom wait for each other
INSTRUCTIONS, LOADED, STORED, STRAY_LOADED, STRAY_STORED = "instructions", "loaded", "stored", "strayed", "withheld"
EXCESS = "uncoalesced lines"
Total = Kind | str
HARMLESS_CALLS = {"vprintf", "__assertfail"}
POLLING = {"volatile", "relaxed", "acquire", "cv"}  # how a load sees what other blocks write
JUMPS = {"bra", "brx", "ret", "exit"}
_FREE = re.compile(r"mov\.|cvta\.|(ld|st)\.param")  # these seldom survive as machine instructions
_REGISTERS = ".reg .b64 ~at, ~moved; .reg .b32 ~a, ~b, ~together; .reg .pred ~runs, ~on, ~stray, ~p, ~q;"


@dataclass(frozen=True)
class Instrumented:
    ptx: str
    totals: tuple[Total, ...]  # the rows of TOTALS
    variables: tuple[str, ...]  # the original module's


def instrument(ptx: str, kernel: str, depth: int, registers: int = 255, stamps: bool = False) -> Instrumented:
    """The module with `kernel` as its only kernel, for a table of 2^`depth` arrays and at most `registers` a thread.

    With `stamps`, it also notes its `revisits`.
    """
    parts = parse(ptx)
    reached = _reached({part.name: part for part in parts if isinstance(part, Function)}, kernel)
    exits = any(one.name == "exit" for function in reached[1:] for one in function.instructions)
    totals: dict[Total, int] = {STRAY_STORED: 0}  # its first word is set at once, for all threads to see
    matches = coalescing.supported(ptx)
    bodies = {function.name: _Rewriter(function, totals, exits, matches).body() for function in reached}
    markers = {Marker.of(found) for function in reached for one in function.instructions if (found := access(one))}

    def spelled(part: Function | str) -> str:
        if isinstance(part, str):
            return part
        if part.is_kernel and part.name != kernel:
            return ""
        limit = f"\n.maxnreg {registers}" if part.is_kernel and ".maxnreg" not in part.header else ""
        return f"{part.header}{limit}\n{{\n{bodies.get(part.name, part.source)}\n}}"

    declared = "".join(
        f"\n.visible .global .align 32 .b64 {name}[{size}];"
        for name, size in ((TABLE, 5 << depth), (TOTALS, len(totals) * SLOTS), (revisits.WAITS, 2 * revisits.BUCKETS))
    )
    declared += "\n" + _own([line for marker in sorted(markers) for line in marker.lines(depth, stamps)])
    text, headers = re.subn(r"\.address_size\s+64", lambda line: line[0] + declared, "".join(map(spelled, parts)))
    if not headers:
        raise UnsupportedPtx("addresses that are not of 64 bits")
    return Instrumented(text, tuple(totals), tuple(variables(parts)))


def _reached(functions: dict[str, Function], kernel: str) -> list[Function]:
    if kernel not in functions:
        raise UnsupportedPtx("no code in its module")
    names = [kernel]
    for name in names:
        for callee in sorted(functions[name].callees - HARMLESS_CALLS - {*names}):
            if callee not in functions:
                indirect = re.search(r"\.call(prototype|targets)", functions[name].source)
                raise UnsupportedPtx("a call through a pointer" if indirect else f"a call of the external {callee}")
            names.append(callee)
    return [functions[name] for name in names]


class _Rewriter:
    """Writes "~" before its own registers and labels, for a prefix that no compiler uses."""

    def __init__(self, function: Function, totals: dict[Total, int], callees_exit: bool, matches: bool) -> None:
        self._function, self._callees_exit, self._flops = function, callees_exit, flops(function)
        self._accesses = {one: found for one in function.instructions if (found := access(one))}
        used: list[Total] = [INSTRUCTIONS, *(kind for done in self._flops.values() for kind in done)]
        used += [LOADED, STRAY_LOADED] * any(found.reads for found in self._accesses.values())
        used += [STORED] * any(found.writes for found in self._accesses.values())
        used += [EXCESS] * bool(matches and self._accesses)
        self._rows = {total: totals.setdefault(total, len(totals)) for total in used}
        predicates = " ".join(re.findall(r"\.reg\s+\.pred\s([^;]*);", function.source))
        self._predicates = {name.rstrip("0123456789") for name in re.findall(r"[\w$%]+", predicates)} - {""}

    def body(self) -> str:
        start = [_REGISTERS, *(f".reg .b64 ~n{row};" for row in self._rows.values()), *self._clear()]
        lines = [_own(start)]
        block: list[Instruction | str] = []
        for statement in self._function.body:
            if isinstance(statement, str) and statement.endswith(":"):
                lines += self._block(block)
                block = []
            block.append(statement)
            if isinstance(statement, Instruction) and self._ends_block(statement):
                lines += self._block(block)
                block = []
        return "\n".join([*lines, *self._block(block), _own(list(self._flush(None)))])

    def _ends_block(self, one: Instruction) -> bool:
        return one.name in JUMPS or (one.name == "call" and self._callees_exit)

    def _block(self, block: list[Instruction | str]) -> Iterator[str]:
        """Straight-line code. Whatever all its threads do is counted at once, before its first instruction."""
        instructions = [one for one in block if isinstance(one, Instruction)]
        for one in block:
            if isinstance(one, str):
                yield one
                continue
            lines: list[str] = []
            if one is instructions[0]:
                lines += self._count_warp(sum(not _FREE.match(each.opcode) for each in instructions))
                always = sum((self._flops.get(each, Counter()) for each in instructions if not each.guard), Counter())
                lines += (self._add(kind, count) for kind, count in always.items())
            if one.guard:
                lines += (self._add(kind, count, one.guard) for kind, count in self._flops.get(one, {}).items())
            if self._ends_block(one) and one.name not in ("bra", "brx"):
                lines += self._flush(one.guard)
            if found := self._accesses.get(one):
                lines += self._watch(one, found)
            if lines:
                yield _own(lines)
            yield _own(["@~runs "]) + one.text if found and found.writes else str(one)

    def _add(self, total: Total, amount: int | str, guard: str | None = None) -> str:
        return f"{f'@{guard} ' if guard else ''}add.u64 ~n{self._rows[total]}, ~n{self._rows[total]}, {amount};"

    def _count_warp(self, instructions: int) -> Iterator[str]:
        yield "activemask.b32 ~a; mov.u32 ~b, %lanemask_lt; and.b32 ~a, ~a, ~b; setp.eq.u32 ~p, ~a, 0;"
        yield self._add(INSTRUCTIONS, instructions, "~p")

    def _clear(self, guard: str = "") -> Iterator[str]:
        return (f"{guard} mov.u64 ~n{row}, 0;" for row in self._rows.values())

    def _flush(self, guard: str | None) -> Iterator[str]:
        yield f"mov.u32 ~a, %smid; mov.u32 ~b, %laneid; mad.lo.u32 ~a, ~a, 32, ~b; and.b32 ~a, ~a, {SLOTS - 1};"
        yield f"mov.u64 ~at, {TOTALS}; mad.wide.u32 ~at, ~a, 8, ~at;"
        for row in self._rows.values():
            yield f"setp.ne.and.u64 ~p, ~n{row}, 0, {guard};" if guard else f"setp.ne.u64 ~p, ~n{row}, 0;"
            yield f"@~p red.global.add.u64 [~at+{8 * SLOTS * row}], ~n{row};"
        yield from self._clear(f"@{guard}" if guard else "")

    def _watch(self, one: Instruction, found: Access) -> Iterator[str]:
        """Count and mark an access, and leave in `~runs` whether a store may go ahead."""
        yield f"mov.u64 ~at, {found.base}; add.s64 ~at, ~at, {found.offset}; setp.eq.u32 ~runs, 0, 0;"
        if one.guard:
            yield f"setp.eq.and.u32 ~runs, 0, 0, {one.guard};"
        yield "isspacep.global ~on, ~at; and.pred ~on, ~on, ~runs;" if found.generic else "mov.pred ~on, ~runs;"
        if "%envreg1" in self._function.source:  # a grid's barrier lies in the driver's memory, at this address
            yield "mov.u32 ~a, %envreg2; mov.u32 ~b, %envreg1; mov.b64 ~moved, {~a, ~b}; sub.u64 ~moved, ~at, ~moved;"
            yield "setp.ge.and.u64 ~on, ~moved, 8, ~on;"
        if found.reads and (one.name == "atom" or POLLING.intersection(one.modifiers)):
            yield f"ld.volatile.global.u32 ~a, [{TOTALS}]; setp.ne.u32 ~p, ~a, 0; @~p exit;"
        moved, extent = found.size, found.rows.stride if found.rows else 0
        if found.supplied and found.supplied.lstrip("!").rstrip("0123456789") in self._predicates:
            yield f"setp.eq.and.u32 ~p, 0, 0, {found.supplied}; setp.eq.and.u32 ~q, 0, 0, !~p; and.pred ~on, ~on, ~q;"
        elif found.supplied or isinstance(found.size, str):
            moved, extent = "~moved", found.supplied or found.size
            yield f"mov.b32 ~a, {extent}; cvt.u64.u32 ~moved, ~a; setp.ne.and.u32 ~on, ~a, 0, ~on;"
        if EXCESS in self._rows:
            yield from (*coalescing.excess(found), self._add(EXCESS, 1, "~p"))
        yield f"selp.b64 ~at, ~at, 0, ~on; mov.b32 ~b, {extent}; activemask.b32 ~together;"
        # ptxas lets a function with atomics yield, so the warp may come back split. Each part would count instructions.
        yield f"call (~a), {Marker.of(found).name}, (~at, ~b); bar.warp.sync ~together;"
        yield "setp.eq.and.u32 ~stray, ~a, 0, ~on;"
        if found.reads:
            yield from (self._add(LOADED, moved, "~on"), self._add(STRAY_LOADED, moved, "~stray"))
        if found.writes:
            yield from (self._add(STORED, moved, "~on"), f"@~stray st.volatile.global.u32 [{TOTALS}], 1;")
            yield "setp.eq.and.u32 ~p, 0, 0, !~stray; and.pred ~runs, ~runs, ~p;"


def _own(lines: list[str]) -> str:
    return "\n".join(lines).replace("~", "$roofline_")
