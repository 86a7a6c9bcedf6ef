"""The real service in a process that tests may kill. Restarts are forks, so they are quick."""

import multiprocessing
import os
import resource
import signal
import socket
from functools import partial

from edgefed_ledger.audit import audit_ledger
from edgefed_ledger.service import serve


class Service:
    """Forks from a parent of its own that has loaded the compiled code but never ran gRPC."""

    def __init__(self, rig, warm_up_ledger):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        keys = rig.folder / "members/ledger"
        run = partial(serve, keys, rig.genesis, rig.path, self.address, rig.contract)
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._parent = context.Process(target=_fork_on_request, args=(theirs, run, warm_up_ledger))
        self._parent.start()
        theirs.close()
        self.pid = None

    def start(self, *, max_file_bytes=resource.RLIM_INFINITY):
        self._pipe.send(max_file_bytes)
        self.pid = self._pipe.recv()

    def stop(self, how=signal.SIGTERM):
        """Returns the exit code."""
        os.kill(self.pid, how)
        self.pid = None
        return self._pipe.recv()

    def close(self):
        if self.pid:
            self.stop(signal.SIGKILL)
        self._pipe.send(None)
        self._parent.join()


def _fork_on_request(pipe, run, warm_up_ledger):
    audit_ledger(warm_up_ledger)
    while (max_file_bytes := pipe.recv()) is not None:
        ready, tell = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(
            target=_serve, args=(run, max_file_bytes, tell)
        )
        child.start()
        tell.close()
        ready.recv()
        pipe.send(child.pid)
        child.join()
        pipe.send(child.exitcode)


def _serve(run, max_file_bytes, tell):
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, resource.RLIM_INFINITY))
    run(on_ready=tell.send)
