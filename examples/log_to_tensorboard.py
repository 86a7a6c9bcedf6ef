"""Follow a run in TensorBoard, round by round.

pip install tensorboard
python examples/log_to_tensorboard.py [ROUNDS] & tensorboard --logdir runs/tensorboard
"""

import sys

from torch.utils.tensorboard import SummaryWriter

import edgefed

rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 30

with SummaryWriter("runs/tensorboard", flush_secs=2) as writer:

    def log(finished):
        for name, mean in finished.means.items():
            writer.add_scalar(f"{finished.phase}/{name}", mean, finished.number)

    print(edgefed.run("paper", settings={"training.rounds": rounds}, on_round=log))
