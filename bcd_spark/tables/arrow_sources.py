"""Opens a table without Spark: Arrow, pandas, a SciPy matrix, or Parquet on the local disk."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from bcd_spark.engine.storage import Folder, locate
from bcd_spark.errors import InputError
from bcd_spark.tables.roles import TableSpec, match_columns
from bcd_spark.tables.source import Source


def open_arrow(given: Any, spec: TableSpec, chosen: Sequence[str] | None) -> Source:
    label = str(given) if is_path(given) else spec.name
    table = read_parquet(locate(given)) if is_path(given) else _to_table(given, spec)
    refuse_twin_columns(table.column_names, label)
    numeric = {field.name: _is_number(field.type) for field in table.schema}
    columns = match_columns(spec, numeric, chosen, label)
    vectors = {role.name for role in spec.roles if role.kind == "vector"}
    by_role = {
        role: pa.StructArray.from_arrays([table[name].combine_chunks() for name in names], names)
        if role in vectors and numeric[names[0]]
        else table[names[0]]
        for role, names in columns.items()
    }
    table = pa.table(by_role)
    return Source(spec, label, table, columns, table.num_rows, table.nbytes)


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike | Folder)


def refuse_twin_columns(names: Sequence[str], label: str) -> None:
    if len(set(names)) < len(names):
        twin = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{label} has two columns called {twin!r}. Rename or drop one.")


def refuse_unreadable(folder: Folder) -> None:
    if not folder.exists():
        raise InputError(f"{folder} does not exist. Check the path.")
    if "_delta_log" in folder.names():
        raise InputError(
            f"{folder} is a Delta table, and its files include deleted rows. "
            "Register it in the catalog and give it as table:db.name."
        )


def read_parquet(folder: Folder) -> pa.Table:
    import pyarrow.parquet as pq

    refuse_unreadable(folder)
    try:
        return pq.read_table(str(folder))
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{folder} is not readable as Parquet ({error}). "
            "Load other formats with pandas or Spark, and pass the frame."
        ) from None


def _to_table(given: Any, spec: TableSpec) -> pa.Table:
    if isinstance(given, pa.Table):
        return given
    # Looking in sys.modules spares callers the import of a library that they do not use.
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(given):
        return _from_matrix(given, spec)
    try:
        if (pandas := sys.modules.get("pandas")) and isinstance(given, pandas.DataFrame):
            named_index = any(name not in (None, *given.columns) for name in given.index.names)
            return pa.Table.from_pandas(given.rename(columns=str), preserve_index=named_index)
        return pa.table(given)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{spec.name} could not be read as a table ({error}). Pass a Spark DataFrame, an "
            "Arrow table, a pandas frame with one type in each column, or a SciPy sparse matrix."
        ) from None


def _from_matrix(matrix: Any, spec: TableSpec) -> pa.Table:
    """Row and column numbers are the ids. Where the table wants vectors, each row is one."""
    names = [role.name for role in spec.roles]
    if spec.roles[-1].kind == "vector":
        rows = matrix.tocsr()
        count, width = rows.shape
        starts = pa.array(rows.indptr, pa.int64())
        # The layout of Spark ML's sparse vectors.
        fields = {
            "type": np.zeros(count, np.int8),
            "size": np.full(count, width, np.int32),
            "indices": pa.LargeListArray.from_arrays(starts, rows.indices.astype(np.int32)),
            "values": pa.LargeListArray.from_arrays(starts, rows.data.astype(np.float64)),
        }
        vectors = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        return pa.table({names[0]: np.arange(count), names[-1]: vectors})
    cells = matrix.tocoo()
    values = [cells.row.astype(np.int64), cells.col.astype(np.int64), cells.data]
    if names[2:3] == ["weight"] and (cells.data == 1).all():
        values.pop()
    return pa.table(dict(zip(names, values)))


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
