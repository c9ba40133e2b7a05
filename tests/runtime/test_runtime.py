import threading

import pytest

from fitwell.runtime.budget import Deadline, Interrupted, checkpoint
from fitwell.runtime.threads import parallel_map


def test_nested_parallel_work_comes_back_in_order():
    def row(i):
        return parallel_map(lambda j: i * j, range(20))

    assert parallel_map(row, range(20)) == [[i * j for j in range(20)] for i in range(20)]


def test_the_first_pieces_failure_is_the_one_raised():
    def fail(piece):
        threading.Event().wait(0.02 if piece == 3 else 0)
        if piece >= 3:
            raise ValueError(piece)

    with pytest.raises(ValueError, match=r"^3$"):
        parallel_map(fail, range(10))


def test_a_cancelled_deadline_reaches_every_thread():
    deadline = Deadline(600)

    def spin(piece):
        deadline.cancel()
        while True:
            checkpoint()

    with pytest.raises(Interrupted):
        deadline.run(lambda: parallel_map(spin, range(4)))
