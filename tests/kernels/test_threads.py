"""How work is shared among threads, and the helpers that outlive a program by a moment."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from sparkdl import _kernels

SIZE = 100_000


class Chain:
    """A program that passes an array down a chain of copies, each one reversed."""

    def __init__(self, threads, links=4):
        self.arrays = np.zeros((links + 1, SIZE), np.float32)
        self.program = _kernels.Program(_kernels.instruction_sets()[0], "float32", threads)
        for link in range(links):
            self.program.add("copy", a=self.arrays[link, ::-1], out=self.arrays[link + 1])
        self.scratch = np.empty(self.program.scratch_bytes, np.uint8)

    def check(self, start):
        self.arrays[0] = np.arange(start, start + SIZE)
        self.program.run(self.scratch)
        assert np.array_equal(self.arrays[-1], self.arrays[0])


def native_threads():
    return set(os.listdir("/proc/self/task"))


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_each_element_is_worked_on_once(threads):
    for size in np.geomspace(1, 2_000_000, 60).astype(int):
        ones, total = np.ones(size, np.float32), np.zeros(size, np.float32)
        program = _kernels.Program(_kernels.instruction_sets()[0], "float32", threads)
        program.add("copy", a=ones, out=total, accumulate=True)
        program.run(np.empty(program.scratch_bytes, np.uint8))
        assert np.array_equal(total, ones), size


def test_a_program_may_come_before_while_or_after_its_helpers_end():
    chains = [Chain(threads) for threads in (2, 5, 3)]
    for turn, pause in enumerate(np.random.default_rng(0).uniform(0, 0.004, 200)):
        chains[turn % len(chains)].check(turn)
        time.sleep(pause)


def test_several_threads_may_run_programs_at_once():
    def run(first):
        chain = Chain(3)
        for turn in range(30):
            chain.check(first + turn)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(0, 800, 100)))


def test_callers_that_take_turns_share_their_helpers():
    chain, helpers = Chain(2), []
    with ExitStack() as stack:
        callers = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(4)]
        for caller in callers:
            caller.submit(int).result()  # starts its thread
        before = native_threads()
        for turn, caller in enumerate(callers * 10):
            caller.submit(chain.check, turn).result()
            helpers.append(len(native_threads() - before))
    assert min(helpers[len(callers) :]) <= 1  # one that has just ended may still be listed


def test_an_idle_process_keeps_no_helpers():
    before = native_threads()
    Chain(4).check(1)
    deadline = time.monotonic() + 60
    while native_threads() - before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert native_threads() <= before


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_starts_its_own_helpers():
    chain = Chain(3)

    def in_the_child():
        for turn in range(1000):
            chain.check(turn)
            if len(native_threads()) > 1:
                return
        raise AssertionError("the child ran without helpers")

    child = multiprocessing.get_context("fork").Process(target=in_the_child, daemon=True)
    chain.check(7)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_while_another_thread_is_in_a_program_runs_programs():
    busy, spare, stop = Chain(3, links=100), Chain(3), threading.Event()

    def keep_busy():
        while not stop.is_set():
            busy.program.run(busy.scratch)

    def in_the_child():
        for turn in range(3):
            busy.check(turn)
            spare.check(turn)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(keep_busy)
        try:
            for turn in range(8):
                spare.check(turn)
                child = multiprocessing.get_context("fork").Process(target=in_the_child)
                child.daemon = True
                child.start()
                child.join(60)
                assert child.exitcode == 0
        finally:
            stop.set()
        running.result()
