import base64
import hashlib
import json
import random

import pytest

from edgefed_protocol.log import merkle

# RFC 6962, sections 2.1 to 2.1.2, read word for word.


def split(n):
    return max(2**i for i in range(n.bit_length()) if 2**i < n)


def mth(d):
    if not d:
        return hashlib.sha256().digest()
    if len(d) == 1:
        return hashlib.sha256(b"\0" + d[0]).digest()
    k = split(len(d))
    return hashlib.sha256(b"\1" + mth(d[:k]) + mth(d[k:])).digest()


def path(m, d):
    if len(d) == 1:
        return b""
    k = split(len(d))
    return path(m, d[:k]) + mth(d[k:]) if m < k else path(m - k, d[k:]) + mth(d[:k])


def subproof(m, d, complete):
    if m == len(d):
        return b"" if complete else mth(d)
    k = split(len(d))
    if m <= k:
        return subproof(m, d[:k], complete) + mth(d[k:])
    return subproof(m - k, d[k:], False) + mth(d[:k])


def tree_of(data):
    return merkle.subtrees_of([merkle.leaf_hash(each) for each in data])


def corruptions(proof, rng):
    yield proof + rng.randbytes(32)
    yield rng.randbytes(32) + proof
    yield proof + b"\0"
    for at in range(0, len(proof), 32):
        yield proof[:at] + proof[at + 32 :]
        yield proof[:at] + bytes([proof[at] ^ 1]) + proof[at + 1 :]
    if proof:
        yield proof[:-1]


def cases():
    """Every pair in small trees, then random pairs in larger ones."""
    rng = random.Random(0)
    sizes = [(m, n) for n in range(1, 18) for m in range(1, n + 1)]
    sizes += [(rng.randint(1, n), n) for n in rng.choices(range(18, 600), k=100)]
    for m, n in sizes:
        yield m, n, [rng.randbytes(rng.randint(4, 9)) for _ in range(n)], rng


def test_inclusion_proofs_are_the_rfcs_and_no_other_passes():
    for m, n, data, rng in cases():
        index, root, leaf = m - 1, mth(data), merkle.leaf_hash(data[m - 1])
        proof = merkle.inclusion_proof(tree_of(data), index, n)
        assert merkle.root_of(tree_of(data), n) == merkle.root_over(data) == root
        assert proof == path(index, data)
        assert merkle.is_included(leaf, index, n, proof, root)
        assert not merkle.is_included(merkle.leaf_hash(b"x"), index, n, proof, root)
        assert not merkle.is_included(leaf, index, 2 * n, proof, root)
        for other in (index - 1, index + 1):
            assert not merkle.is_included(leaf, other, n, proof, root)
        for bad in corruptions(proof, rng):
            assert not merkle.is_included(leaf, index, n, bad, root)


def test_consistency_proofs_are_the_rfcs_and_no_other_passes():
    for m, n, data, rng in cases():
        old, new = mth(data[:m]), mth(data)
        proof = merkle.consistency_proof(tree_of(data), m, n)
        assert proof == subproof(m, data, True)
        assert merkle.is_consistent(m, old, n, new, proof)
        assert not merkle.is_consistent(m, mth([b"x", *data[1:m]]), n, new, proof)
        assert not merkle.is_consistent(m, old, n, mth([*data[:-1], b"x"]), proof)
        assert merkle.is_consistent(n, new, m, old, proof) == (m == n)
        for bad in corruptions(proof, rng):
            assert not merkle.is_consistent(m, old, n, new, bad)


def test_a_frontier_rebuilt_from_stored_subtrees_carries_on():
    data = [bytes([i]) for i in range(40)]
    for size in range(40):
        frontier = merkle.Frontier.of(tree_of(data), size)
        frontier.append(merkle.leaf_hash(data[size]))
        assert frontier.root == mth(data[: size + 1])


@pytest.fixture
def public(shared):
    return [
        json.loads((shared / f"cases/merkle/rfc6962_{name}.json").read_bytes())
        for name in ("tree", "proofs")
    ]


def test_public_tree(public):
    tree = tree_of(map(bytes.fromhex, public[0]["leaf_inputs"]))
    assert [merkle.root_of(tree, size).hex() for size in range(9)] == public[0]["root_by_size"]
    for level, hashes in enumerate(public[0]["node_hashes_by_level"]):
        assert [tree(level, end).hex() for end in range(2**level, 9, 2**level)] == hashes


def test_public_proofs(public):
    tree, decode = tree_of(map(bytes.fromhex, public[0]["leaf_inputs"])), base64.b64decode
    for case in public[1]["inclusion"]:
        index, size = case["leafIdx"], case["treeSize"]
        proof = b"".join(map(decode, case["proof"] or []))
        assert merkle.is_included(
            decode(case["leafHash"]), index, size, proof, decode(case["root"])
        )
        if case["desc"] == "happy path":
            assert merkle.inclusion_proof(tree, index, size) == proof
    for case in public[1]["consistency"]:
        old, new = case["size1"], case["size2"]
        proof = b"".join(map(decode, case["proof"] or []))
        assert merkle.is_consistent(old, decode(case["root1"]), new, decode(case["root2"]), proof)
        assert merkle.consistency_proof(tree, old, new) == proof
