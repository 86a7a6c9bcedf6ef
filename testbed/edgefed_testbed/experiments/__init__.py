"""Comparisons and reproductions: many runs, their intervals, claims and figures."""

STUDY_FILE, COMPARISON_FILE = "study.json", "comparison.json"

# What `edgefed reproduce NAME` calls: a function from a Study to its claims.
STUDIES = {
    "bicc": "edgefed_testbed.experiments.bicc:reproduce",
    "federation": "edgefed_testbed.experiments.federation:reproduce",
    "mtfnn": "edgefed_testbed.experiments.mtfnn:reproduce",
    "noma-cache": "edgefed_testbed.experiments.noma_cache:reproduce",
}
