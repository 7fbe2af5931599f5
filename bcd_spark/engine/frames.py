"""Cuts encoded values into frames for Spark to carry, and puts them together again.

Small frames keep large arrays out of the JVM's way, and clear of its 2 GB limit on one array.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from bcd_spark.engine.codec import decode, encode

Slot = tuple[int, int]  # a step's number, and the place of one of its outputs
Sender = tuple[int, int]  # a task, and a chunk within it

FRAME_BYTES = 250_000
# slot, sender, destination block, the value's size, this frame's place in it
_HEADER = struct.Struct("<IIIIIQQ")
_KEY = struct.Struct(">q")


def channel_key(channel: int, block: int = 0) -> int:
    """A shuffle key. Spark partitions by its low half, and we filter outputs by its high half."""
    return (channel + 1) << 32 | block


def keyed(frame: bytes, channel: int) -> tuple[bytes, bytes]:
    """A frame as the shuffle takes it."""
    return _KEY.pack(channel_key(channel, _HEADER.unpack_from(frame)[4])), frame


def slot_of(frame: bytes) -> Slot:
    return _HEADER.unpack_from(frame)[:2]


def cut(value: Any, slot: Slot, sender: Sender, destination: int) -> Iterator[bytes]:
    pieces = encode(value)
    size, offset = sum(map(len, pieces)), 0
    pending: list[memoryview] = []
    filled = 0
    for piece in pieces:
        while len(piece):
            head, piece = piece[: FRAME_BYTES - filled], piece[FRAME_BYTES - filled :]
            pending.append(head)
            filled += len(head)
            if filled == FRAME_BYTES or offset + filled == size:
                yield b"".join([_HEADER.pack(*slot, *sender, destination, size, offset), *pending])
                pending, offset, filled = [], offset + filled, 0


def assemble(frames: Iterable[Any]) -> dict[Slot, list[Any]]:
    """Each slot's values, in the senders' order."""
    buffers: dict[tuple[int, ...], Any] = {}
    for frame in frames:
        *address, size, offset = _HEADER.unpack_from(frame)
        if (key := tuple(address)) not in buffers:
            buffers[key] = np.empty(size, np.uint8)
        body = np.frombuffer(frame, np.uint8, offset=_HEADER.size)
        buffers[key][offset : offset + len(body)] = body
    values = defaultdict(list)
    for key in sorted(buffers):
        values[key[0], key[1]].append(decode(buffers[key]))
    return values
