import gc
import os

from edgefed_testbed.experiments.workers import Workers

finalised_in = []


class Garbage:
    def __del__(self):
        finalised_in.append(os.getpid())


def collect():
    gc.collect()
    return finalised_in


def test_a_worker_does_not_finalise_the_garbage_of_its_parent():
    gc.disable()
    try:
        garbage = Garbage()
        garbage.cycle = garbage
        del garbage
        with Workers(1).map(collect, [()]) as finished:
            assert list(finished) == [(0, [])]
    finally:
        gc.enable()
    assert collect() == [os.getpid()]
