"""What the commands print: JSON that stands alone, and text that came from a user's file."""

import os
import sys
from collections.abc import Iterable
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


def printable(text: str) -> str:
    """A file must not be able to send the terminal commands."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
