import multiprocessing
import threading

import numpy as np
import pytest

import sparkdl
from sparkdl import nn


class Held:
    """An input that keeps `predict` waiting, in the middle of its work."""

    def __init__(self):
        self.reached, self.released = threading.Event(), threading.Event()

    def __array__(self, dtype=None, copy=None):
        self.reached.set()
        self.released.wait()
        return np.ones(4)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_can_predict_though_another_thread_was_predicting():
    model, x, held = sparkdl.Model(nn.Linear(4, 2), (4,)), np.arange(4), Held()
    expected = model.predict(x)
    thread = threading.Thread(target=model.predict, args=(held,))
    thread.start()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(model.predict(x), expected), daemon=True
    )
    try:
        assert held.reached.wait(30)
        child.start()
        child.join(30)
        assert child.exitcode == 0
    finally:
        held.released.set()
        thread.join()
        child.kill()
