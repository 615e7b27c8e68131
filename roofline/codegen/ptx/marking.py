"""PTX functions that mark the elements under an access to global memory.

Each looks up the array in the module's `TABLE`, and sets a byte for each element. The table has the arrays' first
addresses in rising order, padded with the largest number, and then a row for each array: its end, the address of its
marks of reading, the distance from there to those of writing, and the binary logarithm of its item size. Its first
array is an empty one at address 0. An element that is marked as written is no longer marked as read.
"""

from collections.abc import Iterator
from typing import NamedTuple

from roofline.codegen.ptx import revisits
from roofline.codegen.ptx.accesses import Access

TABLE = "roofline_table"
WIDEST = 32  # bytes of an access, and so the alignment that marks need
_REGISTERS = """
.reg .b64 ~at, ~entry, ~word, ~first, ~end, ~marks, ~distance, ~shift, ~last, ~ones;
.reg .b32 ~a, ~b, ~c, ~log;
.reg .pred ~inside, ~p, ~q;
"""


class Marker(NamedTuple):
    """Takes an address, and a bulk copy's size or a matrix's stride. Returns whether the address is in an array.

    It is called and not inlined, since the time to assemble grows faster than the code.
    """

    reads: bool
    writes: bool
    size: int  # bytes of a thread; 0 for a bulk copy
    row: int = 0  # bytes in a row of a matrix
    bits: int = 0  # of its elements

    @classmethod
    def of(cls, found: Access) -> "Marker":
        size = found.size if isinstance(found.size, int) else 0
        return cls(found.reads, found.writes, size, *((found.rows.length, found.rows.bits) if found.rows else ()))

    @property
    def name(self) -> str:
        return "~mark_" + "_".join(str(int(part)) for part in self)

    def lines(self, depth: int, stamps: bool) -> Iterator[str]:
        """For a table of 2^`depth` arrays. With `stamps`, it also notes revisits."""
        yield f".func (.reg .b32 ~found) {self.name}(.reg .b64 ~address, .reg .b32 ~extent)\n{{{_REGISTERS}"
        yield from _look_up(depth)
        if not self.size:
            yield "cvt.u64.u32 ~last, ~extent; add.u64 ~last, ~last, ~at; min.u64 ~last, ~last, ~end;\n~next:"
            yield from self._mark(16, stamps)
            yield "add.u64 ~at, ~at, 16; setp.lt.u64 ~p, ~at, ~last; @~p bra ~next;"
        elif self.row:
            yield from self._mark_rows(stamps)
        else:
            yield from self._mark(self.size, stamps)
        yield "ret;\n}"

    def _mark(self, size: int, stamps: bool) -> Iterator[str]:
        """Mark the `size` bytes at `~at`."""
        yield "sub.u64 ~word, ~at, ~first; shr.u64 ~word, ~word, ~log; add.u64 ~word, ~word, ~marks;"
        yield "add.u64 ~shift, ~word, ~distance;"
        if self.reads:
            yield "mov.u32 ~a, 1; @~inside ld.relaxed.gpu.global.u8 ~a, [~shift]; setp.eq.u32 ~q, ~a, 0;"
            yield from _set_marks("~word", size, "~q")
        if self.writes:
            yield from _set_marks("~shift", size, "~inside")
        for row, visits in enumerate((self.reads, self.writes)):
            if visits and stamps:
                yield from revisits.stamp(row)

    def _mark_rows(self, stamps: bool) -> Iterator[str]:
        """Each thread of the warp marks its share of a matrix, in pieces that lie within a row."""
        piece = min(self.size, self.row, 16)
        for first in range(0, 32 * self.size // piece, 32):
            yield f"mov.u32 ~a, %laneid; add.u32 ~a, ~a, {first}; rem.u32 ~b, ~a, {self.row // piece};"
            yield f"mad.wide.u32 ~at, ~b, {piece}, ~address; div.u32 ~a, ~a, {self.row // piece};"
            yield f"mul.lo.u32 ~b, ~extent, {self.bits}; shr.u32 ~b, ~b, 3;"
            yield "mad.wide.u32 ~at, ~a, ~b, ~at; setp.lt.and.u64 ~inside, ~at, ~end, ~inside;"
            yield from self._mark(piece, stamps)


def _look_up(depth: int) -> Iterator[str]:
    """A binary search for the last array that starts at or below the address."""
    yield f"mov.u64 ~at, ~address; mov.u64 ~entry, {TABLE}; mov.u32 ~a, 0; mov.u64 ~first, 0;"
    for level in reversed(range(depth)):
        yield f"mad.wide.u32 ~word, ~a, 8, ~entry; ld.global.nc.u64 ~word, [~word+{8 << level}];"
        yield f"setp.le.u64 ~p, ~word, ~at; @~p add.u32 ~a, ~a, {1 << level}; selp.b64 ~first, ~word, ~first, ~p;"
    yield f"mad.wide.u32 ~entry, ~a, 32, ~entry; ld.global.nc.v2.u64 {{~end, ~marks}}, [~entry+{8 << depth}];"
    yield f"ld.global.nc.v2.u64 {{~distance, ~shift}}, [~entry+{(8 << depth) + 16}];"
    yield f"cvt.u32.u64 ~log, ~shift; and.b64 ~first, ~first, {-WIDEST};"
    yield "setp.lt.u64 ~inside, ~at, ~end; selp.b32 ~found, 1, 0, ~inside;"


def _set_marks(address: str, size: int, guard: str) -> Iterator[str]:
    """One store of as many marks as `size` bytes hold elements, which only the table tells."""
    widest = size.bit_length() - 1
    yield "mov.u64 ~ones, 0x0101010101010101;"
    for log in range(widest + 1):
        count = size >> log
        yield f"setp.{'ge' if log == widest else 'eq'}.and.u32 ~p, ~log, {log}, {guard};"
        for offset in range(0, count, 8):
            yield f"@~p st.global.u{8 * min(count, 8)} [{address}+{offset}], ~ones;"
