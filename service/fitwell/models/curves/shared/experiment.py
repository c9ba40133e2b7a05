"""The series of a global fit, checked against each other and laid out for the optimiser."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace

import numpy as np

from fitwell.arrays import Array, Indices, or_empty
from fitwell.data import Data
from fitwell.errors import FitwellError, InvalidRequest
from fitwell.limits import Limits
from fitwell.models.curves.fit import check_rows, check_start
from fitwell.models.curves.labels import check_domain
from fitwell.models.curves.problem import FormulaProblem, listed, problem_for
from fitwell.models.curves.readings import weighted_rows
from fitwell.models.iterative import joined
from fitwell.models.kind import Series
from fitwell.optimize.groups.elimination import Groups
from fitwell.optimize.groups.run import GroupedProblem
from fitwell.specs.base import own_spec
from fitwell.specs.curves import NonlinearSpec


class Experiment:
    def __init__(
        self, spec: NonlinearSpec, series: Sequence[Series], shared: Sequence[str], limits: Limits
    ) -> None:
        _refuse_options(spec)
        self.spec, self.series, self.limits = spec, list(series), limits
        if spec.weighting is not None or spec.noise != "gaussian":
            for g, (data, own) in enumerate(series):
                with self.pointing_at(g):
                    self.series[g] = weighted_rows(spec, data), own
        self.rows = joined(_alike([data for data, _ in self.series]))
        self.sigma = 0.0
        """The robust estimate of the noise, if that set the `loss_scale` of the spec."""
        self.problem = problem = problem_for(spec, self.rows, limits)
        """That of one series alone."""
        check_rows(problem, spec, self.rows, limits)
        check_domain(spec, self.rows)
        self.shared = _shared_indices(problem, shared)
        self.local = tuple(index for index in problem.free if index not in self.shared)
        self.grouped = self._grouped()
        self.starts, held = self._starts()
        """For each series, NaN where it has none."""
        rows = problem.model_rows(self.rows)
        edges = np.cumsum([0, *(len(data.y) for data, _ in series)])
        self.groups = Groups(rows.x, rows.y, or_empty(rows.weights), edges, held)

    def with_sigma(self, sigma: float, cutoff_sigmas: float) -> "Experiment":
        other, scale = copy(self), cutoff_sigmas * sigma
        other.sigma, other.spec = sigma, self.spec.model_copy(update={"loss_scale": scale})
        other.problem = problem_for(other.spec, self.rows, self.limits)
        other.grouped = other._grouped()
        return other

    def _grouped(self) -> GroupedProblem:
        parts = self.shared, self.local, self.local + self.shared
        return GroupedProblem(*map(self.problem.core_for, parts))

    def _starts(self) -> tuple[Array, Indices]:
        problem, count = self.problem, len(self.series)
        starts = np.tile(np.array(problem.start(self.spec.initial), float), (count, 1))
        held = np.zeros(starts.shape, np.int64)
        for g, (_, own) in enumerate(self.series):
            if own:
                with self.pointing_at(g):
                    spec, its = self.alone(g)
                    starts[g] = its.start(spec.initial)
                held[g] = its.lower == its.upper
        for g in np.flatnonzero(np.isnan(starts).any(axis=1))[:1].tolist():
            check_start(problem, self.spec, starts[g].tolist())
        return starts, held

    def alone(
        self, g: int, fixed: Mapping[str, float] | None = None
    ) -> tuple[NonlinearSpec, FormulaProblem]:
        """The spec and problem of series g by itself, perhaps with further parameters fixed."""
        data, own = self.series[g]
        spec = own_spec(own_spec(self.spec, {"fixed": dict(fixed or {})}), own)
        if not fixed and not own.get("fixed"):
            return spec, self.problem
        return spec, problem_for(spec, data, self.limits)

    def shared_alone(self, values: Array) -> FormulaProblem:
        """The problem in which only the shared parameters are free."""
        spec = own_spec(self.spec, {"fixed": self.named(self.local, values)})
        return problem_for(spec, self.rows, self.limits)

    def named(self, indices: Sequence[int], values: Array) -> dict[str, float]:
        return {self.problem.names[index]: values.item(index) for index in indices}

    def some(self, members: Indices) -> Groups:
        """These series, in this order. One may come several times."""
        x, y, weights, edges, held = self.groups
        lengths = np.diff(edges)[members]
        new_edges = np.concatenate(([0], np.cumsum(lengths)))
        rows = np.arange(new_edges[-1]) + np.repeat(edges[members] - new_edges[:-1], lengths)
        chosen = weights[rows] if len(weights) else weights
        return Groups(x[rows], y[rows], chosen, new_edges, held[members])

    def with_shared(self, values: Array, shared: Array, members: Indices | slice) -> Array:
        """Values for these series with the shared ones replaced, and what each holds restored."""
        values = values.copy()
        values[:, self.shared] = shared[..., self.shared]
        return np.where(self.groups.held[members], self.starts[members], values)

    @contextmanager
    def pointing_at(self, g: int) -> Iterator[None]:
        """Let an error about the rows or the own options of series g point into that series."""
        try:
            yield
        except FitwellError as error:
            name = error.pointer.split("/")[2:3]
            own = self.series[g][1].get(error.field) or {}
            if error.field in ("x", "y", "sigma") or any(part in own for part in name):
                error.within(f"/series/{g}")
            raise


def _refuse_options(spec: NonlinearSpec) -> None:
    if spec.method != "levenberg-marquardt":
        raise InvalidRequest("A global fit has only the `method` `levenberg-marquardt`.", "/method")
    if "trace" in spec.include:
        raise InvalidRequest("A global fit has no `trace`. Leave it out of `include`.", "/include")


def _alike(datas: list[Data]) -> list[Data]:
    """The series, with weights of 1 where only others have weights. Their costs must add up."""
    if not datas:
        raise InvalidRequest("`series` is empty.", "/series")
    first, weighted = datas[0], any(data.weighted_by for data in datas)
    for g, data in enumerate(datas):
        if data.feature_names != first.feature_names:
            fault = "x", "the same features"
        elif (data.weighted_by == "sigma") != (first.weighted_by == "sigma"):
            fault = "sigma", "`sigma`, or none may"
        elif (data.sigma_x is None) != (first.sigma_x is None):
            fault = "sigma_x", "`sigma_x`, or none may"
        else:
            continue
        raise InvalidRequest(
            f"In a global fit all series must have {fault[1]}.", f"/series/{g}/{fault[0]}"
        )
    return [
        replace(
            data,
            weights=np.ones(data.n) if data.weights is None else data.weights,
            weighted_by="sample_weight",
        )
        if weighted and not data.weighted_by
        else data
        for data in datas
    ]


def _shared_indices(problem: FormulaProblem, shared: Sequence[str]) -> tuple[int, ...]:
    if not shared:
        raise InvalidRequest(
            "`shared` must name a parameter. To fit each series alone, use a batch.", "/shared"
        )
    for position, name in enumerate(shared):
        if name not in problem.names:
            raise InvalidRequest(
                f"`shared` names `{name[:100]}`, but the formula's parameters are "
                f"{listed(problem.names)}.",
                f"/shared/{position}",
            )
        if name not in problem.free_names:
            raise InvalidRequest(
                f"`{name}` is fixed, so it is the same in all series already. Leave it out of "
                "`shared`.",
                f"/shared/{position}",
            )
    return tuple(index for index in problem.free if problem.names[index] in shared)
