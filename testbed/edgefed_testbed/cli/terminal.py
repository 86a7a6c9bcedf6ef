"""What the commands print: JSON that stands alone, and text that came from a user's file."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, TextIO

import pydantic_core
import typer


@cache
def reserve_stdout() -> TextIO:
    """Returns standard output. Whatever else is printed from now on goes to standard error.

    The descriptor itself is moved, which also covers C libraries and child processes.
    """
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return reserved


def print_json(value: Any) -> None:
    """JSON has no word for infinity or NaN, so those become null."""
    text = pydantic_core.to_json(value, inf_nan_mode="null", ensure_ascii=True).decode()
    print(text, file=reserve_stdout(), flush=True)


def print_warnings(sentences: Iterable[str]) -> None:
    """Above the figures that they are about. With --json, that is standard error."""
    for sentence in sentences:
        typer.secho(sentence, fg="yellow", bold=True)


def print_table(headings: Sequence[str], *rows: Sequence[str], title: str = "") -> None:
    """Cells stay plain text, and columns of numbers are set to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(title=title, title_justify="left", min_width=len(title), box=None, pad_edge=False)
    for heading, *cells in zip(headings, *rows, strict=True):
        is_numeric = all(re.fullmatch(r"[-+\d.,e%]*", cell) for cell in cells)
        table.add_column(Text(heading), justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    # A file or a pipe has no width to wrap at.
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def printable(text: str) -> str:
    """A file must not be able to send the terminal commands."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
