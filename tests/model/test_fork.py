import multiprocessing
import sys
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


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_can_predict_wherever_the_other_thread_had_got_to():
    """Locks hide in libraries too: before Python 3.12, each `cached_property` has one."""
    model = sparkdl.Model(nn.Sequential(*[nn.Linear(4, 4) for _ in range(6)]), (4,))
    x, done = np.ones((3, 4)), threading.Event()
    expected = model.predict(x)

    def plan_and_predict():
        model.release()
        assert np.array_equal(model.predict(x), expected)

    def keep_predicting():
        while not done.is_set():
            plan_and_predict()

    thread, interval = threading.Thread(target=keep_predicting), sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    thread.start()
    try:
        for _ in range(150):
            child = multiprocessing.get_context("fork").Process(target=plan_and_predict)
            child.start()
            child.join(30)
            child.kill()
            assert child.exitcode == 0
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)
