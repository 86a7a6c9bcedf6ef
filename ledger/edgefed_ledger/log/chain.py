"""The log as a writer or an auditor holds it in memory, between one entry and the next."""

from edgefed_protocol.log import merkle


class Chain:
    """Each entry has a header, which is a leaf of the tree and names the leaf before it."""

    def __init__(self, ledger_id: bytes) -> None:
        self.frontier, self.last_leaf = merkle.Frontier(), ledger_id

    @property
    def size(self) -> int:
        return self.frontier.size

    def append(self, header: bytes) -> bytes:
        """Returns the roots of the subtrees that the header completes, to be stored with it."""
        self.last_leaf = merkle.leaf_hash(header)
        return self.frontier.append(self.last_leaf)
