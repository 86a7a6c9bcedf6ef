"""Showing what comparison.json holds: as a table, in LaTeX, and as a figure."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from edgefed_testbed.experiments.intervals import Interval, Row, summarise
from edgefed_testbed.theme import COST_TITLE

if TYPE_CHECKING:
    import altair as alt

_RATES = {"own_hit_rate": "Hit", "shared_rate": "Shared", "miss_rate": "Miss", "late_rate": "Late"}
_LATEX_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
)


def entry_name(entry: Mapping[str, Any], labels: Mapping[str, str], skip: int = 0) -> str:
    """The policy and its swept values but the first `skip`, under the user's labels."""
    swept = [f"{labels.get(key, key)}={_shown(value)}" for key, value in entry["swept"].items()]
    return ", ".join([labels.get(entry["policy"], entry["policy"]), *swept[skip:]])


def results_table(comparison: Mapping[str, Any]) -> list[list[str]]:
    """The headings, and then a row for each entry."""
    entries, labels = comparison["policies"], comparison.get("labels", {})
    first_label, first = next(iter(entries.items()))
    reference, over = first["policy"], labels.get(first["policy"], first["policy"])
    if all(entry["policy"] == reference for entry in entries.values()):
        reference, over = first_label, "first row"
    keys = [labels.get(key, key) for key in comparison["swept"]]
    rows = [[*keys, "Policy", "Cost [95%]", f"Over {over}", *_RATES.values()]]
    for label, entry in entries.items():
        ratio = entry["cost_over"].get(reference)
        is_reference = reference in (label, entry["policy"])
        cells = (
            *map(_shown, entry["swept"].values()),
            labels.get(entry["policy"], entry["policy"]),
            Interval(entry["cost"], entry["cost_low"], entry["cost_high"]),
            # One more digit, or close policies would all read 1.00.
            Interval(**ratio).text(digits=4) if ratio else "1" * is_reference,
        )
        rows.append([*map(str, cells), *(f"{entry[key]:.1%}" for key in _RATES)])
    return rows


def text_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def latex_table(comparison: Mapping[str, Any]) -> str:
    """A tabular for the booktabs package, with any warnings as its last rows."""
    table = results_table(comparison)
    headings, *rows = map(_latex_row, table)
    names, columns = len(comparison["swept"]) + 1, len(table[0])
    notes = [
        rf"\multicolumn{{{columns}}}{{p{{0.9\linewidth}}}}{{{text.translate(_LATEX_ESCAPES)}}} \\"
        for text in comparison["warnings"]
    ]
    begin = rf"\begin{{tabular}}{{{'l' * names}{'r' * (columns - names)}}}"
    lines = begin, r"\toprule", headings, r"\midrule", *rows, r"\bottomrule", *notes
    return "\n".join([*lines, r"\end{tabular}", ""])


def _latex_row(cells: Sequence[str]) -> str:
    row = " & ".join(cell.translate(_LATEX_ESCAPES) for cell in cells)
    # The command that ends the row above would take a leading [ or * for its own.
    return "{}" * row.lstrip().startswith(("[", "*")) + row + r" \\"


def cost_chart(comparison: Mapping[str, Any]) -> tuple["alt.LayerChart", list[Row]]:
    """Lines against the first swept setting if that is a number, and otherwise bars."""
    from edgefed_testbed.experiments.charts import Axis, bar_chart, line_chart

    entries, swept = comparison["policies"].values(), comparison["swept"]
    labels = comparison.get("labels", {})
    lines = bool(swept) and all(type(each["swept"][swept[0]]) in (int, float) for each in entries)
    rows: list[Row] = []
    for entry in entries:
        names = {"policy": entry_name(entry, labels, skip=int(lines))}
        if lines:
            names["value"] = entry["swept"][swept[0]]
        rows += summarise([names | {"cost": c} for c in entry["cost_by_seed"]], [*names], "cost")
    if lines:
        lowest, highest = min(row["cost"] for row in rows), max(row["cost"] for row in rows)
        cost = Axis("cost", COST_TITLE, log=0 < 10 * lowest < highest)
        chart = line_chart(rows, Axis("value", labels.get(swept[0], swept[0])), cost, "policy")
    else:
        chart = bar_chart(rows, Axis("cost", COST_TITLE), "policy")
    if warnings := comparison.get("warnings"):
        chart = chart.properties(title={"text": warnings, "fontSize": 10, "orient": "bottom"})
    return chart, rows


def _shown(value: Any) -> str:
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e12
    return f"{value:,.0f}" if is_whole else str(value)
