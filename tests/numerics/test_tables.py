"""Kernels read and write tables of records just as NumPy does, whatever the arrays' shapes."""

import pickle
import sys
from typing import Annotated

import numpy as np
import pytest

from fitwell.arrays import Array, Indices
from fitwell.numerics.jit import FLOAT, kernel
from fitwell.numerics.tables import Format, RecordType, TableType, take


class Kept:
    negative: bool
    total: float


class Entry(Kept):
    values: Annotated[Array, 2, "width"]
    places: Annotated[Indices, "width"]
    count: int


@kernel(RecordType(Entry), FLOAT)
def tally(entry, scale):
    for row in range(2):
        for at, place in enumerate(entry.places):
            entry.total += scale * entry.values[row, place] * at
    entry.negative, entry.count = entry.total < 0.0, entry.values.size


@kernel(TableType(Entry), allocates=False)
def tally_each(entries):
    for s in range(len(entries)):
        tally(entries[s], 2.0)
    return len(entries)


def filled(count, width):
    own, random = Format.of(Entry, width=width), np.random.default_rng(width)
    records = own.records(table := own.zeros(count))
    records["values"] = random.normal(size=(count, 2, width))
    records["places"] = np.arange(width)[::-1]
    return table, records, records["values"][:, :, ::-1].sum(axis=1) @ np.arange(width)


@pytest.mark.parametrize("width", [0, 1, 7])
def test_one_kernel_serves_every_shape(width):
    table, records, truth = filled(5, width)
    assert tally_each(table) == 5
    np.testing.assert_allclose(records["total"], 2 * truth)
    assert records["negative"].tolist() == (truth < 0).tolist()
    assert records["count"].tolist() == [2 * width] * 5
    assert Format.of(Kept).copy_from(table).tolist() == records[["negative", "total"]].tolist()


def test_a_table_of_one_is_a_record_and_survives_pickling():
    table, _, truth = filled(5, 3)
    one = pickle.loads(pickle.dumps(take(table, np.array([4]))))
    tally(one, 1.0)
    assert Format.of(Entry, width=3).records(one)["total"] == pytest.approx(truth[4:])


def test_a_call_keeps_no_reference_to_its_table():
    table = filled(1, 3)[0]
    before = [sys.getrefcount(part) for part in table]
    tally(table, 1.0)
    tally_each(table)
    assert [sys.getrefcount(part) for part in table] == before
