"""The largest scenario that edgefed accepts."""

MAX_NODES = 2_000
MAX_NEIGHBOURS = 64  # a trade names its candidates in one 64-bit word
MAX_KINDS = 5_000_000
MAX_REPLICAS = 1_024
MAX_NODE_KINDS = 50_000_000  # nodes × kinds: the broker's lookup table
MAX_ROWS = 20_000_000  # requests, and likewise cached results, of all nodes and replicas
MAX_STATE_CELLS = 500_000_000  # nodes × replicas × kinds: what policies may remember
MAX_REQUESTS = 200_000_000  # in a log, or in a workload's list
MAX_SLOTS = 10**7  # likewise
MAX_FAMILIES = 100_000  # a learner may keep weights for each
MAX_SIZE_BITS = 10**11
MAX_CYCLES = 10**13
