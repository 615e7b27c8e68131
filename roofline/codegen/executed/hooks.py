"""The functions that instrumented code calls, and the record of memory that they keep.

Each line of 64 bytes has three masks with a bit for each byte: read before it was written, written, and read after it
was written. Only the first touch of a byte changes them, so only that needs an atomic instruction. Memory is found by
pages in a hash table. All addresses are integers, and `state` is that of the words laid out below.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from roofline.codegen.native import I64, _atomic, exchange, fetch_add, peek
from roofline.codegen.simd import call
from roofline.codegen.source import render

INCOMING, STORED, REREAD = range(3)
PAGE_BITS, SLOT_BITS, MOST_THREADS, MOST_TARGETS, CACHES = 16, 20, 1024, 1024, 20
PAGE, LINES = 1 << PAGE_BITS, 1 << PAGE_BITS - 6
MOST_PAGES = 3 << SLOT_BITS - 2
SAMPLED = 64  # one line in so many is watched for revisits
NEAR = 8  # sampled lines that the first of the simulated caches holds
# A sampled line has a time for each of those caches, and then these words. The last is when a neighbour was touched.
BYTES_USED, WAYS, TALLY, JUMPED_TO, BESIDE, SAMPLE_WORDS = range(CACHES, CACHES + 6)
PAGE_WORDS = 3 * LINES + SAMPLE_WORDS * LINES // SAMPLED
GOLDEN = -0x61C8864680B583EB  # 2^64 over the golden ratio, for hashing

# The words of the state. Those that threads change while others read keep to cache lines of their own.
RESOLVER, SPARE_PAGE, LOCK, PAGE_COUNT, LIVE, PEAK, FREED, CLOCKS, RETURNS = 0, 1, 8, 9, 16, 17, 18, 32, 56
SCATTERED = CLOCKS + CACHES  # the sampled lines that were returned to after a sparse visit
THREADS = RETURNS + 4 * (CACHES + 2)  # each slot's thread and the address of its stack
TARGETS = THREADS + 2 * MOST_THREADS  # each slot's function and its instrumented copy
PAGES = TARGETS + 2 * MOST_TARGETS  # each slot's page number and record
USED = PAGES + (2 << SLOT_BITS)  # the slots of the pages in use
WORDS = USED + MOST_PAGES

fetch_or, fetch_max = _atomic("or"), _atomic("max")


def _binding(arity: int, emit: Callable[..., Any], result: Any = types.int64) -> Any:
    """An intrinsic on one or two integers."""
    signature = result(*[types.int64] * arity), lambda context, builder, sig, args: emit(builder, *args)
    return intrinsic((lambda _, a: signature) if arity == 1 else (lambda _, a, b: signature))


words = _binding(1, lambda b, at: b.inttoptr(at, I64.as_pointer()), types.CPointer(types.int64))
octets = _binding(1, lambda b, at: b.inttoptr(at, ir.IntType(8).as_pointer()), types.CPointer(types.uint8))
shift_down = _binding(2, lambda b, bits, by: b.lshr(bits, by))
ones = _binding(1, lambda b, bits: b.ctpop(bits))
calloc = _binding(2, lambda b, count, size: call(b, "calloc", I64, [count, size]))
free = _binding(1, lambda b, at: (call(b, "free", ir.VoidType(), [at]), at)[1])
this_thread = _binding(1, lambda b, _: call(b, "pthread_self", I64, []))
call_at = _binding(2, lambda b, at, n: b.call(b.inttoptr(at, ir.FunctionType(I64, [I64]).as_pointer()), [n]))
plain = register_jitable(error_model="numpy", _nrt=False)
inlined = register_jitable(error_model="numpy", _nrt=False, forceinline=True)


@inlined
def _hash(key: int, bits: int) -> int:
    return shift_down(key * GOLDEN, 64 - bits)


@inlined
def _slot(s: Any, table: int, bits: int, key: int) -> int:
    """The word of a table that holds `key`, or the empty one where it belongs."""
    slot = _hash(key, bits)
    while True:
        found: int = peek(s, table + 2 * slot)  # type: ignore[call-arg]
        if found == key or found == 0:
            return table + 2 * slot
        slot = (slot + 1) & ((1 << bits) - 1)


@plain
def _insert(s: Any, table: int, bits: int, key: int, value: int) -> int:
    """The word of `key`, which gets `value` unless another thread was first. A page gets a new record."""
    while exchange(s, LOCK, 1):
        pass
    at = _slot(s, table, bits, key)
    if s[at] == 0 and (table != PAGES or s[PAGE_COUNT] < MOST_PAGES):
        if table == PAGES:
            value = calloc(PAGE_WORDS, 8)
            s[USED + s[PAGE_COUNT]] = at
            s[PAGE_COUNT] += 1
        s[at + 1] = value
        exchange(s, at, key)
    exchange(s, LOCK, 0)
    return at


@inlined
def _page(s: Any, address: int) -> Any:
    key = (address >> PAGE_BITS) + 1
    at = _slot(s, PAGES, SLOT_BITS, key)
    if s[at] != key:
        at = _insert(s, PAGES, SLOT_BITS, key, 0)
    return words(s[at + 1] or s[SPARE_PAGE])


@plain
def _visit(s: Any, page: Any, at: int, mask: int, write: int) -> None:
    """Note a touch of a sampled line. Races only blur the counts.

    The sample passes through simulated caches, each twice the one before. A cache's clock counts the lines that it took
    in, and a line has the time at which each did. A touch that misses the first starts a visit. If another holds the
    line, the visit is a return, and is tallied by that cache. It is sparse if the last visit left half the line unused
    and no line beside it was just touched, which a prefetcher would have followed.
    """
    level = 0
    while level < CACHES and (page[at + level] == 0 or s[CLOCKS + level] - page[at + level] >= NEAR << level):
        s[CLOCKS + level] += 1
        page[at + level] = s[CLOCKS + level]
        level += 1
    if level:
        sparse = level < CACHES and ones(page[at + BYTES_USED]) <= 32 and s[CLOCKS] - page[at + BESIDE] > NEAR
        if sparse and not page[at + JUMPED_TO]:
            page[at + JUMPED_TO] = 1
            s[SCATTERED] += 1
        page[at + TALLY] = RETURNS + 4 * level + 2 * sparse
        page[at + BYTES_USED] = page[at + WAYS] = 0
    elif page[at] != s[CLOCKS]:
        page[at] = s[CLOCKS]
    if not page[at + WAYS] & (1 << write):
        page[at + WAYS] |= 1 << write
        s[(page[at + TALLY] or RETURNS) + write] += 1
    if mask & ~page[at + BYTES_USED]:
        page[at + BYTES_USED] |= mask


@inlined
def _set(page: Any, at: int, bits: int) -> None:
    """A mask that becomes full can lose nothing to a race, and an atomic instruction waits for all earlier stores."""
    if page[at] | bits == -1:
        page[at] = -1
    else:
        fetch_or(page, at, bits)


@inlined
def _touch_line(s: Any, address: int, mask: int, write: int) -> None:
    page, line = _page(s, address), (address >> 6) & (LINES - 1)
    at = 3 * line
    if write:
        if mask & ~page[at + STORED]:
            _set(page, at + STORED, mask)
    else:
        new = mask & ~(page[at + INCOMING] | page[at + REREAD])
        own = new & page[at + STORED]
        if own:
            _set(page, at + REREAD, own)
        if new != own:
            _set(page, at + INCOMING, new ^ own)
    sample = 3 * LINES + SAMPLE_WORDS * (line // SAMPLED)
    away = line % SAMPLED - _hash(address >> 12, 6)
    if away == 0:
        _visit(s, page, sample, mask, write)
    elif abs(away) == 1 and page[sample + BESIDE] != s[CLOCKS]:
        page[sample + BESIDE] = s[CLOCKS]


@inlined
def _within(address: int, stop: int) -> int:
    """The mask of the bytes from `address` up to `stop` that lie in the line of `address`."""
    return shift_down(-1, 64 - min(stop - address, 64)) << (address & 63)


@plain
def _drain(s: Any, address: int, stop: int, totals: Any, first: int) -> None:
    """Forget a range. Add the bytes of each of its masks to `totals`, and after those the bytes of their lines."""
    sums = 0, 0, 0, 0, 0, 0, 0
    while address < stop:
        page, mask, start = _page(s, address), _within(address, stop), (address >> 6) & (LINES - 1)
        lines = min((stop - address) >> 6, LINES - start) if mask == -1 else 1
        for at in range(3 * start, 3 * (start + lines), 3):
            incoming, stored, reread = page[at] & mask, page[at + 1] & mask, page[at + 2] & mask
            if incoming | stored | reread:
                for plane in range(3):
                    page[at + plane] &= ~mask
                sums = (
                    sums[0] + ones(incoming),
                    sums[1] + ones(stored),
                    sums[2] + ones(incoming | stored),
                    sums[3] + 64 * (incoming != 0),
                    sums[4] + 64 * (stored != 0),
                    sums[5] + 64 * (incoming | stored != 0),
                    sums[6] + 64 * (incoming | reread != 0),
                )
        address = (address & -64) + 64 * lines
    for i in range(7):
        if sums[i]:
            fetch_add(totals, first + i, sums[i])


def quick_touches(state: int) -> str:
    """The definitions of `touch.0` and `touch.1`, for loads and stores."""
    fixed = {"page_bits": PAGE_BITS, "golden": GOLDEN, "slot_shift": 64 - SLOT_BITS, "last_line": LINES - 1}
    fixed |= {"pages": state + 8 * PAGES, "state": state, "touch": compiled(touch).address}
    return "".join(
        render(__file__, "touch.ll.in", write=write, first=first, second=second, **fixed)
        for write, (first, second) in enumerate(((INCOMING, REREAD), (STORED, STORED)))
    )


def touch(state: int, address: int, mask: int, write: int) -> int:
    """Bit i of `mask` stands for the byte at `address + i`."""
    for _ in range(2):
        offset = address & 63
        if mask << offset:
            _touch_line(words(state), address, mask << offset, write)
        address, mask = address - offset + 64, shift_down(shift_down(mask, 63 - offset), 1)
        if not mask:
            break
    return 0


def touch_range(state: int, address: int, size: int, write: int) -> int:
    stop = address + size
    while address < stop:
        _touch_line(words(state), address, _within(address, stop), write)
        address = (address | 63) + 1
    return 0


def enter(state: int, stack: int) -> int:
    """The number of this thread's set of counters."""
    s, thread = words(state), this_thread(0)
    at = _slot(s, THREADS, 10, thread)
    return ((at if s[at] == thread else _insert(s, THREADS, 10, thread, stack)) - THREADS) >> 1


def resolve(state: int, function: int) -> int:
    """What to call in place of a function pointer. Python is asked once for each."""
    s = words(state)
    at = _slot(s, TARGETS, 10, function)
    return s[(at if s[at] == function else _insert(s, TARGETS, 10, function, call_at(s[RESOLVER], function))) + 1]


def account(state: int, meminfo: int, born: int) -> int:
    """Numba has allocated an array, or is about to free one. Those that it allocated carry a mark on their header."""
    if meminfo:
        s, data, size = words(state), words(meminfo)[3], words(meminfo)[4]
        page, at, mark = _page(s, meminfo), 3 * ((meminfo >> 6) & (LINES - 1)) + REREAD, 1 << (meminfo & 63)
        if born:
            fetch_or(page, at, mark)
            fetch_max(s, PEAK, fetch_add(s, LIVE, size) + size)
        elif page[at] & mark:
            fetch_add(page, at, -mark)
            fetch_add(s, LIVE, -size)
            _drain(s, data, data + size, s, FREED)
    return 0


def drain(state: int, address: int, stop: int, totals: int) -> int:
    _drain(words(state), address, stop, words(totals), 0)
    return 0


def flag(state: int, address: int, count: int, size: int, flags: int) -> int:
    """Set a byte for each of `count` items of `size` bytes: 1 if any of it came in, plus 2 if any was written."""
    s, out, i = words(state), octets(flags), 0
    while i < count:
        page, start = _page(s, address), (address >> 6) & (LINES - 1)
        incoming, stored, line = page[3 * start + INCOMING], page[3 * start + STORED], start
        if incoming == incoming >> 1 and stored == stored >> 1:  # all bits of each are alike
            while line < LINES and page[3 * line + INCOMING] == incoming and page[3 * line + STORED] == stored:
                line += 1
        alike = min((64 * max(line - start, 1) - (address & 63)) // size, count - i)
        if alike and line > start:
            for k in range(i, i + alike):
                out[k] = (incoming & 1) + (stored & 2)
        elif alike:
            for k in range(alike):
                mask = _within(address + k * size, address + (k + 1) * size)
                out[i + k] = (incoming & mask != 0) + 2 * (stored & mask != 0)
        else:
            alike = 1
            out[i] = _flag_across(s, address, address + size)
        i, address = i + alike, address + alike * size
    return 0


@plain
def _flag_across(s: Any, address: int, stop: int) -> int:
    """The flag of an item that lies in several lines."""
    found = 0
    while address < stop:
        page, at, mask = _page(s, address), 3 * ((address >> 6) & (LINES - 1)), _within(address, stop)
        found |= (page[at + INCOMING] & mask != 0) + 2 * (page[at + STORED] & mask != 0)
        address = (address | 63) + 1
    return found


def clear(state: int) -> int:
    s = words(state)
    for i in range(s[PAGE_COUNT]):
        at = s[USED + i]
        free(s[at + 1])
        s[at] = s[at + 1] = 0
    for i in range(LOCK, PAGES):
        s[i] = 0
    return 0


@functools.cache
def compiled(hook: Any) -> Any:
    signature = types.int64(*[types.int64] * hook.__code__.co_argcount)
    return numba.cfunc(signature, cache=True, error_model="numpy", _nrt=False)(hook)  # type: ignore[call-arg]
