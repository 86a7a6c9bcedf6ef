import os
from pathlib import Path
from typing import Annotated

import typer

from edgefed.base.errors import InputError

Source = Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder, or a ledger's file.")]


def refuse_to_overwrite(path: Path | None) -> None:
    if path and os.path.lexists(path):
        raise InputError(f"{path} already exists. Choose another --out, or remove it.")
    if path and not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Make it first.")
