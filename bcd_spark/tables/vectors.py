"""Turns a column of vectors into sparse rows.

The column holds arrays of numbers, Spark ML vectors unwrapped to their struct, or a struct of plain
numeric columns.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_spark import limits
from bcd_spark.engine.kernels import Array, Flags, Floats, Offsets
from bcd_spark.engine.rows import Rows
from bcd_spark.errors import InputError
from bcd_spark.tables.values import is_text, to_numbers

_SPARK_VECTOR = ["type", "size", "indices", "values"]
_SPARK_SPARSE = 0


def unusable(column: pa.Array) -> Flags:
    """The rows that hold a null, NaN or infinite number."""
    starts, values = _cells(column)
    wrong = np.zeros(len(column), np.bool_)
    wrong[np.searchsorted(starts, np.flatnonzero(~np.isfinite(values)), "right") - 1] = True
    return wrong


def to_sparse(column: pa.Array) -> Rows:
    """Each row's `width`, and lists of the `indices` and `values` of its cells that are not 0."""
    starts, values = _cells(column)
    kept = np.flatnonzero(values != 0)
    offsets = np.searchsorted(kept, starts)
    widths = np.diff(starts)
    indices = kept - np.repeat(starts[:-1], np.diff(offsets))
    if _is_spark_vector(column.type):
        sparse = column.field("type").to_numpy() == _SPARK_SPARSE
        listed_starts, listed = _flatten(column.field("indices"))
        _require((np.diff(listed_starts) == widths)[sparse].all())
        widths = np.where(sparse, column.field("size").fill_null(0).to_numpy(), widths)
        rows = np.repeat(np.arange(len(column)), np.diff(offsets))
        cells = np.flatnonzero(sparse[rows])
        indices[cells] = listed.to_numpy()[listed_starts[rows[cells]] + indices[cells]]
        _require(((indices >= 0) & (indices < widths[rows])).all())
    if widths.max(initial=0) > limits.FEATURE_WIDTH:
        raise InputError(
            f"A feature vector has {widths.max():,} places, and the limit is "
            f"{limits.FEATURE_WIDTH:,}. Hash the features into fewer."
        )
    return {
        "width": widths,
        "indices": pa.LargeListArray.from_arrays(offsets, indices.astype(np.int32)),
        "values": pa.LargeListArray.from_arrays(offsets, values[kept]),
    }


def csr_arrays(rows: Rows) -> tuple[Floats, Array, Offsets]:
    """The rows of `to_sparse`, as SciPy's (data, indices, indptr)."""
    indptr, values = _flatten(rows["values"])
    return np.array(values), np.array(rows["indices"].flatten()), indptr


def _cells(column: pa.Array) -> tuple[Offsets, Floats]:
    """Every stored number, row after row, and where each row starts."""
    if _is_spark_vector(column.type):
        column = column.field("values")
    if pa.types.is_struct(column.type):
        fields = column.flatten()
        starts = np.arange(len(column) + 1) * len(fields)
        return starts, np.column_stack([_singles(field) for field in fields]).ravel()
    if not isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        raise _wrong_type(column.type)
    starts, cells = _flatten(column)
    return starts, _singles(cells)


def _flatten(lists: pa.Array) -> tuple[Offsets, pa.Array]:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]), lists.flatten()


def _singles(cells: pa.Array) -> Floats:
    kind = cells.type
    if pa.types.is_nested(kind) or pa.types.is_temporal(kind) or pa.types.is_binary(kind):
        raise _wrong_type(kind)
    if is_text(kind) or pa.types.is_decimal(kind):
        cells = pa.array(to_numbers(cells))
    return cells.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)


def _is_spark_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and [field.name for field in kind] == _SPARK_VECTOR


def _wrong_type(kind: pa.DataType) -> InputError:
    return InputError(
        f"Features of type {kind} cannot be used. Give an array of numbers, a Spark ML vector, "
        "or several numeric columns."
    )


def _require(consistent: np.bool_) -> None:
    if not consistent:
        raise InputError(
            "A sparse feature vector's indices do not match its values or its size. "
            "Build the vectors again."
        )
