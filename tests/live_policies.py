"""Policies for live nodes to run in tests."""

import threading

import numpy as np

from edgefed import Action, Policy


class Learned(Policy):
    """Its weight counts rounds. Live, it hangs at its first request if it was trained for three."""

    learns = True

    def __init__(self, site):
        super().__init__(site)
        self.rounds = np.zeros(1, np.float32)

    def act(self, view):
        if len(view.key) and threading.current_thread() is not threading.main_thread():
            assert round(self.rounds.item()) == 3
            threading.Event().wait()
        return Action(np.zeros(len(view.key)))

    def end_round(self):
        self.rounds += 1

    def weights(self):
        return {"rounds": self.rounds.copy()}

    def load_weights(self, weights):
        self.rounds = weights["rounds"].copy()
