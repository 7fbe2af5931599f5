import numpy as np
import pyarrow as pa
import pytest

import bcd_spark as bcd
from bcd_spark.tables.values import to_seconds

MIDNIGHT = 1_706_745_600  # 1 February 2024


def test_each_unambiguous_spelling_gives_the_same_day():
    days = ["2024-02-01", "01.02.2024", "1 Feb 2024", "01-Feb-2024", "February 1, 2024"]
    column = pa.array([*days, str(MIDNIGHT), "soon", None, *(f"{day} 10:30" for day in days)])
    expected = [MIDNIGHT] * 6 + [np.nan] * 2 + [MIDNIGHT + 37_800] * 5
    np.testing.assert_array_equal(to_seconds(column), expected)


@pytest.mark.parametrize("date", ["01/02/2024", "1-2-24 10:30"])
def test_an_ambiguous_date_is_named(date):
    ratings = pa.table({"user": [1], "item": [1], "rating": [3], "timestamp": [date]})
    with pytest.raises(bcd.InputError, match="the day or the month may come first"):
        bcd.score_fraud(ratings)
