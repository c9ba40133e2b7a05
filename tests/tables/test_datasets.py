import operator
import os
import threading
import time
import tracemalloc
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fitwell.data import make_data, sample
from fitwell.errors import Busy, DegenerateData, InvalidFile, InvalidRequest
from fitwell.limits import DEFAULT_LIMITS
from fitwell.operations.kinds import KINDS
from fitwell.operations.tables import needs_of
from fitwell.runtime.budget import Deadline, Interrupted, checkpoint
from fitwell.tables.datasets import dataset as datasets
from fitwell.tables.datasets import schedulers
from fitwell.tables.formats import parquet
from tests.serving import free_port, wait_until
from tests.tables.cluster import running_cluster
from tests.tables.reading import options

ROWS = 5_000


def write(root, columns, cuts=(0, 1, 1, 700, 3_000, ROWS), group=150):
    table = pa.table(columns)
    for index, (start, stop) in enumerate(pairwise(cuts)):
        pq.write_table(table[start:stop], root / f"part-{3 * index}.parquet", row_group_size=group)


def stored(root, scheduler=None, **spec):
    needs = needs_of([KINDS["ols"].spec()])
    return datasets.open_dataset(".", options(**spec), needs, {}, DEFAULT_LIMITS, root, scheduler)


def opened(root, scheduler=None, **spec):
    return stored(root, scheduler, **spec).rows()


def listed(data):
    return [data]


def blocks(dataset):
    return dataset.reduce(listed, operator.add)


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(datasets, "PARTITION_CELLS", 600)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 200)
    monkeypatch.setattr(parquet, "FEWEST_BATCH_ROWS", 1)


@pytest.fixture
def columns():
    random = np.random.default_rng(3)
    return {"x": random.normal(size=ROWS), "y": random.normal(size=ROWS)}


@pytest.fixture(scope="module")
def cluster():
    with running_cluster() as running:
        yield running


@pytest.fixture(params=["embedded", "cluster"])
def scheduler(request):
    return None if request.param == "embedded" else request.getfixturevalue("cluster").address


@pytest.mark.parametrize("weighted_by", [None, "sample_weight", "sigma"])
@pytest.mark.parametrize("drop_missing", [False, True])
def test_blocks_and_samples_are_those_of_the_rows_in_memory(
    tmp_path, columns, scheduler, weighted_by, drop_missing
):
    weights = np.arange(1.0, ROWS + 1)
    if weighted_by == "sample_weight":
        weights[::7] = weights[600:2_000] = 0
    if drop_missing:
        columns["y"][::5] = columns["x"][2_500:3_500] = np.nan
    write(tmp_path, columns | {"w": weights})
    kept = np.flatnonzero(np.isfinite(columns["x"] + columns["y"]))
    given = {weighted_by: weights[kept]} if weighted_by else {}
    memory = make_data(columns["x"][kept], columns["y"][kept], **given)
    spec = dict.fromkeys(given, "w") | {"x": ["x"], "y": "y", "drop_missing": drop_missing}
    whole = stored(tmp_path, scheduler, **spec)
    dataset, dropped = whole.rows(), whole.report().get("dropped_rows", 0)

    assert (dataset.n, dropped) == (memory.n, ROWS - len(kept))
    assert (dataset.feature_names, dataset.weighted_by) == (("x",), weighted_by)
    start = 0
    for block in blocks(dataset):
        assert block.start == start
        assert block.n > 0
        assert block.y.tolist() == memory.y[start : start + block.n].tolist()
        assert columns["y"][kept][block.origin(block.n - 1)] == block.y[-1]
        start += block.n
    assert start == memory.n
    ours, theirs = sample(dataset, 40), sample(memory, 40)
    for field in ("x", "y", "weights"):
        np.testing.assert_array_equal(getattr(ours, field), getattr(theirs, field))
    assert columns["y"][kept][ours.origins].tolist() == ours.y.tolist()
    assert dataset.take(np.arange(0)).x.shape == (0, 1)


def test_rows_are_counted_without_reading_them(tmp_path, columns, monkeypatch):
    write(tmp_path, columns | {"s": np.ones(ROWS)})
    monkeypatch.delattr(datasets, "read_blocks")
    assert opened(tmp_path).n == opened(tmp_path, sigma="s").n == ROWS


def total(data):
    return float(np.sum(data.y * 10.0 ** (data.start % 13)))


def test_both_schedulers_add_in_the_same_order(tmp_path, columns, cluster, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 2**20)  # as on the workers
    write(tmp_path, columns)
    sums = {opened(tmp_path, a).reduce(total, operator.add) for a in [None, cluster.address] * 3}
    assert len(sums) == 1


def test_the_first_bad_row_is_named_by_its_file(tmp_path, columns, scheduler):
    columns["y"][[2_010, 2_900, 4_000]] = np.nan
    write(tmp_path, columns)
    with pytest.raises(InvalidFile, match=r"File `part-9.parquet`, row 1311, column `y`"):
        blocks(opened(tmp_path, scheduler))


def refuse(data):
    raise DegenerateData("No.", "/weighting", row=data.start)


def test_a_solvers_refusal_arrives_whole(tmp_path, columns, scheduler):
    write(tmp_path, columns)
    with pytest.raises(DegenerateData) as caught:
        opened(tmp_path, scheduler).reduce(refuse, operator.add)
    error = caught.value
    assert (error.detail, error.pointer, error.row) == ("No.", "/weighting", 0)


def test_files_may_differ_in_order_and_width_of_columns(tmp_path):
    pq.write_table(pa.table({"x": pa.nulls(1), "y": [9]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"y": [2.5], "x": [1], "note": ["a"]}), tmp_path / "1.parquet")
    [block] = blocks(opened(tmp_path, drop_missing=True))
    assert (block.x.tolist(), block.y.tolist()) == ([[1]], [2.5])
    pq.write_table(pa.table({"x": ["1"], "y": [3]}), tmp_path / "2.parquet")
    with pytest.raises(InvalidFile, match=r"`2.parquet` has no number column `x`"):
        opened(tmp_path)


def test_a_file_that_is_damaged_or_changes_is_refused(tmp_path, columns):
    write(tmp_path, columns)
    dataset = opened(tmp_path)
    (tmp_path / "part-6.parquet").write_bytes(b"PAR1")
    with pytest.raises(InvalidFile, match=r"`part-6.parquet` changed"):
        blocks(dataset)
    with pytest.raises(InvalidFile, match=r"`part-6.parquet` cannot be read"):
        opened(tmp_path)


def test_one_vast_row_group_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 2**16)
    values = np.random.default_rng(4).normal(size=4 * 10**6)
    write(tmp_path, {"x": values, "y": values}, (0, len(values)), len(values))
    dataset, before = opened(tmp_path), pa.total_allocated_bytes()
    tracemalloc.start()
    held = dataset.reduce(lambda _: pa.total_allocated_bytes() - before, max)
    held += tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert held < values.nbytes / 2


def linger(folder, data):
    """Work until it is stopped, leaving a file for as long as it does."""
    mark = folder / f"_{os.getpid()}-{data.start}"
    mark.touch()
    try:
        while not (folder / "_go").exists():
            checkpoint()
            time.sleep(0.01)
    finally:
        mark.unlink()
    return [data]


def lingering(folder):
    return {int(mark.name[1:].partition("-")[0]) for mark in folder.glob("_*-*")}


def once(condition, action):
    thread = threading.Thread(target=lambda: (wait_until(condition), action()))
    thread.start()
    return thread


def test_a_deadline_stops_the_work_under_way(tmp_path, columns, scheduler):
    write(tmp_path, columns)
    dataset, deadline = opened(tmp_path, scheduler), Deadline(60)
    thread = once(lambda: lingering(tmp_path), deadline.cancel)
    with pytest.raises(Interrupted):
        deadline.run(lambda: dataset.reduce(partial(linger, tmp_path), operator.add))
    thread.join()
    wait_until(lambda: not lingering(tmp_path))
    assert sum(block.n for block in blocks(dataset)) == ROWS


def test_a_killed_workers_rows_count_once_and_a_lost_scheduler_is_busy(tmp_path, columns):
    write(tmp_path, columns)
    work, port = partial(linger, tmp_path), free_port()
    with running_cluster(port=port) as cluster:
        dataset = opened(tmp_path, cluster.address)
        thread = once(
            lambda: cluster.workers[0].pid in lingering(tmp_path),
            lambda: (cluster.workers[0].kill(), (tmp_path / "_go").touch()),
        )
        found = dataset.reduce(work, operator.add)
        thread.join()
        assert np.concatenate([block.y for block in found]).tolist() == columns["y"].tolist()

        (tmp_path / "_go").unlink()
        thread = once(lambda: cluster.workers[1].pid in lingering(tmp_path), cluster.scheduler.kill)
        with pytest.raises(Busy, match="scheduler"):
            dataset.reduce(work, operator.add)
        thread.join()
    with running_cluster(workers=1, port=port):
        assert sum(block.n for block in blocks(dataset)) == ROWS


def test_a_scheduler_that_is_absent_or_has_no_workers_is_busy(tmp_path, columns, monkeypatch):
    monkeypatch.setattr(schedulers, "WORKERLESS_SECONDS", 0.3)
    write(tmp_path, columns)
    with pytest.raises(Busy, match="cannot be reached"):
        blocks(opened(tmp_path, f"tcp://127.0.0.1:{free_port()}"))
    with running_cluster(workers=0) as cluster, pytest.raises(Busy, match="no workers"):
        blocks(opened(tmp_path, cluster.address))


def test_without_dask_the_extra_is_named(tmp_path, columns, monkeypatch):
    write(tmp_path, columns)
    monkeypatch.setattr(datasets, "find_spec", lambda _: None)
    with pytest.raises(InvalidRequest, match=r"fitwell\[dask\]"):
        opened(tmp_path)
