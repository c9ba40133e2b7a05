"""The library as a guest: under Ctrl-C, across a fork, and beside the program's own use of BLAS."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fitwell.runtime import threads
from fitwell.runtime.threads import on_one_blas_thread, thread_pool

PRELUDE = """
import os, signal, threading, time
import numpy as np
import fitwell

random = np.random.default_rng(0)
x = random.normal(size=(5000, 20))
y = x @ random.normal(size=20) + random.normal(size=5000)
t = np.linspace(0, 5, 50)
v = 3 * np.exp(-t) + 0.05 * random.normal(size=50)
"""
on_posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and timers")


def printed_by(script):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + script]
    return subprocess.check_output(command, text=True, timeout=600).split()


@on_posix
def test_ctrl_c_is_a_keyboard_interrupt_wherever_it_lands():
    script = """
signal.signal(signal.SIGALRM, signal.default_int_handler)
for work in (
    lambda: fitwell.fit("ols", x=x, y=y).rss,
    lambda: fitwell.fit("lasso", x=x, y=y).rss,
    lambda: fitwell.fit("nonlinear", x=t, y=v, formula="a*exp(-b*x) + c").rss,
):
    before = work()
    for delay in random.uniform(1e-4, 4e-3, 60):
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            while signal.getitimer(signal.ITIMER_REAL)[0]:
                work()
            time.sleep(0.01)
        except KeyboardInterrupt:
            pass
    print(work() == before)
"""
    assert printed_by(script) == ["True"] * 3


@on_posix
def test_a_child_fits_with_all_its_threads_though_the_parent_was_at_work_when_it_forked():
    script = """
from fitwell.runtime.threads import parallel_map, thread_count

text = b"x,y\\n" + b"1.5,2.5\\n2.5,4.5\\n3.5,7.5\\n" * 800_000
expected = fitwell.fit("ols", data=text).rss

def keep_busy():
    while True:
        fitwell.fit("ols", x=x, y=y)

threading.Thread(target=keep_busy, daemon=True).start()
for _ in range(3):
    if (child := os.fork()) == 0:
        signal.alarm(120)
        meeting = threading.Barrier(thread_count())
        parallel_map(lambda _: meeting.wait(), range(thread_count()))
        os._exit(fitwell.fit("ols", data=text).rss != expected)
    print(os.waitpid(child, 0)[1], flush=True)
os._exit(0)
"""
    assert printed_by(script) == ["0"] * 3


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def overlapping_calls(read):
    """What `read` gives in a second call after the first has ended, and then in each thread."""
    began, ended = threading.Event(), threading.Event()

    def outlast():
        began.set()
        ended.wait()
        return read()

    with ThreadPoolExecutor(1) as other:

        def start_another():
            second = other.submit(on_one_blas_thread, outlast)
            began.wait()
            return second

        second = on_one_blas_thread(start_another)
        ended.set()
        return second.result(), read(), other.submit(read).result()


def test_blas_has_one_thread_until_the_last_call_ends_even_if_it_fails():
    on_one_blas_thread(blas_threads)  # which loads the libraries
    with threadpool_limits(2, "blas"):
        assert overlapping_calls(blas_threads) == ({1}, {2}, {2})
        with pytest.raises(KeyError):
            on_one_blas_thread({}.pop, "absent")
        assert blas_threads() == {2}


def test_a_limit_that_each_thread_keeps_is_set_and_restored_in_each(monkeypatch):
    class LikeMkl(threading.local):
        internal_api, threads = "mkl", 8

        def get_num_threads(self):
            return self.threads

        def set_num_threads(self, count):
            self.threads = count

    class Controller:
        lib_controllers = (mkl := LikeMkl(),)

        def select(self, user_api):
            return self

    monkeypatch.setattr(threads, "ThreadpoolController", Controller)
    monkeypatch.setattr(threads, "_limits", cache(threads._limits.__wrapped__))
    assert overlapping_calls(Controller.mkl.get_num_threads) == (1, 8, 8)
    with thread_pool(1, "test") as pool:
        assert pool.submit(Controller.mkl.get_num_threads).result() == 1
