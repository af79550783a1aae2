"""Sets of superpixels as rows of uint64 words: bit ``s % 64`` of word ``s // 64`` stands for superpixel ``s``."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from crispflow.ops.kernels import inline_kernel, kernel
from crispflow.types import Proposals

ONE = np.uint64(1)


def pack(members: np.ndarray) -> np.ndarray:
    """``(N, S)`` bool to ``(N, ceil(S / 64))`` uint64."""
    return _words(np.packbits(members, axis=1, bitorder="little"))


def sets_of(proposals: Proposals) -> np.ndarray:
    """The proposals as bit sets. Bits beyond the last superpixel are cleared, since kernels index by them."""
    return _words(proposals.members) & pack(np.ones((1, proposals.superpixels.max() + 1), bool))


def as_proposals(superpixels: np.ndarray, sets: np.ndarray, scores: np.ndarray | None = None) -> Proposals:
    """The inverse of `sets_of`; scores are zero unless given."""
    members = sets.view(np.uint8)[:, : superpixels.max() // 8 + 1]
    return Proposals(superpixels, members, np.zeros(len(sets)) if scores is None else scores)


def _words(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.pad(rows, ((0, 0), (0, -rows.shape[1] % 8)))).view("<u8")


def first_occurrences(sets: np.ndarray) -> np.ndarray:
    """The ascending indices of the rows that are neither empty nor equal to an earlier one."""
    keys, first = np.unique(_hash_sets(sets), return_index=True)
    return np.sort(first[keys != 0])


@kernel
def _hash_sets(sets: np.ndarray) -> np.ndarray:
    keys = np.empty(len(sets), np.uint64)
    for row in range(len(sets)):
        keys[row] = hash_set(sets[row])
    return keys


@inline_kernel
def hash_set(words: np.ndarray) -> np.uint64:
    """A 64-bit hash, which is 0 for the empty set."""
    key = np.uint64(0)
    for word in words:
        key = (key ^ word) * np.uint64(0xBF58476D1CE4E5B9)
        key = (key ^ (key >> np.uint64(32))) * np.uint64(0x94D049BB133111EB)
        key ^= key >> np.uint64(29)
    return key


@kernel
def node_sets(leaves: np.ndarray, merges: np.ndarray) -> np.ndarray:
    """``(2S - 1, W)``: for every node of a tree, the union of its leaves' ``(S, W)`` sets."""
    sets = np.empty((len(leaves) + len(merges), leaves.shape[1]), np.uint64)
    for leaf in range(len(leaves)):
        for word in range(sets.shape[1]):
            sets[leaf, word] = leaves[leaf, word]
    for index in range(len(merges)):
        for word in range(sets.shape[1]):
            sets[len(leaves) + index, word] = sets[merges[index, 0], word] | sets[merges[index, 1], word]
    return sets


@inline_kernel
def intersects(first: np.ndarray, row: int, second: np.ndarray, other: int) -> bool:
    """Whether ``first[row]`` and ``second[other]`` share a member."""
    shared = np.uint64(0)
    for word in range(first.shape[1]):
        shared |= first[row, word] & second[other, word]
    return bool(shared)


@inline_kernel
def contains(sets: np.ndarray, row: int, member: int) -> bool:
    """Whether ``sets[row]`` has that member."""
    return bool(sets[row, member >> 6] >> np.uint64(member & 63) & ONE)


@intrinsic
def lowest_bit(_context: Any, _word: Any) -> Any:
    """``lowest_bit(word)``: the index of the lowest set bit of a uint64 that is not zero."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, True))

    return types.int64(types.uint64), generate


def area_table(areas: np.ndarray) -> np.ndarray:
    """A lookup table of areas, ``(8 W, 256)`` int32: for each byte of a bit set, the pixels of each of its values."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0, bitorder="little")
    return (np.pad(areas, (0, -len(areas) % 64)).reshape(-1, 8) @ bits).astype(np.int32)


@inline_kernel
def word_area(table: np.ndarray, word: int, bits: np.uint64) -> int:
    """The area in pixels of one word of a bit set, by an `area_table`."""
    total = 0
    for byte in range(8):
        total += table[np.uint64(8 * word + byte), bits >> np.uint64(8 * byte) & np.uint64(255)]
    return total


@inline_kernel
def shared_area(table: np.ndarray, first: np.ndarray, row: int, second: np.ndarray, other: int) -> int:
    """The area in pixels of the intersection of ``first[row]`` and ``second[other]``."""
    total = 0
    for word in range(first.shape[1]):
        both = first[row, word] & second[other, word]
        if both:
            total += word_area(table, word, both)
    return total


@kernel
def set_areas(table: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """The bit sets' areas in pixels, ``(N,)`` int64."""
    areas = np.empty(len(sets), np.int64)
    for row in range(len(sets)):
        areas[row] = shared_area(table, sets, row, sets, row)
    return areas
