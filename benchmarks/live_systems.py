"""Starting each system that the live benchmarks compare, on loopback.

They need Debian's golang-go, golang-github-golang-groupcache-dev, redis-server and wrk.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import httpx
import psutil
import tomli_w

from edgefed_testbed.launch.supervisor import free_ports
from edgefed_testbed.live.addresses import ADDRESSES_FILE, read_addresses

HERE = Path(__file__).parent
_SCRATCH = tempfile.TemporaryDirectory(prefix="edgefed-live-")


@dataclass
class System:
    urls: list[str]  # of its nodes, each of which serves the service under /f/
    processes: list[subprocess.Popen]
    folder: Path | None = None

    def cpu_s(self) -> float:
        """Of all its processes, but not of the service behind it."""
        roots = [psutil.Process(process.pid) for process in self.processes]
        family = [*roots, *(child for root in roots for child in root.children(recursive=True))]
        return sum(sum(process.cpu_times()[:2]) for process in family)


def object_path(name: int, compute_s: float, size_bytes: float) -> str:
    return f"/f/o/{name}/{round(compute_s * 1e6)}/{round(size_bytes)}"


def scratch_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name))


@cache
def go_program() -> Path:
    program = scratch_folder() / "peers"
    debian = {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "CGO_ENABLED": "0"}
    command = ["go", "build", "-o", program, HERE / "live_peers.go"]
    subprocess.run(command, env=os.environ | debian, check=True)
    return program


@contextmanager
def service() -> Iterator[str]:
    [port] = free_ports(1)
    with _running([go_program(), f"-listen=127.0.0.1:{port}"], port):
        yield f"http://127.0.0.1:{port}"


def computed_s(service_url: str) -> float:
    return int(httpx.get(f"{service_url}/computed-us", trust_env=False).text) / 1e6


@contextmanager
def groupcache(
    upstream: str, nodes: int, cache_bytes: int, link_delay_s: float = 0, *, alone: bool = False
) -> Iterator[System]:
    ports = free_ports(nodes)
    urls = [f"http://127.0.0.1:{port}" for port in ports]
    flags = [f"-upstream={upstream}", f"-cache-bytes={cache_bytes}", f"-link-delay={link_delay_s}s"]
    flags += [] if alone else [f"-peers={','.join(urls)}"]
    with ExitStack() as stack:
        processes = [
            stack.enter_context(_running([go_program(), f"-listen=127.0.0.1:{port}", *flags], port))
            for port in ports
        ]
        yield System(urls, processes)


@contextmanager
def fastapi_with_redis(upstream: str) -> Iterator[System]:
    redis_port, port = free_ports(2)
    redis = ["redis-server", "--bind", "127.0.0.1", "--port", redis_port, "--save", ""]
    app = [sys.executable, HERE / "live_fastapi.py", port, redis_port, upstream]
    with _running(redis, redis_port) as store, _running(app, port) as server:
        yield System([f"http://127.0.0.1:{port}"], [store, server])


@contextmanager
def edgefed(upstream: str, scenario: dict[str, Any], **function: Any) -> Iterator[System]:
    file, out = scratch_folder() / "app.toml", scratch_folder()
    functions = {"f": {"upstream": upstream, "pure": True, "concurrency": 256} | function}
    file.write_text(tomli_w.dumps(scenario | {"functions": functions}))
    with _running([Path(sys.executable).with_name("edgefed"), "live", file, "--out", out]) as live:
        while not (out / ADDRESSES_FILE).exists():
            assert live.poll() is None, "edgefed live did not start"
            time.sleep(0.1)
        yield System([node.url for node in read_addresses(out).nodes], [live], out)
    assert live.returncode == 0, "edgefed live failed, or its ledger did not verify"


@contextmanager
def _running(command: list[Any], port: int | None = None) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        try:
            while port and not _is_listening(port):
                assert process.poll() is None, f"{command[0]} did not start"
                time.sleep(0.05)
            yield process
        finally:
            process.terminate()


def _is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
