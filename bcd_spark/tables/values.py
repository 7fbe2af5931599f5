"""Reads columns of numbers and times as float64. What cannot be read becomes NaN."""

from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_spark.engine.kernels import Floats

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
# In seconds this is the year 5138, and in milliseconds 1973.
_LATEST_EPOCH = 1e11
# Beside ISO 8601, the spellings that leave no doubt about the day and the month.
_DATES = ("%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_TIMES = (" %H:%M:%S", " %H:%M", "")


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def to_numbers(column: pa.Array) -> Floats:
    if pa.types.is_decimal(column.type):
        # Arrow's direct cast can miss the nearest double by one digit.
        column = column.cast(pa.string())
    elif is_text(column.type):
        column = pc.utf8_trim_whitespace(column)
        column = pc.if_else(pc.match_substring_regex(column, _NUMBER), column, None)
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def to_seconds(column: pa.Array) -> Floats:
    """Seconds since 1970 in UTC, from timestamps, dates, text or an epoch of any unit."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(column.type):
        return to_numbers(column.cast(pa.int64())) / _PER_SECOND[column.type.unit]
    seconds = to_numbers(column)
    for _ in ("ms", "us", "ns"):
        seconds = np.where(np.abs(seconds) > _LATEST_EPOCH, seconds / 1000, seconds)
    if is_text(column.type) and (spelled := np.isnan(seconds)).any():
        import pandas as pd

        text = pc.utf8_trim_whitespace(column.filter(spelled)).to_pandas()
        for form in ("ISO8601", *map("".join, product(_DATES, _TIMES))):
            moments = pd.to_datetime(text, format=form, utc=True, errors="coerce")
            seconds[spelled] = to_seconds(pa.array(moments))
            text, spelled = text[moments.isna()], np.isnan(seconds)
            if text.empty:
                break
    return seconds
