"""Running a list of jobs with progress, and keeping each result so that none is run twice."""

import hashlib
import inspect
import json
import pkgutil
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

import edgefed
from edgefed.base.errors import EdgefedError, RunError
from edgefed.base.storage import write_atomically
from edgefed_testbed.experiments.workers import Workers

FORMAT_VERSION = 1
LOG_EVERY_S = 10
SHOWN_FRAMES = 6
NUMERICAL_DEPENDENCIES = ("numpy", "numba", "scipy", "torch", "duckdb")

_last_sha256s: dict[str, str] = {}  # in a worker: of the files that its jobs have depended on
_one_thread_at_a_time = threading.Lock()  # a cluster's worker may have several


@dataclass(frozen=True)
class Job:
    """A call of a module's function. Its keyword arguments and its result are JSON values."""

    function: Callable[..., Any]
    arguments: dict[str, Any]
    files: tuple[str, ...] = ()  # data or code outside edgefed that the result depends on
    runs_own_code: bool = False  # a user's class, which may read anything at any time


def run_jobs(
    jobs: Sequence[Job], folder: Path, workers: Workers, resume: bool = False
) -> list[Any]:
    """Each job's result, in order. Those that `folder` holds, and repeats, are not run again.

    A result is filed under its arguments and the contents of all that it depends on: the library's
    files, its dependencies' versions, the function's module and the job's files. What a user's
    class depends on cannot be known, so its results are kept only to `resume`.
    """
    file_sha256 = cache(_file_sha256)
    library = _library_sha256()
    versions = [version(name) for name in NUMERICAL_DEPENDENCIES]
    calls, files, paths = {}, {}, []
    for job in jobs:
        name = f"{job.function.__module__}:{job.function.__qualname__}"
        call = json.dumps({"function": name, "arguments": job.arguments}, sort_keys=True)
        sources = [file_sha256(path) for path in (inspect.getfile(job.function), *job.files)]
        key = hashlib.sha256(" ".join([call, library, *versions, *sources]).encode()).hexdigest()
        paths.append(folder / f"{key[:32]}.json")
        calls[paths[-1]] = call
        files[paths[-1]] = dict(zip(job.files, sources[1:], strict=True))
        if job.runs_own_code and not resume:
            paths[-1].unlink(missing_ok=True)  # at once, or a later resume would take it

    records = {path: record for path in calls if (record := _stored(path))}
    pending = [path for path in calls if path not in records]
    if records:
        print(f"{len(records)} of {len(calls)} jobs were already done.", file=sys.stderr)
    if pending:
        work = [(calls[path], library, files[path] if workers.cluster else {}) for path in pending]
        # The workers come first, because a process must not fork once the bar's thread runs.
        with workers.map(_perform, work) as finished, _progress(len(records), len(calls)) as show:
            for index, text in finished:
                write_atomically(pending[index], text.encode())
                records[pending[index]] = json.loads(text)
                show(len(records))
    return [records[path]["result"] for path in paths]


def _perform(call_json: str, library_sha256: str, file_sha256s: dict[str, str]) -> str:
    if _library_sha256() != library_sha256:
        raise RunError("A worker has another edgefed than this machine. Install the same on all.")
    for file, sha256 in file_sha256s.items():
        if not Path(file).is_file() or _file_sha256(file) != sha256:
            raise RunError(f"A worker's {file} is missing or differs. Copy it to every worker.")
    with _one_thread_at_a_time:
        _forget_edited_modules(file_sha256s)
    call = json.loads(call_json)
    try:
        result = pkgutil.resolve_name(call["function"])(**call["arguments"])
    except EdgefedError:
        raise
    except Exception as error:
        # Most often a bug in the user's plug-in, which the innermost frames locate.
        frames = "".join(traceback.format_tb(error.__traceback__, limit=-SHOWN_FRAMES)).rstrip()
        raise RunError(f"A job failed with {type(error).__name__}: {error}\n{frames}") from error
    record = {"version": FORMAT_VERSION, **call, "result": result}
    return json.dumps(record, default=lambda array: array.tolist())


def _forget_edited_modules(file_sha256s: dict[str, str]) -> None:
    """A cluster's worker outlives the command, and would go on with what it imported first."""
    if any(_last_sha256s.get(file, sha256) != sha256 for file, sha256 in file_sha256s.items()):
        for name, module in list(sys.modules.items()):
            if getattr(module, "__dict__", {}).get("__file__") in _last_sha256s:
                del sys.modules[name]
    _last_sha256s.update(file_sha256s)


def _stored(path: Path) -> dict[str, Any] | None:
    try:
        record = json.loads(path.read_bytes())
        return record if record["version"] == FORMAT_VERSION else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None  # absent or damaged: the job runs again


@contextmanager
def _progress(done: int, total: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and elsewhere a line now and then."""
    console, logged_s = Console(stderr=True), time.monotonic()
    if console.is_terminal:
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        with Progress("Jobs", *columns, console=console, transient=True) as progress:
            bar = progress.add_task("", total=total, completed=done)
            yield lambda count: progress.update(bar, completed=count)
        return

    def log(count: int) -> None:
        nonlocal logged_s
        if count == total or time.monotonic() - logged_s > LOG_EVERY_S:
            logged_s = time.monotonic()
            print(f"{count} of {total} jobs done.", file=sys.stderr)

    yield log


def _file_sha256(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _library_sha256() -> str:
    files = Path(edgefed.__file__).parent.rglob("*")
    sources = sorted(path for path in files if path.suffix in (".py", ".safetensors"))
    return hashlib.sha256("".join(map(_file_sha256, sources)).encode()).hexdigest()
