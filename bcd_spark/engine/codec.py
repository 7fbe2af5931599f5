"""Turns a step's values into bytes and back: a JSON outline, then the plain arrays.

The same bytes cross the shuffle and go into checkpoints, so they hold no pickle.
"""

import dataclasses
import importlib
import json
import struct
import sys
from typing import Any

import numpy as np
import pyarrow as pa

from bcd_spark.engine.steps import Outbox

ALIGNMENT = 64
_LENGTH = struct.Struct("<Q")
_CONTAINERS = {"list": list, "tuple": tuple}
_MAPPINGS = {"dict": dict, "Outbox": Outbox}


def encode(value: Any) -> list[memoryview]:
    """Pieces that, joined, make the input of `decode`. They share the arrays' memory."""
    pieces: list[memoryview] = []
    size = 0

    def store(buffer: Any) -> list[int]:
        nonlocal size
        view = memoryview(buffer).cast("B")
        padding = -len(view) % ALIGNMENT
        pieces.extend((view, memoryview(bytes(padding))))
        size += len(view) + padding
        return [size - len(view) - padding, len(view)]

    def outline(item: Any) -> Any:
        kind = type(item)
        if isinstance(item, np.ndarray | np.generic):
            array = np.asarray(item, order="C")
            form = "array" if isinstance(item, np.ndarray) else "scalar"
            return [form, array.dtype.str, array.shape, store(array.reshape(-1).view(np.uint8))]
        if item is None or kind in (bool, int, float, str):
            return item
        if kind in (list, tuple):
            return [kind.__name__, [outline(part) for part in item]]
        if kind in (dict, Outbox):
            return [kind.__name__, [[outline(key), outline(part)] for key, part in item.items()]]
        if isinstance(item, pa.Table):
            return ["table", store(_arrow_bytes(item))]
        if isinstance(item, pa.Array):
            return ["column", store(_arrow_bytes(pa.table({"": item})))]
        parts = {name: outline(getattr(item, name)) for name in _field_names(kind)}
        return ["record", kind.__module__, kind.__qualname__, parts]

    head = json.dumps(outline(value)).encode()
    head += b" " * (-(len(head) + _LENGTH.size) % ALIGNMENT)
    return [memoryview(_LENGTH.pack(len(head)) + head), *pieces]


def pack(value: Any) -> bytes:
    return b"".join(encode(value))


def decode(encoded: Any) -> Any:
    """The value again. Given a writable buffer, its arrays share that buffer's memory."""
    data = np.frombuffer(encoded, np.uint8)
    data = data if data.flags.writeable else data.copy()
    start = _LENGTH.size + _LENGTH.unpack_from(data.data)[0]

    def stored(place: list[int]) -> Any:
        return data[start + place[0] : start + place[0] + place[1]]

    def build(item: Any) -> Any:
        match item:
            case ["array" | "scalar" as form, dtype, shape, place]:
                array = stored(place).view(dtype).reshape(shape)
                return array if form == "array" else array[()]
            case ["list" | "tuple" as form, parts]:
                return _CONTAINERS[form](map(build, parts))
            case ["dict" | "Outbox" as form, parts]:
                return _MAPPINGS[form]((build(key), build(part)) for key, part in parts)
            case ["table" | "column" as form, place]:
                table = pa.ipc.open_stream(pa.py_buffer(stored(place))).read_all()
                return table if form == "table" else table.column(0).combine_chunks()
            case ["record", module, name, parts]:
                return _record_type(module, name)(**{k: build(v) for k, v in parts.items()})
        return item

    return build(json.loads(data[_LENGTH.size : start].tobytes()))


def _arrow_bytes(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _field_names(kind: type) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return list(kind._fields)
    raise TypeError(f"A step cannot return a {kind.__qualname__}; use arrays and dataclasses.")


def _record_type(module: str, name: str) -> Any:
    # A checkpoint must not be able to make us import or call whatever it likes.
    ours = module.startswith("bcd_spark.")
    kind = getattr(importlib.import_module(module) if ours else sys.modules[module], name)
    _field_names(kind)
    return kind
