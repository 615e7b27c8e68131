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
PAGE_BITS, SLOT_BITS, MOST_THREADS, MOST_TARGETS, DISTANCES = 16, 20, 1024, 1024, 40
PAGE, LINES = 1 << PAGE_BITS, 1 << PAGE_BITS - 6
MOST_PAGES = 3 << SLOT_BITS - 2
SAMPLED = 64  # one line in so many is watched for revisits
NEAR = 8  # sampled lines; a touch within this many of the last belongs to the same visit
PAGE_WORDS = 3 * LINES + 3 * LINES // SAMPLED
GOLDEN = -0x61C8864680B583EB  # 2^64 over the golden ratio, for hashing

# The words of the state. Those that threads change while others read keep to cache lines of their own.
RESOLVER, SPARE_PAGE, LOCK, PAGE_COUNT, LIVE, PEAK, FREED, CLOCK, REVISITS = 0, 1, 8, 9, 16, 17, 18, 32, 48
SCATTERED = CLOCK + 1  # the sampled lines that were returned to
THREADS = REVISITS + 2 * DISTANCES  # each slot's thread and the address of its stack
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
log2 = _binding(1, lambda b, n: b.sub(I64(63), b.ctlz(n, ir.IntType(1)(0))))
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


@inlined
def _visit(s: Any, page: Any, at: int, mask: int, write: int) -> None:
    """Note a return to a sampled line of which the last visit used no more than half. Races only blur the counts."""
    distance = s[CLOCK] - page[at] + 1
    if page[at] == 0 or distance > NEAR:
        if page[at] and ones(page[at + 1]) <= 32:
            s[REVISITS + 2 * log2(distance) + write] += 1
            s[SCATTERED] += 1 - page[at + 2]
            page[at + 2] = 1
        page[at + 1] = 0
        s[CLOCK] += 1
    if distance or mask & ~page[at + 1]:
        page[at] = s[CLOCK] + 1
        page[at + 1] |= mask


@inlined
def _touch_line(s: Any, address: int, mask: int, write: int) -> None:
    page, line = _page(s, address), (address >> 6) & (LINES - 1)
    at = 3 * line
    if write:
        if mask & ~page[at + STORED]:
            fetch_or(page, at + STORED, mask)
    else:
        new = mask & ~(page[at + INCOMING] | page[at + REREAD])
        own = new & page[at + STORED]
        if own:
            fetch_or(page, at + REREAD, own)
        if new != own:
            fetch_or(page, at + INCOMING, new ^ own)
    if line % SAMPLED == _hash(address >> 12, 6):
        _visit(s, page, 3 * LINES + 3 * (line // SAMPLED), mask, write)


@inlined
def _within(address: int, stop: int) -> int:
    """The mask of the bytes from `address` up to `stop` that lie in the line of `address`."""
    return shift_down(-1, 64 - min(stop - address, 64)) << (address & 63)


@plain
def _drain(s: Any, address: int, stop: int, totals: Any, first: int) -> None:
    """Forget a range. Add the bytes of each of its masks to `totals`, and after those the bytes of their lines."""
    sums = 0, 0, 0, 0, 0, 0, 0
    while address < stop:
        page, at, mask = _page(s, address), 3 * ((address >> 6) & (LINES - 1)), _within(address, stop)
        incoming, stored, reread = page[at] & mask, page[at + 1] & mask, page[at + 2] & mask
        if not incoming | stored | reread:
            address = (address | 63) + 1
            continue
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
        address = (address | 63) + 1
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
    s, out, line, incoming, stored = words(state), octets(flags), -1, 0, 0
    i = 0
    while i < count:
        stop, found = address + size, 0
        while address < stop:
            if address >> 6 != line:
                line = address >> 6
                page, at = _page(s, address), 3 * (line & (LINES - 1))
                incoming, stored = page[at + INCOMING], page[at + STORED]
            mask = _within(address, stop)
            found |= (incoming & mask != 0) + 2 * (stored & mask != 0)
            address = min((address | 63) + 1, stop)
        out[i] = found
        i += 1
        if address & 63 and size & (size - 1) == 0 and incoming in (0, -1) and stored in (0, -1) and size < 64:
            alike = min((64 - (address & 63)) >> log2(size), count - i) if (address - size) >> 6 == line else 0
            for k in range(i, i + alike):
                out[k] = found
            i, address = i + alike, address + alike * size
    return 0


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
