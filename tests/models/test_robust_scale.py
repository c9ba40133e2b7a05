"""A robust fit's σ and errors: on tied or rounded readings, at a tiny scale, on every route."""

import numpy as np
import pytest

import fitwell

losses = pytest.mark.parametrize("loss", ["huber", "cauchy", "bisquare"])
X, STEPS = np.linspace(0, 1, 80), np.arange(40.0)
LINE = {"kind": "nonlinear", "formula": "a + b*x", "intervals": "linear"}


def thermometer(seed, level=20.0):
    return np.round(level + 0.8 * X + np.random.default_rng(seed).normal(0, 0.25, len(X)))


@losses
@pytest.mark.parametrize(
    ("level", "step", "zero"), [(20, 1, 0), (20.2, 0.0625, 0), (0, 4.88, 0), (68, 1 / 1.8, -17.8)]
)
def test_rounded_readings_keep_their_slope_and_an_error_as_large_as_its_scatter(
    loss, level, step, zero
):
    series = [{"y": zero + step * thermometer(seed, level)} for seed in range(60)]
    plain, robust = (
        fitwell.batch(spec=LINE | own, x=X, series=series).to_table()
        for own in ({}, {"loss": loss})
    )
    assert np.mean(robust["b"]) == pytest.approx(np.mean(plain["b"]), rel=0.12)
    assert 0.7 < np.median(robust["b_std_error"]) / np.std(robust["b"]) < 1.5
    assert min(robust["b_std_error"]) > 0.5 * min(plain["b_std_error"])


@losses
def test_among_rounded_readings_only_the_wrong_ones_are_outliers(loss):
    y = thermometer(0)
    y[[5, 30, 31, 70]] = 85, 85, -40, 26
    assert fitwell.fit("ols", x=X, y=y, loss=loss).outliers == [5, 30, 31, 70]


@losses
def test_a_steep_line_through_whole_numbers_has_no_outliers_and_an_error(loss):
    y = np.round(3 * STEPS + np.random.default_rng(0).normal(0, 0.35, 40))
    plain, robust = (fitwell.fit("ols", x=STEPS, y=y, loss=own) for own in ("squared", loss))
    assert robust.outliers == []
    assert robust.std_errors[0] == pytest.approx(plain.std_errors[0], rel=0.4)


@losses
@pytest.mark.parametrize("search", ["auto", "never"])
def test_the_rows_of_a_peak_on_a_baseline_of_zeros_are_no_outliers(loss, search):
    y = np.random.default_rng(0).poisson(100 * np.exp(-((STEPS - 20) ** 2) / 8))
    start = {"height": 90, "center": 19.5, "sigma": 2.2, "baseline": 0}
    options = {"x": STEPS, "y": y, "preset": "gaussian", "initial": start, "search": search}
    plain, robust = (fitwell.fit("nonlinear", loss=own, **options) for own in ("squared", loss))
    assert robust.outliers == []
    assert robust.parameters["height"] == pytest.approx(plain.parameters["height"], rel=0.03)
    assert robust.std_errors["height"] == pytest.approx(plain.std_errors["height"], rel=0.4)


@losses
@pytest.mark.parametrize(
    ("intercept", "slope", "errors"),
    [(1, 2, [50, -70, 33]), (5, 0, [95, 95, 30]), (0, 2.37, [1, 1, 9]), (0, 0, [100, 3, 7])],
)
def test_an_exact_fit_with_a_few_gross_outliers_stays_exact(loss, intercept, slope, errors):
    y = intercept + slope * STEPS
    y[[3, 17, 30]] += errors
    fit = fitwell.fit("ols", x=STEPS, y=y, loss=loss)
    assert [fit.intercept, *fit.weights] == pytest.approx([intercept, slope], abs=1e-9)
    assert fit.outliers == [3, 17, 30]


@losses
def test_round_standards_are_not_taken_for_rounded_readings(loss):
    y = np.repeat([0.0, 10, 20], 6)
    x = y + np.random.default_rng(0).normal(0, 0.05, len(y))
    x[8] += 2
    assert fitwell.fit("ols", x=x, y=y, loss=loss).outliers == [8]


@pytest.mark.parametrize("scale", [1e-6, 1e-2, 0.2])
@pytest.mark.parametrize("intervals", ["linear", "profile"])
def test_huber_at_a_tiny_scale_has_the_errors_of_a_median(scale, intervals):
    noise = np.random.default_rng(0).normal(0, 1, (300, len(X)))
    spec = LINE | {"loss": "huber", "loss_scale": scale, "intervals": intervals}
    table = fitwell.batch(spec=spec, x=X, series=[{"y": 2 * X + one} for one in noise]).to_table()
    of_median = np.sqrt(np.pi / 2 / np.sum((X - X.mean()) ** 2))
    assert np.median(table["b_std_error"]) == pytest.approx(of_median, rel=0.12)
    assert 0.91 <= np.mean(np.less(table["b_lower"], 2) & np.greater(table["b_upper"], 2)) <= 0.98


@pytest.mark.parametrize(("kind", "options"), [("ols", {}), ("nonlinear", {"formula": "a + b*x"})])
def test_a_scale_that_discounts_nearly_every_row_is_warned_of(kind, options):
    y = 2 * X + np.random.default_rng(0).normal(0, 1, len(X))
    for scale, codes in (0.05, ["poor_fit"]), (2.0, []):
        fit = fitwell.fit(kind, **options, x=X, y=y, loss="cauchy", loss_scale=scale)
        assert [warning.code for warning in fit.warnings] == codes


@losses
@pytest.mark.parametrize("rounded", [False, True])
def test_one_rule_finds_the_scale_of_every_kind_of_fit(loss, rounded):
    """So flat a line is as far from a point vertically as it is at right angles."""
    y = thermometer(1) if rounded else 0.8 * X + np.random.default_rng(1).normal(0, 0.25, len(X))
    y[::9] += 12
    x = 1e5 * X
    linear = fitwell.fit("ols", x=x, y=y, loss=loss)
    formula = fitwell.fit("nonlinear", x=x, y=y, formula="a + b*x", loss=loss)
    shape = fitwell.fit("line", points=np.c_[x, y], loss=loss)
    joint = fitwell.fit(
        "global", spec=LINE | {"loss": loss}, shared=["b"], series=[{"x": x, "y": y}]
    )
    scales = [formula.loss_scale, shape.loss_scale, joint.loss_scale]
    assert scales == pytest.approx([linear.loss_scale] * 3, 1e-4)
    assert formula.outliers == shape.outliers == linear.outliers
