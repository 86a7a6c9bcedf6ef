"""Hand-made slots of one replica, for calling a policy or its parts directly."""

import numpy as np

from edgefed.policies.interface import Nearby, View


def nearby(keys=(), wanted=()):
    keys, wanted = np.array(keys, np.int64), np.array(wanted, np.int64)
    return Nearby(0 * keys, keys, keys, 0 * keys, wanted)


def view_of(slot, tasks, requests=1, copies=0, cached=False):
    tasks, ones = np.array(tasks), np.ones(len(tasks), np.int64)
    order = np.arange(1, len(tasks) + 1)
    requests, copies, cached = requests * ones, copies * ones, cached * ones > 0
    rows = 0 * ones, tasks, tasks, requests, copies, order, 0 * ones, cached
    return View(slot, np.array([0, len(tasks)]), *rows, ~cached & (copies == 0), 0 * ones)
