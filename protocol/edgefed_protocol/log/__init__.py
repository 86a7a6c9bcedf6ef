"""The signed log: its records, its Merkle tree, its checkpoints and their witnesses."""
