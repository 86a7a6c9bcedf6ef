"""The Merkle tree of RFC 6962, section 2.1, with the proof checks of RFC 9162, section 2.1.

A proof is its hashes, joined. Proofs are built from the roots of complete subtrees, so a log that
stores those needs O(log n) reads for one.
"""

import hashlib
from collections.abc import Callable, Sequence

HASH_BYTES = 32
EMPTY_ROOT = hashlib.sha256().digest()

# (level, end): the root over the 2**level leaves that come just before leaf `end`.
Subtrees = Callable[[int, int], bytes]


def leaf_hash(*parts: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(b"\0")
    for part in parts:
        digest.update(part)
    return digest.digest()


def _parent(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\1" + left + right).digest()


class Frontier:
    """The right edge of a growing tree: all that is needed to append and to know the root."""

    def __init__(self) -> None:
        self.size = 0
        self._peaks: list[bytes] = []

    @classmethod
    def of(cls, subtrees: Subtrees, size: int) -> "Frontier":
        frontier = cls()
        frontier.size, frontier._peaks = size, _peaks(subtrees, 0, size)
        return frontier

    def append(self, leaf: bytes) -> bytes:
        """Add a leaf hash. Returns the roots of the subtrees it completes, from level 0 up."""
        self.size += 1
        completed = [leaf]
        while self.size % (1 << len(completed)) == 0:
            completed.append(_parent(self._peaks.pop(), completed[-1]))
        self._peaks.append(completed[-1])
        return b"".join(completed)

    @property
    def root(self) -> bytes:
        return _fold(self._peaks)


def subtree_at(completed: bytes, level: int) -> bytes:
    """One root out of what `Frontier.append` returned."""
    return completed[level * HASH_BYTES : (level + 1) * HASH_BYTES]


def subtrees_of(leaves: Sequence[bytes]) -> Subtrees:
    frontier = Frontier()
    completed = [frontier.append(leaf) for leaf in leaves]
    return lambda level, end: subtree_at(completed[end - 1], level)


def root_of(subtrees: Subtrees, size: int) -> bytes:
    return _fold(_peaks(subtrees, 0, size))


def root_of_leaves(leaves: Sequence[bytes]) -> bytes:
    """Level by level. An odd node at the end moves up as it is, which gives the RFC's tree."""
    level = list(leaves) or [EMPTY_ROOT]
    while len(level) > 1:
        level = [*map(_parent, level[::2], level[1::2]), *level[len(level) // 2 * 2 :]]
    return level[0]


def root_over(items: Sequence[bytes]) -> bytes:
    """The root of a small tree with a leaf for each item."""
    return root_of_leaves([*map(leaf_hash, items)])


def proof_among(items: Sequence[bytes], index: int) -> bytes:
    """The proof that one item is under `root_over(items)`."""
    return inclusion_proof(subtrees_of([*map(leaf_hash, items)]), index, len(items))


def inclusion_proof(subtrees: Subtrees, index: int, size: int) -> bytes:
    """PATH(index, D[size]), for index < size."""
    return _siblings(subtrees, index + 1, size, to_leaf=True)[0]


def consistency_proof(subtrees: Subtrees, old_size: int, size: int) -> bytes:
    """PROOF(old_size, D[size]), for old_size <= size."""
    if old_size == 0:
        return b""
    path, begin = _siblings(subtrees, old_size, size, to_leaf=False)
    # The verifier already has the old root; any other starting point must be given.
    return (_fold(_peaks(subtrees, begin, old_size)) if begin else b"") + path


def is_included(leaf: bytes, index: int, size: int, proof: bytes, root: bytes) -> bool:
    if not 0 <= index < size or len(leaf) != HASH_BYTES:
        return False
    return _climb(leaf, index, size - 1, proof)[1] == root


def is_consistent(old_size: int, old_root: bytes, size: int, root: bytes, proof: bytes) -> bool:
    """Whether the tree of `size` leaves begins with the tree of `old_size` leaves."""
    if not 0 <= old_size <= size:
        return False
    if old_size == size:
        return not proof and old_root == root
    if old_size == 0:
        return not proof and old_root == EMPTY_ROOT
    level = (old_size & -old_size).bit_length() - 1
    if old_size == 1 << level:
        proof = old_root + proof
    start, path = proof[:HASH_BYTES], proof[HASH_BYTES:]
    return _climb(start, (old_size - 1) >> level, (size - 1) >> level, path) == (old_root, root)


def _peaks(subtrees: Subtrees, begin: int, end: int) -> list[bytes]:
    peaks = []
    while begin < end:
        level = (end - begin).bit_length() - 1
        begin += 1 << level
        peaks.append(subtrees(level, begin))
    return peaks


def _fold(peaks: list[bytes]) -> bytes:
    root = peaks[-1] if peaks else EMPTY_ROOT
    for left in reversed(peaks[:-1]):
        root = _parent(left, root)
    return root


def _siblings(subtrees: Subtrees, edge: int, size: int, *, to_leaf: bool) -> tuple[bytes, int]:
    """Descend to a node that ends at leaf `edge`. Returns its path, and its first leaf."""
    begin, end, path = 0, size, b""
    while end - begin > 1 and (to_leaf or end != edge):
        split = begin + (1 << (end - begin - 1).bit_length() - 1)
        if edge <= split:
            path, end = _fold(_peaks(subtrees, split, end)) + path, split
        else:
            path, begin = _fold(_peaks(subtrees, begin, split)) + path, split
    return path, begin


def _climb(node: bytes, index: int, last: int, path: bytes) -> tuple[bytes | None, bytes | None]:
    """The root of the tree that ends at this node, and of the whole. None if the path misfits."""
    prefix, whole, used = node, node, 0
    while last:
        if index & 1 or index < last:
            sibling, used = path[used : used + HASH_BYTES], used + HASH_BYTES
            if index & 1:
                prefix, whole = _parent(sibling, prefix), _parent(sibling, whole)
            else:
                whole = _parent(whole, sibling)
        index, last = index >> 1, last >> 1
    return (prefix, whole) if used == len(path) else (None, None)
