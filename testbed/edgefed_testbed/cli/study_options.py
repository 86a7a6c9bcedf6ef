"""What `compare` and `reproduce` share: where their jobs run, and what Ctrl-C says."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from edgefed_testbed.experiments.workers import Workers

WorkerCount = Annotated[
    int | None,
    typer.Option(
        "--workers", metavar="COUNT", min=1, max=1024, help="Processes. Default: one a core."
    ),
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]


@contextmanager
def resumable(
    count: int | None, cluster: str | None, how: str = "The same command"
) -> Iterator["Workers"]:
    """Enter this before importing numpy or torch."""
    from edgefed_testbed.experiments.workers import Workers
    from edgefed_testbed.user_code import use_one_thread

    use_one_thread()
    try:
        yield Workers(count, cluster)
    except KeyboardInterrupt:
        print(f"edgefed: interrupted. {how} carries on from here.", file=sys.stderr)
        raise typer.Exit(130) from None
