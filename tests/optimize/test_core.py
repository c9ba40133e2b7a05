"""The optimiser by itself, on a model that is neither a formula nor a shape."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from fitwell.data import make_data
from fitwell.numerics.jit import kernel
from fitwell.optimize.loop import advance
from fitwell.optimize.problem import (
    MODEL_SIGNATURE,
    Objective,
    Options,
    Problem,
    model_of,
    objective_for,
    options_for,
)
from fitwell.optimize.solve import begun, drive, solve, solve_each, summarize
from tests.partitions import Partitioned


@kernel(*MODEL_SIGNATURE, allocates=False)
def saturation(program, values, x, start, count, derivatives, out):
    for i in range(count):
        share = x[start + i, 0] / (values[1] + x[start + i, 0])
        out[0, i], out[1, i] = values[0] * share, share
        out[2, i] = -values[0] * share / (values[1] + x[start + i, 0])
    return True


@kernel(*MODEL_SIGNATURE, allocates=False)
def tabulated(program, values, x, start, count, derivatives, out):
    """Each row of x holds its own prediction and derivatives."""
    for j in range(x.shape[1]):
        for i in range(count):
            out[j, i] = x[start + i, j]
    return True


def problem_of(model, objective=Objective(), options=Options()):  # noqa: B008
    unbounded = np.full(2, np.inf)
    return Problem(model_of(model, 3, 8), objective, options, np.arange(2), -unbounded, unbounded)


X = np.linspace(0.1, 5, 600)
Y = 3 * X / (0.8 + X) + np.random.default_rng(0).normal(0, 0.05, len(X))
START = np.array([2.0, 1.5])
TIGHT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}


@pytest.mark.parametrize("method", ["levenberg-marquardt", "gauss-newton", "gradient-descent"])
@pytest.mark.parametrize("loss", ["squared", "huber", "cauchy"])
def test_each_method_minimises_each_objective_wherever_the_rows_are(method, loss):
    objective = objective_for(loss, None if loss == "squared" else 0.05)
    problem = problem_of(saturation, objective, options_for(method, None, None, None, None, 0))
    options = {"loss": "linear" if loss == "squared" else loss, "f_scale": 0.05, **TIGHT}
    known = least_squares(lambda p: p[0] * X / (p[1] + X) - Y, START, "cs", **options)
    for rows in (make_data(X, Y), Partitioned(make_data(X, Y), [1, 300])):
        solution = solve(problem, rows, START)
        assert solution.converged
        assert_allclose(solution.values, known.x, rtol=1e-7)
        assert solution.cost == pytest.approx(2 * known.cost, rel=1e-12)


def test_series_in_one_call_get_the_solutions_that_they_get_alone():
    problem, edges = problem_of(saturation), np.array([0, 100, 350, 600])
    together = solve_each(problem, make_data(X, Y), np.tile(START, (3, 1)), edges).unpack()
    for solution, first, last in zip(together, edges, edges[1:], strict=False):
        alone = solve(problem, make_data(X[first:last], Y[first:last]), START)
        assert (solution.cost, solution.rows) == (alone.cost, last - first)
        assert (solution.errors == alone.errors).all()


def test_a_problem_is_pickled_without_its_address():
    problem = problem_of(saturation)
    assert str(problem.model.address).encode() not in pickle.dumps(problem, protocol=0)
    assert pickle.loads(pickle.dumps(problem)).model.address == problem.model.address


def test_python_may_evaluate_the_model():
    """Logistic growth as a differential equation, with its sensitivities, has a closed form."""

    def rates(_, state, rate, ceiling):
        y, by_rate, by_ceiling = state
        slope = rate * (1 - 2 * y / ceiling)
        growth = y * (1 - y / ceiling)
        return (
            rate * growth,
            slope * by_rate + growth,
            slope * by_ceiling + rate * (y / ceiling) ** 2,
        )

    def closed(values):
        return values[1] / (1 + (values[1] / 0.1 - 1) * np.exp(-values[0] * X))

    y, problem = closed([1.5, 3]) + Y - 3 * X / (0.8 + X), problem_of(tabulated)
    state = begun(problem, START, features=3)

    def proceed():
        options = {"t_eval": X, "args": state.trial.values, "rtol": 1e-11, "atol": 1e-13}
        table = solve_ivp(rates, (0, 5), [0.1, 0, 0], "DOP853", **options).y.T.copy()
        summarize(problem, state.trial, table, y, np.empty(0), state.summary)
        advance(problem, state)

    known = least_squares(lambda values: closed(values) - y, START, "cs", **TIGHT)
    assert_allclose(drive(problem, state, proceed).values, known.x, rtol=1e-7)
