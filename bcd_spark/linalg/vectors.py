"""A row of a float32 matrix as one value that kernels keep in SIMD registers.

    rows = as_vectors(matrix)               # outside the kernel; shares the matrix's memory
    x = load(rows, i)                       # inside it
    store(rows, j, x + x * dot(x, x))       # +, - and * with a vector, * with a number

Plain loops over a width known only at run time keep their sums in memory, and are about five
times slower. Here the width is part of the array's type, so a kernel is compiled once for each
width that it meets, and LLVM picks the instructions of the machine. Nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

Vectors = NDArray[np.void]

_LANES = 16  # the widest registers there are; LLVM splits a chunk to fit narrower ones
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_CACHE_LINE = 64
_FUSABLE = ("contract",)  # lets a multiplication and an addition become one instruction


def as_vectors(matrix: NDArray[np.float32]) -> Vectors:
    """View a C-contiguous (n, width) float32 matrix as n vectors."""
    if matrix.dtype != np.float32 or matrix.ndim != 2 or not matrix.flags.c_contiguous:
        raise TypeError("Vectors are the rows of a C-contiguous float32 matrix.")
    return matrix.reshape(-1).view([("lanes", np.float32, (matrix.shape[1],))])


class Vector(types.Type):
    """The numba type of one row: chunks of 16 lanes, then the rest, padded to a power of two.

    One LLVM vector of the whole width would be split into scalars unless it is a power of two.
    """

    def __init__(self, width: int) -> None:
        self.starts = range(0, width, _LANES)
        self.lanes = [min(_LANES, width - start) for start in self.starts]
        self.sizes = [max(4, 1 << (lanes - 1).bit_length()) for lanes in self.lanes]
        self.layout = ir.LiteralStructType([ir.VectorType(_FLOAT, size) for size in self.sizes])
        super().__init__(f"Vector({width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.layout)


def _vector_of(rows: Any) -> Vector:
    return Vector(rows.dtype.size // 4)


def _row_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    rows = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(rows.data, [context.cast(builder, args[1], signature.args[1], types.intp)])


def _chunk_addresses(builder: Any, row: Any, vector: Vector) -> list[Any]:
    """Return a pointer to each chunk of a row, without the padding."""
    floats = builder.bitcast(row, _FLOAT.as_pointer())
    firsts = (builder.gep(floats, [_INT(start)]) for start in vector.starts)
    pointers = (ir.VectorType(_FLOAT, lanes).as_pointer() for lanes in vector.lanes)
    return list(map(builder.bitcast, firsts, pointers))


def _pick(builder: Any, chunk: Any, lanes: Any) -> Any:
    """Return the given lanes of a chunk. The lane after its last one reads as zero."""
    mask = ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes))
    return builder.shuffle_vector(chunk, ir.Constant(chunk.type, None), mask)


def _chunks(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> list[Any]:
    """Return the chunks of a vector, or of a number repeated in every lane."""
    if isinstance(kind, Vector):
        return list(cgutils.unpack_tuple(builder, value, len(vector.sizes)))
    blank = ir.Constant(ir.VectorType(_FLOAT, 1), None)
    single = builder.insert_element(blank, context.cast(builder, value, kind, types.f4), _INT(0))
    return [_pick(builder, single, [0] * size) for size in vector.sizes]


def _chunk_pairs(context: Any, builder: Any, signature: Any, args: Any) -> list[tuple[Any, Any]]:
    left, right = (
        _chunks(context, builder, value, kind, signature.args[0])
        for value, kind in zip(args, signature.args, strict=True)
    )
    return list(zip(left, right, strict=True))


@intrinsic
def load(_: Any, rows: Any, index: Any) -> Any:
    """Return rows[index]."""
    vector = _vector_of(rows)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = _row_address(context, builder, signature, args)
        chunks = []
        for address, lanes, size in zip(
            _chunk_addresses(builder, row, vector), vector.lanes, vector.sizes
        ):
            padded = [min(lane, lanes) for lane in range(size)]
            chunks.append(_pick(builder, builder.load(address, align=4), padded))
        return cgutils.make_anonymous_struct(builder, chunks)

    return vector(rows, index), emit


@intrinsic
def store(_: Any, rows: Any, index: Any, value: Any) -> Any:
    """Set rows[index] to value."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        places = _chunk_addresses(builder, _row_address(context, builder, signature, args), value)
        chunks = _chunks(context, builder, args[2], value, value)
        for address, lanes, chunk in zip(places, value.lanes, chunks):
            builder.store(_pick(builder, chunk, range(lanes)), address, align=4)

    return (types.none(rows, index, value), emit) if value == _vector_of(rows) else None


@intrinsic
def prefetch(_: Any, rows: Any, index: Any) -> Any:
    """Start moving rows[index] into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        row = builder.bitcast(_row_address(context, builder, signature, args), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        fetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for byte in (*range(0, rows.dtype.size, _CACHE_LINE), rows.dtype.size - 1):
            read, keep, data = _INT(0), _INT(3), _INT(1)
            builder.call(fetch, [builder.gep(row, [_INT(byte)]), read, keep, data])

    return types.none(rows, index), emit


@intrinsic
def zeros(_: Any, rows: Any) -> Any:
    """Return a zero vector as wide as the rows."""
    vector = _vector_of(rows)
    return vector(rows), lambda *_: ir.Constant(vector.layout, None)


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    """Return the inner product of two vectors."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = _chunk_pairs(context, builder, signature, args)
        total, *others = (builder.fmul(a, b, flags=_FUSABLE) for a, b in pairs)
        # Fold the sum in half again and again. A narrower chunk joins once the sum is as narrow.
        while (size := total.type.count) > 1:
            for product in others:
                if product.type == total.type:
                    total = builder.fadd(total, product, flags=_FUSABLE)
            halves = range(size // 2), range(size // 2, size)
            total = builder.fadd(*(_pick(builder, total, half) for half in halves))
        return builder.extract_element(total, _INT(0))

    return (types.float32(left, right), emit) if left == right else None


@intrinsic
def lanes_reaching(_: Any, vector: Any, floor: Any) -> Any:
    """Return a mask whose bit k tells whether vector[k] >= floor, for widths 16, 32, 48 and 64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        mask = word(0)
        pairs = _chunk_pairs(context, builder, signature, args)
        for start, (a, b) in zip(vector.starts, pairs, strict=True):
            bits = builder.bitcast(builder.fcmp_ordered(">=", a, b), ir.IntType(_LANES))
            mask = builder.or_(mask, builder.shl(builder.zext(bits, word), word(start)))
        return mask

    fits = sum(vector.lanes) in range(_LANES, 65, _LANES)
    return (types.int64(vector, floor), emit) if fits else None


def _lanewise(combine: Callable[[Any, Any, Any], Any], *, numbers: bool = False) -> Any:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pairs = _chunk_pairs(context, builder, signature, args)
            return cgutils.make_anonymous_struct(builder, [combine(builder, *p) for p in pairs])

        fits = left == right or (numbers and isinstance(right, types.Number))
        return (left(left, right), emit) if fits else None

    return apply


def _define(symbols: tuple[Any, ...], operation: Any) -> None:
    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the two signatures
        return (lambda left, right: operation(left, right)) if isinstance(left, Vector) else None

    for symbol in symbols:
        overload(symbol)(choose)


def _divide(builder: Any, a: Any, b: Any) -> Any:
    zero = ir.Constant(b.type, None)
    return builder.select(builder.fcmp_ordered("!=", b, zero), builder.fdiv(a, b), zero)


quotient = _lanewise(_divide)
"""quotient(a, b) is a / b lane by lane, and 0 where b is 0."""

_define((operator.add, operator.iadd), _lanewise(lambda to, a, b: to.fadd(a, b, flags=_FUSABLE)))
_define((operator.sub, operator.isub), _lanewise(lambda to, a, b: to.fsub(a, b, flags=_FUSABLE)))
_define((operator.mul,), _lanewise(lambda to, a, b: to.fmul(a, b, flags=_FUSABLE), numbers=True))
