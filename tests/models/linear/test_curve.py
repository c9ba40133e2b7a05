"""The `curve` of a linear model, whose format is frozen."""

import numpy as np
import pytest

from fitwell.data import default_names
from fitwell.errors import InvalidModel, TooLarge
from fitwell.inference.document import Fields
from fitwell.limits import DEFAULT_LIMITS
from fitwell.models.linear.curve import read_curve

# Its terms are x1, x2, x1^2, x1*x2 and x2^2.
DOCUMENT = {
    "degree": 2,
    "nodes": [1, 2, 3, 2, 0],
    "scales": [1, 0.5, 2, 0.5, 1],
    "coefficients": [7, 1, 2, 3, 4, 5],
    "spread": [[1, 0, 0, 0, 0, 0], [0, 2, 1, 0, 0, 0]],
    "deviation": 3,
    "null": None,
}


def test_a_stored_curve_keeps_its_meaning():
    curve = read_curve(Fields(DOCUMENT), ("x1", "x2"), {}, DEFAULT_LIMITS)
    x = np.random.default_rng(0).normal(size=(200_000, 2))
    a, b = x[:, 0] - 1, (x[:, 1] - 2) / 2
    values = 7 + a + 2 * b + 3 * a * (x[:, 0] - 3) * 2 + 4 * a * b + 5 * b * x[:, 1]
    np.testing.assert_allclose(curve.values(x), values, atol=1e-12)
    np.testing.assert_allclose(curve.std_errors(x) ** 2, 9 + 9 * (2 * a + b) ** 2)


@pytest.mark.parametrize(
    "change",
    [
        {"degree": -1},
        {"degree": 1.5},
        {"nodes": [1, 2]},
        {"scales": [1, 1, 1, 1, None]},
        {"coefficients": [1, 2, 3, 4, 5]},
        {"spread": [[1, 2]]},
        {"spread": [[0] * 6] * 7},
        {"deviation": [1]},
        {"null": "0"},
        {"terms": ["x1", "x3"]},
        {"terms": []},
    ],
    ids=str,
)
def test_a_tampered_curve_is_refused(change):
    with pytest.raises(InvalidModel) as refusal:
        read_curve(Fields(DOCUMENT | change), ("x1", "x2"), {}, DEFAULT_LIMITS)
    assert refusal.value.pointer == f"/model/{next(iter(change))}"


def test_a_curve_of_too_many_terms_is_refused_before_they_are_listed():
    with pytest.raises(TooLarge):
        read_curve(Fields(DOCUMENT | {"degree": 100}), default_names(100), {}, DEFAULT_LIMITS)
