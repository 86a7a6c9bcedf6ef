import json
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from edgefed_testbed.cli.options import AsJson, Assignments
from edgefed_testbed.cli.terminal import print_json, printable


def trace(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A request log.")],
    scenario: Annotated[
        str, typer.Option(help="The preset or TOML file whose settings apply.")
    ] = "paper",
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Say how a request log is read, and what is in it."""
    from edgefed.scenario import load_scenario

    path = json.dumps(str(table), ensure_ascii=False)  # also a TOML string
    settings = load_scenario(scenario, [*(assignments or []), f"trace.path={path}"])

    from edgefed.workloads.traces.log import read_log
    from edgefed.workloads.traces.summary import summarise

    facts = summarise(read_log(settings.trace), settings)
    if as_json:
        print_json(facts)
        return
    for label, text in _lines(facts):
        typer.echo(f"{label:<16}{printable(text)}")


def _lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Read as", facts["layout"]
    for name, how in facts["columns"].items():
        yield f"  {name}", how
    if facts["unused_columns"]:
        yield "  not used", ", ".join(f"'{heading}'" for heading in facts["unused_columns"])

    requests = f"{facts['requests']:,}"
    if facts["duration_s"] is not None:
        requests += f" over {timedelta(seconds=round(min(facts['duration_s'], 1e13)))}"
    yield "Requests", requests
    for reason, rows in facts["dropped_rows"].items():
        yield "", f"{rows:,} left out: {reason}"
    if facts["unsorted_rows"]:
        yield "", f"{facts['unsorted_rows']:,} earlier than the row above: sorted by time"

    yield "Objects", f"{facts['objects']:,}, in all {_bytes(facts['catalogue_bits'])}"
    yield "", f"the most popular 1% get {facts['top_percent_share']:.0%} of the requests"
    for key, text in [
        ("objects_requested_once", "requested only once"),
        ("resized_objects", "change size: each keeps its largest"),
        ("objects_without_size", "have no size: drawn from tasks.result_bits"),
        ("objects_over_cache", f"exceed the cache of {_bytes(facts['cache_bits'])}: never cached"),
    ]:
        if facts[key]:
            yield "", f"{facts[key]:,} {text}"
    for rank, entry in enumerate(facts["most_requested"]):
        yield "" if rank else "Most requested", f"{entry['object']:.60} ({entry['requests']:,})"

    if facts["families"] > 1:
        yield "Families", f"{facts['families']:,}"
    yield "Clients", f"{facts['clients']:,}" if facts["clients"] else "not given"
    if by_node := facts["requests_by_node"]:
        how = "by client" if facts["clients"] else "at random"
        yield "Nodes", f"{len(by_node)}, {how}: {min(by_node):,} to {max(by_node):,} requests each"
    else:
        yield "Nodes", f"{facts['nodes']:,}, named in the log"

    slots, training = facts["slots"], facts["training_slots"]
    if slots < 2:
        yield "Slots", "1, too few for a run: lower trace.slot_requests or trace.slot_s"
        return
    yield (
        "Slots",
        f"{slots:,}: the first {training:,} train, the last {slots - training:,} are measured",
    )
    yield "", f"{facts['unseen_share']:.0%} of measured requests are for objects unseen in training"


def _bytes(bits: int) -> str:
    from rich.filesize import decimal

    return decimal(bits // 8)
