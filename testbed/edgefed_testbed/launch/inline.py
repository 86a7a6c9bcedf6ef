"""An inline run that keeps a run's folder."""

import time
from collections.abc import Callable

from edgefed.runs.folder import RunFolder
from edgefed.runs.inline import InlineRun, initial_model
from edgefed.world import World

# Checkpointing every round would cost about as much as playing it.
CHECKPOINT_EVERY_S = 5.0


def run_inline(world: World, folder: RunFolder, on_round: Callable[[], None]) -> None:
    run = InlineRun(world, initial_model(world))
    if state := folder.load_progress():
        run.load_state(state)
    folder.drop_rows_after_progress()
    saved_s = time.monotonic()
    for record in run.rounds():
        folder.add_round(record)
        if record.round.phase == "train" and time.monotonic() - saved_s >= CHECKPOINT_EVERY_S:
            folder.save_progress(run.state())
            saved_s = time.monotonic()
        on_round()
    folder.finish(run.federation)
