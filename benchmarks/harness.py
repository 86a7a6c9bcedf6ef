"""What the benchmarks share: one way to time, and one way to print a figure beside its target."""

import time
from collections.abc import Callable


def best_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The fastest of several calls, which is the one least disturbed by the machine."""
    durations_s = []
    for _ in range(repeats):
        started_s = time.perf_counter()
        work()
        durations_s.append(time.perf_counter() - started_s)
    return min(durations_s)


def report(
    what: str,
    value: float,
    unit: str = "",
    *,
    at_least: float | None = None,
    at_most: float | None = None,
) -> None:
    verdict = ""
    if at_least is not None:
        verdict = f"target ≥ {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        verdict = f"target ≤ {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    figure = f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
    print(f"{what:<68} {figure:>11} {unit:<10} {verdict}".rstrip(), flush=True)
