"""Hashes, numbers and looks up keys, the 64-bit integers that stand for ids inside the engine."""

import numpy as np
import pyarrow as pa

from bcd_spark.engine.kernels import Array, Floats, Index, Keys, Offsets, kernel


@kernel
def mix(value: int) -> np.uint64:
    """A one-to-one scramble of 64 bits (the finaliser of Steele, Lea and Flood's SplitMix64)."""
    bits = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _owners(keys: Keys, blocks: int, found: Index) -> None:
    for i in range(len(keys)):
        found[i] = ((mix(keys[i]) >> np.uint64(32)) * np.uint64(blocks)) >> np.uint64(32)


def owners(keys: Keys, blocks: int) -> Index:
    """The block that owns each key."""
    found = np.empty(len(keys), np.int32)
    _owners(frozen(keys, np.int64), blocks, found)
    return found


@kernel
def _hashes(keys: Keys, salt: int, found: Keys) -> None:
    start = np.int64(mix(salt))
    for i in range(len(keys)):
        found[i] = mix(keys[i] ^ start)


def hashes(keys: Keys, *salts: int) -> Keys:
    """A random 64-bit integer for each key, which depends on that key and the salts alone."""
    salt = 0
    for more in salts:
        salt = (salt * 1_000_003 + int(more) + 1) % 2**63
    found = np.empty(len(keys), np.int64)
    _hashes(frozen(keys, np.int64), salt, found)
    return found


def uniform(keys: Keys, *salts: int) -> Floats:
    """As `hashes`, spread over [0, 1)."""
    return (hashes(keys, *salts).view(np.uint64) >> np.uint64(11)) * 2.0**-53


def frozen(values: Array, dtype: type | None = None) -> Array:
    """A read-only, contiguous view.

    Arrow's arrays are read-only and NumPy's are not, and numba would compile a kernel for each.
    """
    view: Array = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


@kernel
def _number_densely(keys: Keys, low: int, table: Index, numbers: Index) -> None:
    for key in keys:
        table[key - low] = 1
    count = 0
    for slot in range(len(table)):
        if table[slot]:
            count += 1
            table[slot] = count
    for i in range(len(keys)):
        numbers[i] = table[keys[i] - low] - 1


def distinct(keys: Array) -> tuple[Keys, Index]:
    """The distinct keys in order, and each key's place among them: a faster `np.unique`."""
    keys = frozen(keys, np.int64)
    if not len(keys):
        return np.empty(0, np.int64), np.empty(0, np.int32)
    low, high = int(keys.min()), int(keys.max())
    if high - low < 8 * len(keys):
        table, numbers = np.zeros(high - low + 1, np.int32), np.empty(len(keys), np.int32)
        _number_densely(keys, low, table, numbers)
        return np.flatnonzero(table) + low, numbers
    encoded = pa.array(keys).dictionary_encode()
    seen = encoded.dictionary.to_numpy()
    order = np.argsort(seen)
    return seen[order], inverse(order).take(encoded.indices.to_numpy())


def inverse(order: Array) -> Index:
    """The permutation that undoes `order`."""
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order), dtype=np.int32)
    return places


def union(*keys: Keys) -> Keys:
    """The distinct keys of several arrays, in order."""
    return distinct(np.concatenate([np.empty(0, np.int64), *keys]))[0]


def find(known: Keys, keys: Keys) -> Index:
    """Each key's place in the sorted array `known`, or -1."""
    if not len(known):
        return np.full(len(keys), -1, np.int32)
    wanted, numbers = distinct(keys)
    places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return np.where(known[places] == wanted, places, -1).astype(np.int32).take(numbers)


@kernel
def _group(groups: Index, starts: Offsets, order: Index) -> None:
    for group in groups:
        starts[group + 2] += 1
    for group in range(2, len(starts)):
        starts[group] += starts[group - 1]
    for i in range(len(groups)):
        order[starts[groups[i] + 1]] = i
        starts[groups[i] + 1] += 1


def group(groups: Array, count: int) -> tuple[Offsets, Index]:
    """A stable counting sort: group g's members are `order[starts[g]:starts[g + 1]]`."""
    starts, order = np.zeros(count + 2, np.int64), np.empty(len(groups), np.int32)
    _group(frozen(groups, np.int32), starts, order)
    return starts[:-1], order
