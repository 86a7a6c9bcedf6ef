"""How an app that Flower started tells the member around it how it ended.

Flower notices a killed app only when its 60 s lease lapses. A named pipe closes at once.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgefed.base.errors import log_failure

PIPE_VARIABLE = "EDGEFED_OUTCOME"
STARTED, FINISHED, FAILED = b"S", b"F", b"E"  # the cause follows FAILED


@contextmanager
def reporting() -> Iterator[None]:
    if PIPE_VARIABLE not in os.environ:  # started by someone's own SuperLink or SuperNode
        yield
        return
    with Path(os.environ[PIPE_VARIABLE]).open("wb", buffering=0) as pipe:
        pipe.write(STARTED)
        try:
            yield
        except Exception as error:
            pipe.write(FAILED + log_failure(error).encode())
            os._exit(1)  # or Flower's farewells would bury the cause in the log
        pipe.write(FINISHED)
