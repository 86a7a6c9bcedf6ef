"""The largest scenario that edgefed accepts."""

MAX_NODES = 2_000
MAX_NEIGHBOURS = 64  # a trade names its candidates in one 64-bit word
MAX_KINDS = 5_000_000
MAX_REPLICAS = 1_024
MAX_NODE_KINDS = 50_000_000  # nodes × kinds: the broker's lookup table
MAX_ROWS = 20_000_000  # requests, and likewise cached results, of all nodes and replicas
MAX_STATE_CELLS = 500_000_000  # nodes × replicas × kinds: what policies may remember
