"""Short ways to ask the library for linear fits, and data to give it."""

import numpy as np

import fitwell
from fitwell.data import make_data
from fitwell.limits import DEFAULT_LIMITS
from fitwell.operations.pipeline import fit_rows
from tests.specs import linear_spec


def array(values):
    return None if values is None else np.ascontiguousarray(values, float)


def data(x, y, sample_weight=None, sigma=None):
    return make_data(array(x), array(y), array(sample_weight), array(sigma))


def fit(kind, x, y, sample_weight=None, sigma=None, **options):
    """The options are those of `linear_spec`."""
    given = linear_spec(kind, **options).model_dump(exclude_unset=True)
    return fitwell.fit(
        kind, **_arrays(x=x, y=y, sample_weight=sample_weight, sigma=sigma), **given
    ).response


def solve(spec, rows, limits=DEFAULT_LIMITS):
    """For what no request can give: rows in partitions, or other limits."""
    return fit_rows(spec, rows, limits)


def sweep(over, x, y, values=None, sample_weight=None, **options):
    """`over` is the field that is swept, and a `validation` set is `Data`."""
    if (held := options.get("validation")) is not None:
        options["validation"] = _arrays(x=held.x, y=held.y, sample_weight=held.weights)
    options.pop(over, None)
    arrays = _arrays(x=x, y=y, values=values, sample_weight=sample_weight)
    return fitwell.sweep(
        {"tau": "ridge", "mu": "lasso"}.get(over, over), **arrays, **options
    ).response


def _arrays(**fields):
    return {name: array(values) for name, values in fields.items() if values is not None}


def predict(result, x):
    return fitwell.predict(result["model"], x=array(x)).predictions


def coefficients(result):
    return np.array([result["intercept"], *result["weights"]])


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


def along(result, member):
    return np.array([step[member] for step in result["steps"]], float)


def regression(rows, features, seed=0, noise=0.5):
    """Correlated features of unlike sizes and offsets, and weights for the rows."""
    random = np.random.default_rng(seed)
    plain = random.normal(size=(rows, features)) + 0.7 * random.normal(size=(rows, 1))
    y = 2 + plain[:, :4] @ [1.5, -2, 0.5, 1][:features] + random.normal(0, noise, rows)
    x = (plain + random.normal(size=features)) * random.uniform(0.3, 3, features)
    return x, y, random.uniform(0.2, 3, rows)


def wiggle(rows, seed=0, low=-1.0, high=1.0):
    random = np.random.default_rng(seed)
    share = np.sort(random.uniform(0, 1, rows))
    return low + (high - low) * share, np.sin(6 * share) + random.normal(0, 0.2, rows)
