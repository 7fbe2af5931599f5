import json
import random
import struct

import numpy as np
import pyarrow as pa
import pytest

from bcd_spark.engine import frames
from bcd_spark.engine.blocks import Route
from bcd_spark.engine.codec import decode, pack


def test_values_come_back_as_they_were():
    strided = np.arange(24, dtype=np.float32).reshape(4, 6)[::2, 1::2]
    plain = {
        (1, "a"): [None, True, 2**63 - 1, float("inf"), "é"],
        2: (np.int32(7), np.empty((0, 3))),
    }
    table, column = pa.table({"id": ["x", None]}), pa.array([[1.5], []])
    back = decode(pack([strided, plain, table, column, Route([np.arange(3)])]))
    np.testing.assert_array_equal(back[0], strided, strict=True)
    np.testing.assert_equal(back[1], plain)
    assert back[2].equals(table) and back[3].equals(column)
    assert back[4].wanted[0].tolist() == [0, 1, 2]


def test_only_plain_values_are_written_and_only_records_are_built():
    with pytest.raises(TypeError, match="cannot return a set"):
        pack({1})
    outline = json.dumps(["record", "builtins", "dict", {}]).encode()
    with pytest.raises(TypeError):
        decode(struct.pack("<Q", len(outline)) + outline)


def test_frames_may_arrive_in_any_order():
    values = [np.arange(size) for size in (100_000, 0, 31_250)]
    sent = [f for task, v in enumerate(values) for f in frames.cut(v, (4, 1), (task, 0), 0)]
    random.Random(0).shuffle(sent)
    assert len(sent) > len(values)
    np.testing.assert_equal(frames.assemble(sent)[4, 1], values)
