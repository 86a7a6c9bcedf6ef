"""`edgefed ledger` in this process, which saves each call a second of imports."""

import csv
import io
import sys
from unittest import mock

from typer.testing import CliRunner

from edgefed_testbed.cli import app, terminal


def ledger(*arguments):
    # --json would otherwise take over the test process's own standard output.
    with mock.patch.object(terminal, "reserve_stdout", lambda: sys.stdout):
        result = CliRunner().invoke(app, ["ledger", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def exported(*arguments):
    return list(csv.DictReader(io.StringIO(ledger("export", *arguments))))
