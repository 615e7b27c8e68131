"""How many more 128-byte lines a warp's access touches than one to neighbouring elements would."""

import re
from collections.abc import Iterator

from roofline.codegen.ptx.accesses import Access

LINE = 128  # bytes that L1 serves a warp in one step


def supported(ptx: str) -> bool:
    """Comparing the values of a warp needs Volta or later."""
    return int(re.findall(r"\.target\s+sm_(\d+)", ptx)[0]) >= 70


def excess(found: Access) -> Iterator[str]:
    """PTX that sets `~p` in one thread for each such line at `~at`, forgiving one for misalignment."""
    if found.rows or isinstance(found.size, str):
        yield "setp.ne.u32 ~p, 0, 0;"
        return
    yield "{ .reg .b64 ~line; .reg .b32 ~warp, ~key, ~below; activemask.b32 ~warp; mov.u32 ~below, %lanemask_lt;"
    yield "shr.u64 ~line, ~at, 7; cvt.u32.u64 ~key, ~line; selp.b32 ~key, ~key, 0xffffffff, ~on;"
    yield "match.any.sync.b32 ~key, ~key, ~warp; and.b32 ~key, ~key, ~below; setp.eq.and.u32 ~p, ~key, 0, ~on;"
    yield "vote.sync.ballot.b32 ~key, ~p, ~warp; and.b32 ~key, ~key, ~below; popc.b32 ~key, ~key;"
    yield f"setp.gt.and.u32 ~p, ~key, {max(32 * found.size // LINE, 1)}, ~p; }}"
