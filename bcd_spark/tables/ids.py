"""Turns ids into keys and back.

An integer is its own key, and so is its plain decimal spelling, which makes 1 and "1" the same
node in any table. Other text is hashed. Its spelling travels once, to the block that owns the key,
and that block would notice two spellings with one key.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_spark.engine.kernels import Array, Flags, Keys, Offsets, kernel
from bcd_spark.engine.keys import distinct, find, frozen, mix
from bcd_spark.engine.rows import Rows, gather
from bcd_spark.engine.steps import Out, Part
from bcd_spark.errors import InputError

TEXT = pa.large_string()


@dataclass(frozen=True, eq=False)
class Names:
    """The ids of the keys that one block owns."""

    prototype: pa.Array  # empty, and of the ids' type
    keys: Keys
    spellings: pa.Array

    @staticmethod
    def of_integers(kind: pa.DataType) -> "Names":
        return Names(pa.array([], kind), np.empty(0, np.int64), pa.array([], TEXT))

    def spell(self, keys: Keys) -> pa.Array:
        """The ids, with the type and value that they came with."""
        ids = pa.array(keys, pa.int64())
        if len(self.keys) or not pa.types.is_integer(self.prototype.type):
            places = find(self.keys, keys)
            spelled = self.spellings.take(pa.array(places, mask=places < 0))
            ids = pc.coalesce(spelled, ids.cast(TEXT)) if spelled.null_count else spelled
        return ids.cast(self.prototype.type)


def is_own_key(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) and kind != pa.uint64()


def to_keys(ids: pa.Array, seed: int) -> tuple[Keys, Rows | None, bool]:
    """Each id's key; the distinct keys with their spellings, for text; whether all are integers."""
    if is_own_key(ids.type):
        return ids.cast(pa.int64()).to_numpy(), None, True
    encoded = as_text(ids).dictionary_encode()
    spellings = encoded.dictionary
    keys, integers = np.empty(len(spellings), np.int64), np.empty(len(spellings), np.bool_)
    if len(spellings):
        _, offsets, text = spellings.buffers()
        starts = np.frombuffer(offsets, np.int64)[spellings.offset :]
        letters = np.frombuffer(text or b"", np.uint8)
        _text_keys(frozen(starts), frozen(letters), seed, keys, integers)
    names = {"key": keys, "spelling": spellings}
    return keys.take(encoded.indices.to_numpy()), names, bool(integers.all())


def as_text(ids: pa.Array) -> pa.Array:
    """Ids as text, with whole numbers of any type spelled as integers."""
    text = ids.cast(TEXT)
    if pa.types.is_floating(ids.type):
        whole = pc.and_(pc.equal(pc.floor(ids), ids), pc.less(pc.abs(ids), 2.0**63))
        return pc.if_else(whole, ids.cast(pa.int64(), safe=False).cast(TEXT), text)
    if pa.types.is_decimal(ids.type) and ids.type.scale:
        return pc.replace_substring_regex(text, r"\.0+$", "")
    return text


@kernel
def _text_keys(starts: Offsets, letters: Array, seed: int, keys: Keys, integers: Flags) -> None:
    for i in range(len(keys)):
        start, stop = starts[i], starts[i + 1]
        negative = stop > start and letters[start] == 45
        first = start + negative
        plain = 0 < stop - first <= 19 and (letters[first] != 48 or stop - start == 1)
        value = np.uint64(0)
        while plain and first < stop:
            plain = 48 <= letters[first] <= 57
            value = value * np.uint64(10) + np.uint64(letters[first] - 48)
            first += 1
        integers[i] = plain and value <= np.uint64(2**63 - 1) + np.uint64(negative)
        if integers[i]:
            keys[i] = -np.int64(value) if negative else np.int64(value)
            continue
        state = np.int64(mix(seed ^ np.int64(mix(stop - start))))
        for word_start in range(start, stop, 8):
            word = 0
            for place in range(word_start, min(word_start + 8, stop)):
                word = word << 8 | letters[place]
            state = np.int64(mix(state ^ word))
        keys[i] = state


def learn_names(part: Part, *inboxes: list[Rows], prototype: pa.Array) -> Out:
    """Keep one spelling of each key that this block owns."""
    seen = gather([rows for inbox in inboxes for rows in inbox])
    keys, places = distinct(seen["key"])
    example = np.empty(len(keys), np.int64)
    example[places] = np.arange(len(places))
    spellings = seen["spelling"].take(example)
    clash = pc.index(pc.not_equal(spellings.take(places), seen["spelling"]), True).as_py()
    if clash >= 0:
        raise InputError(
            f"The ids {seen['spelling'][clash].as_py()!r} and {spellings[places[clash]].as_py()!r} "
            "happen to have the same 64-bit hash. Run with another --seed."
        )
    return Out(names=Names(prototype, keys, spellings))
