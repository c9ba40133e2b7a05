"""Rows cut into partitions, which exercises the solvers as a data set does."""

import pickle
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import cloudpickle
import numpy as np


class Partitioned:
    """`Rows` over in-memory data. Work and summaries are pickled, as a cluster would."""

    def __init__(self, data, cuts):
        self.n, self.take = data.n, data.take
        self.feature_names, self.weighted_by = data.feature_names, data.weighted_by
        self.levels, self.dates = data.levels, data.dates
        self.absent_references = data.absent_references
        self.n_sent, self.passes = data.n, 0
        self._parts = [
            replace(data.take(np.arange(start, stop)), start=start)
            for start, stop in pairwise(sorted({0, *cuts, data.n}))
        ]

    def reduce(self, summarize, merge):
        self.passes += 1
        summarize, merge = _shipped(summarize), _shipped(merge)
        return reduce(merge, [_shipped(summarize(part)) for part in self._parts])


def _shipped(value):
    return pickle.loads(cloudpickle.dumps(value))
