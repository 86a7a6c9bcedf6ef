"""A policy that learns: a torch model of the chance that a task is requested again soon.

cd examples
edgefed run iot --policy learning_policy:NextRequest
"""

import numpy as np
import torch
from torch import nn

import edgefed

SOON_SLOTS = 8
COPY_WORTH = 0.2  # beside a miss, since a neighbour's copy is cheap to buy


class NextRequest(edgefed.Policy):
    learns = True  # so the cloud aggregates its weights after each round

    def __init__(self, site: edgefed.Site) -> None:
        super().__init__(site)
        self.model = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, 1))
        self.optimiser = torch.optim.Adam(self.model.parameters(), lr=0.02)
        self.requests, self.last_slot, self.last_gap = np.zeros((3, site.keys))
        self.waiting: list[tuple[int, np.ndarray, np.ndarray]] = []  # a slot, its keys and inputs

    def act(self, view: edgefed.View) -> edgefed.Action:
        asked = view.key[view.requests > 0]
        self.last_gap[asked] = (view.slot - self.last_slot[asked]) * (self.requests[asked] > 0)
        self.last_slot[asked] = view.slot
        self.requests[view.key] += view.requests
        idle_slots = view.slot - self.last_slot[view.key]
        inputs = np.log1p(np.c_[self.requests[view.key], idle_slots, self.last_gap[view.key]])
        if self.site.training:
            self.waiting.append((view.slot, view.key, inputs))
        with torch.no_grad():
            chance = self.logits(inputs).sigmoid().numpy()
        scores = chance * np.where(view.copies, COPY_WORTH, 1)
        return edgefed.Action(scores, offload=edgefed.estimated_split(self.site, view))

    def observe(self, view: edgefed.View, action: edgefed.Action, result: edgefed.Result) -> None:
        """Learn from the slot whose forecasts have just fallen due."""
        if len(self.waiting) > SOON_SLOTS:
            slot, keys, inputs = self.waiting.pop(0)
            came = torch.tensor(self.last_slot[keys] > slot).float()
            self.optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(self.logits(inputs), came).backward()
            self.optimiser.step()

    def logits(self, inputs: np.ndarray) -> torch.Tensor:
        return self.model(torch.tensor(inputs).float())[:, 0]

    def weights(self) -> dict[str, np.ndarray]:
        return {name: x.numpy().copy() for name, x in self.model.state_dict().items()}

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        self.model.load_state_dict({name: torch.tensor(x) for name, x in weights.items()})
