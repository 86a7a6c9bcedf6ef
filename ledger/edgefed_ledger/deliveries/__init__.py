"""The books of a live network: statements that a buyer and a seller signed, each paid once."""
