"""Opens a table without Spark: Arrow, pandas, a SciPy matrix, or Parquet on the local disk."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from bcd_spark.engine.storage import Folder, locate
from bcd_spark.errors import InputError
from bcd_spark.tables.files import Files, find_files
from bcd_spark.tables.roles import TableSpec, match_columns
from bcd_spark.tables.source import Source
from bcd_spark.tables.values import is_number


def open_arrow(given: Any, spec: TableSpec, chosen: Sequence[str] | None) -> Source:
    label = str(given) if is_path(given) else spec.name
    files = find_files(locate(given)) if is_path(given) else None
    table = read_parquet(files, label) if files else _to_table(given, spec)
    present = [(field.name, is_number(field.type)) for field in table.schema]
    columns = match_columns(spec, present, chosen, label, files.partitions if files else ())
    vectors = {role.name for role in spec.roles if role.kind == "vector"}
    by_role = {
        role: pa.StructArray.from_arrays([table[name].combine_chunks() for name in names], names)
        if role in vectors and is_number(table[names[0]].type)
        else table[names[0]]
        for role, names in columns.items()
    }
    table = pa.table(by_role)
    return Source(spec, label, table, columns, table.num_rows, table.nbytes)


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike | Folder)


def read_parquet(files: Files, label: str) -> pa.Table:
    import pyarrow.dataset as ds

    paths = [uri.removeprefix("file:") for uri, _, _ in files.listing]
    try:
        options = {"format": "parquet", "partition_base_dir": str(files.roots[0])}
        found = ds.dataset(paths, partitioning="hive" if files.partitions else None, **options)
        keys = pa.schema(
            (key, pa.string() if key in files.padded_partitions else found.schema.field(key).type)
            for key in files.partitions
        )
        # By default the first file's columns stand for all, and those that it lacks are lost.
        schemas = [fragment.physical_schema for fragment in found.get_fragments()]
        schema = pa.unify_schemas([*schemas, keys], promote_options="permissive")
        hive = ds.partitioning(keys, flavor="hive") if files.partitions else None
        return ds.dataset(paths, schema, partitioning=hive, **options).to_table()
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{label} is not readable as Parquet ({error}). "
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
