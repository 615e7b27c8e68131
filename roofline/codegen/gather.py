"""Moving data between SIMD vectors and memory in which every lane has an address of its own.

Plain loads and shuffles do the work, as gather and scatter instructions are slower on many processors.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from roofline.codegen.simd import I32, Vector, _address, _pick, _spread, call, literal_intrinsic, suffix

BLOCK_BITS = 128  # shuffles within a block of this size are the cheap ones


def _pieces(count: int, vector: Vector) -> Iterator[tuple[int, int]]:
    """The start and width of the square blocks that cover a row of `count` values."""
    start, width = 0, min(vector.lanes, BLOCK_BITS // vector.dtype.bitwidth)
    while start < count:
        while start + width > count:
            width //= 2
        yield start, width
        start += width


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """`rows` with each square block of lanes transposed, by repeated interleaving."""
    width, lanes = len(rows), rows[0].type.count
    half = width // 2
    for _ in range(width.bit_length() - 1):
        low = [block + i + side for block in range(0, lanes, width) for i in range(half) for side in (0, lanes)]
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [_pick(builder, a, b, (i + skip for i in low)) for a, b in pairs for skip in (0, half)]
    return rows


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        parts = [_pick(builder, a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _places(builder: Any, pointer: Any, starts: Any, skip: int, width: int, element: Any) -> list[Any]:
    row, piece = builder.gep(pointer, [I32(skip)]), ir.VectorType(element, width)
    return [_address(builder, row, start, piece) for start in cgutils.unpack_tuple(builder, starts)]


@literal_intrinsic
def indices(_: Any, table: Any, index: Any, lanes: Any) -> Any:
    """`table[index : index + lanes]` as a tuple of integers."""
    result = types.UniTuple(types.intp, lanes.literal_value)

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        first = builder.gep(args[0], [args[1]])
        values = (builder.load(builder.gep(first, [I32(lane)])) for lane in range(result.count))
        return cgutils.pack_array(builder, [context.cast(builder, v, table.dtype, types.intp) for v in values])

    return result(table, types.intp, lanes), emit


@literal_intrinsic
def consecutive(_: Any, table: Any, count: Any, lanes: Any) -> Any:
    """Whether the first `count` vectors of `table` count up by one from each to the next, in every lane."""
    vector = Vector(table.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        kind = context.get_value_type(vector)
        places = (_address(builder, args[0], I32(i * vector.lanes), kind) for i in range(count.literal_value))
        first, *others = (builder.load(place, align=1) for place in places)
        found = ir.Constant(ir.VectorType(cgutils.bool_t, vector.lanes), [1] * vector.lanes)
        for step, other in enumerate(others, 1):
            found = builder.and_(found, builder.icmp_signed("==", builder.sub(other, first), kind([step] * kind.count)))
        mask = ir.IntType(vector.lanes)
        return builder.icmp_signed("==", builder.bitcast(found, mask), mask(-1))

    return types.boolean(table, count, lanes), emit


@literal_intrinsic
def gather(_: Any, pointer: Any, starts: Any, count: Any) -> Any:
    """`count` vectors, of which the i-th holds `pointer[starts[lane] + i]`."""
    vector = Vector(pointer.dtype, starts.count)

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        vectors = []
        for skip, width in _pieces(count.literal_value, vector):
            places = _places(builder, args[0], args[1], skip, width, context.get_value_type(vector.dtype))
            parts = [builder.load(place, align=1) for place in places]
            vectors += _transposed(builder, [_joined(builder, parts[row::width]) for row in range(width)])
        return cgutils.pack_array(builder, vectors)

    return types.UniTuple(vector, count.literal_value)(pointer, starts, count), emit


@intrinsic
def scatter_add(_: Any, pointer: Any, starts: Any, vectors: Any) -> Any:
    """Add the i-th of `vectors` to `pointer[starts[lane] + i]`, a lane at a time, so that lanes may overlap."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> None:
        values = cgutils.unpack_tuple(builder, args[2])
        for skip, width in _pieces(vectors.count, vectors.dtype):
            rows = _transposed(builder, values[skip : skip + width])
            if width == 1:  # or a vector that was just loaded would be loaded again, lane by lane
                rows = [call(builder, f"llvm.arithmetic.fence.{suffix(rows[0].type)}", rows[0].type, rows)]
            for lane, place in enumerate(_places(builder, args[0], args[1], skip, width, rows[0].type.element)):
                block, row = divmod(lane, width)
                part = _pick(builder, rows[row], rows[row], range(block * width, (block + 1) * width))
                builder.store(builder.fadd(builder.load(place, align=1), part), place, align=1)

    return types.void(pointer, starts, vectors), emit


@literal_intrinsic
def gather_run(_: Any, pointer: Any, count: Any, lanes: Any) -> Any:
    """`gather` for starts that are `count - 1` apart from 0 on, so that each row ends where the next begins."""
    vector, step = Vector(pointer.dtype, lanes.literal_value), count.literal_value - 1

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        kind, size = context.get_value_type(vector), step * vector.lanes
        run = builder.load(_address(builder, args[0], I32(0), ir.VectorType(kind.element, size)), align=1)
        vectors = [_pick(builder, run, run, range(i, size, step)) for i in range(step)]
        end = _spread(builder, builder.load(builder.gep(args[0], [I32(size)])), vector.lanes)
        return cgutils.pack_array(builder, [*vectors, _pick(builder, vectors[0], end, range(1, vector.lanes + 1))])

    return types.UniTuple(vector, step + 1)(pointer, count, lanes), emit


@intrinsic
def scatter_add_run(_: Any, pointer: Any, vectors: Any) -> Any:
    """`scatter_add` for the starts of `gather_run`."""
    lanes, step = vectors.dtype.lanes, vectors.count - 1

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> None:
        first, *middle, last = cgutils.unpack_tuple(builder, args[1])
        first = builder.fadd(first, _pick(builder, last.type(None), last, range(lanes - 1, 2 * lanes - 1)))
        joined = _joined(builder, [first, *middle, *[first] * ((1 << (step - 1).bit_length()) - step)])
        run = _pick(builder, joined, joined, (i * lanes + lane for lane in range(lanes) for i in range(step)))
        end = builder.gep(args[0], [I32(step * lanes)]), builder.extract_element(last, I32(lanes - 1))
        for at, value in (_address(builder, args[0], I32(0), run.type), run), end:
            builder.store(builder.fadd(builder.load(at, align=1), value), at, align=1)

    return types.void(pointer, vectors), emit


@intrinsic
def opaque(_: Any, pointer: Any) -> Any:
    """`pointer`, with its origin hidden from the optimiser, which then neither merges nor hoists reads through it."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.asm(ir.FunctionType(args[0].type, [args[0].type]), "", "=r,0", list(args), side_effect=True)

    return pointer(pointer), emit


@intrinsic
def keep_apart(_: Any) -> Any:
    """Never inline the calling function, so that its loops have the registers to themselves."""
    return types.void(), lambda context, builder, sig, args: builder.function.attributes.add("noinline")
