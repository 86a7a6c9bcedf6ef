"""A policy that learns: a torch model of the chance that a task is requested in the next slot.

cd examples
edgefed run iot --policy learning_policy:NextRequest
"""

import numpy as np
import torch

import edgefed


class NextRequest(edgefed.Policy):
    learns = True  # so the cloud aggregates its weights after each round

    def __init__(self, site: edgefed.Site) -> None:
        super().__init__(site)
        self.model = torch.nn.Linear(2, 1)
        self.optimiser = torch.optim.Adam(self.model.parameters(), lr=0.03)
        self.requests, self.last_slot = np.zeros(site.keys), np.zeros(site.keys)
        self.keys, self.inputs = np.zeros(0, int), torch.zeros(0, 2)  # of the slot before

    def act(self, view: edgefed.View) -> edgefed.Action:
        asked = view.key[view.requests > 0]
        if self.site.training and len(self.keys):
            came = torch.tensor(np.isin(self.keys, asked)[:, None]).float()
            self.optimiser.zero_grad()
            torch.nn.BCEWithLogitsLoss()(self.model(self.inputs), came).backward()
            self.optimiser.step()
        self.requests[view.key] += view.requests
        self.last_slot[asked] = view.slot
        history = np.c_[self.requests[view.key], view.slot - self.last_slot[view.key]]
        self.keys, self.inputs = view.key, torch.tensor(np.log1p(history)).float()
        chance = self.model(self.inputs).sigmoid().detach().numpy()[:, 0]
        scores = chance * np.where(view.copies, 0.1, 1)  # a neighbour's copy is cheap to buy
        return edgefed.Action(scores, offload=edgefed.estimated_split(self.site, view))

    def weights(self) -> dict[str, np.ndarray]:
        return {name: x.numpy().copy() for name, x in self.model.state_dict().items()}

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        self.model.load_state_dict({name: torch.tensor(x) for name, x in weights.items()})
