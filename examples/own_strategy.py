"""A Flower strategy of your own: FedAvg with a server step that shrinks from round to round.

cd examples
edgefed run iot --set training.aggregation=own_strategy:Cooling --set aggregation.cooling=0.97
"""

from flwr.app import Array, ArrayRecord
from flwr.serverapp.strategy import FedAvg


class Cooling(FedAvg):
    def __init__(self, cooling: float = 0.95, **options) -> None:
        super().__init__(**options)
        self.cooling, self.step = cooling, 1.5  # attributes are checkpointed

    def configure_train(self, server_round, arrays, config, grid):
        self.sent = {name: array.numpy() for name, array in arrays.items()}
        return super().configure_train(server_round, arrays, config, grid)

    def aggregate_train(self, server_round, replies):
        mean, metrics = super().aggregate_train(server_round, replies)
        moved = {
            name: Array(sent + self.step * (mean[name].numpy() - sent))
            for name, sent in self.sent.items()
        }
        self.step *= self.cooling
        return ArrayRecord(moved), metrics
