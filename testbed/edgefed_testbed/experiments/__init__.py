"""Comparisons and reproductions: many runs, their intervals, claims and figures."""

# What `edgefed reproduce NAME` calls: a function from a Study to its claims.
STUDIES = {
    "bicc": "edgefed_testbed.experiments.bicc:reproduce",
}
