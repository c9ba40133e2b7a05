import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fitwell.data import make_points
from fitwell.errors import DegenerateData, FitwellError, InvalidRequest
from fitwell.operations.pipeline import fit_rows as fit_circle
from fitwell.specs.shapes import CircleSpec
from tests import reference
from tests.models.shapes.circles import (
    CIRCLE,
    arc,
    best_on_a_grid,
    circle_of,
    distances,
    exact_optimum,
    fit,
    optimum,
)
from tests.partitions import Partitioned


@pytest.mark.parametrize("problem", reference.cases("nist-circle"))
def test_certified_circles_match(problem):
    certified = [*problem["certified"]["center"], problem["certified"]["radius"]]
    assert reference.digits(circle_of(fit(problem["points"])), certified) >= 12.5


def test_the_published_six_points_match():
    (table,) = [table for table in reference.load("tables") if table.get("kind") == "circle"]
    assert_allclose(circle_of(fit(table["points"])), circle_of(table["recomputed"]), rtol=1e-13)


@pytest.mark.parametrize(
    ("circle", "degrees", "noise", "n"),
    [
        (CIRCLE, 2, 1e-5, 20),
        (CIRCLE, 0.01, 1e-10, 20),
        (CIRCLE, 100, 0.02, 3),
        (CIRCLE, 300, 0.02, 4),
        (np.array([448_213.4, 5_411_937.7, 0.1]), 360, 1e-3, 20),
        (np.array([448_213.4, 5_411_937.7, 0.1]), 20, 1e-5, 20),
        (CIRCLE * 1e-100, 90, 1e-102, 20),
        (CIRCLE * 1e100, 90, 1e98, 20),
    ],
)
def test_short_arcs_few_points_and_far_coordinates_keep_their_digits(circle, degrees, noise, n):
    points = arc(n, degrees, noise, circle)
    assert_allclose(circle_of(fit(points)), exact_optimum(points, circle), rtol=1e-10)


@pytest.mark.parametrize("radius", [None, 5.0])
@pytest.mark.parametrize("seed", range(25))
def test_no_centre_on_a_wide_grid_beats_the_fit_of_a_noisy_short_arc(seed, radius):
    points = arc(n=5 + seed % 6, degrees=10, noise=0.25, seed=seed)
    assert fit(points, radius=radius)["mse"] <= best_on_a_grid(points, radius)


def test_a_point_at_the_centre_does_not_trap_the_fit():
    points = np.array([[1.0, 0], [0, 1], [-1, 0], [0, -1], [0, 0]])
    assert fit(points)["mse"] == pytest.approx(2 * optimum(points, [0.2, 0.2, 1]).cost / 5)


@pytest.mark.parametrize("field", ["sample_weight", "sigma"])
@pytest.mark.parametrize("radius", [None, 5.1])
def test_errors_and_conditioning_follow_from_the_jacobian(field, radius):
    points, sigma = arc(), np.linspace(0.01, 0.1, 40)
    weights = {field: sigma if field == "sigma" else sigma**-2}
    result = fit(points, radius=radius, include=["covariance"], **weights)
    size = 2 if radius else 3
    peer = optimum(points, CIRCLE[:size], 1 / sigma, radius or ())
    covariance = np.linalg.inv(peer.jac.T @ peer.jac)
    covariance *= 1 if field == "sigma" else 2 * peer.cost / (40 - size)
    errors = [*result["std_errors"]["center"], result["std_errors"]["radius"]]
    assert_allclose(circle_of(result), np.append(peer.x, radius or ()), rtol=1e-8)
    assert_allclose(result["covariance"]["matrix"][:size, :size], covariance, rtol=1e-6)
    assert errors == pytest.approx([*np.sqrt(np.diag(covariance)), None][:3])
    assert result["mse"] == pytest.approx(2 * peer.cost / np.sum(sigma**-2))
    assert result["condition_numbers"]["design"] == pytest.approx(np.linalg.cond(peer.jac))


@pytest.mark.parametrize("degrees", [1, 100, 270, 360])
@pytest.mark.parametrize("n", [5, 300, 70_000])
def test_residuals_their_range_and_the_arc_are_those_of_the_circle_returned(degrees, n):
    points = arc(n, degrees, noise=1e-6, seed=n + degrees)
    result = fit(points, include=["residuals"])
    expected = distances(points, circle_of(result))
    angles = np.sort(np.degrees(np.angle((points - result["center"]) @ [1, 1j])))
    gap = np.diff(angles, append=angles[0] + 360).max()
    assert_allclose(result["residuals"], expected, atol=1e-13)
    assert result["peak_to_valley"] == pytest.approx(np.ptp(expected))
    assert result["arc_degrees"] == pytest.approx(360 - gap, abs=0.06 if gap < 0.06 else 1e-9)


def test_a_trace_ends_at_the_circle():
    points = arc(degrees=40, noise=0.1)
    result = fit(points, include=["trace"])
    circles = [np.array([*step["parameters"].values()]) for step in result["trace"]]
    errors = [np.mean(distances(points, circle) ** 2) for circle in circles]
    assert len(circles) == result["iterations"] + 1 > 1
    assert_allclose(circles[-1], circle_of(result), rtol=1e-14)
    assert_allclose([step["mse"] for step in result["trace"]], errors, rtol=1e-9)


@pytest.mark.parametrize("scale", [0.05, None])
@pytest.mark.parametrize(
    ("loss", "degrees", "strays", "spread"),
    [("huber", 360, 10, 3), ("huber", 180, 20, 3), ("cauchy", 60, 30, 3), ("cauchy", 360, 40, 300)],
)
def test_a_robust_loss_finds_the_circle_among_outliers(loss, degrees, strays, spread, scale):
    points = arc(100, degrees)
    points[:strays] += np.random.default_rng(1).normal(0, spread, (strays, 2))
    result = fit(points, loss=loss, loss_scale=scale)
    assert_allclose(circle_of(result), CIRCLE, atol=0.2)
    peer = optimum(points, loss=loss, f_scale=scale or result["loss_scale"])
    assert_allclose(circle_of(result), peer.x, rtol=1e-6)


@pytest.mark.parametrize(
    "points",
    [
        [[1, 2]],
        [[1, 2], [3, 4], [1, 2], [3, 4]],
        [[5, 5]] * 4,
        [[0, 1], [1, 1], [7, 1]],
        [[0.1 * k, 0.3 * k + 0.7] for k in range(9)],
        [[448_000 + 0.1 * k, 5_411_000 - 0.7 * k] for k in range(9)],
        [[k, 0.01 * k**3] for k in range(-3, 4)],
        arc(circle=CIRCLE * 1e200),
    ],
)
def test_points_that_determine_no_circle_are_refused(points):
    with pytest.raises(DegenerateData) as caught:
        fit(points)
    assert caught.value.pointer == "/points"


def test_a_radius_in_other_units_is_refused():
    with pytest.raises(InvalidRequest, match="radius"):
        fit(arc(), radius=1e200)


@pytest.mark.parametrize("options", [{}, {"radius": 5.01}, {"loss": "huber"}], ids=str)
@pytest.mark.parametrize(("degrees", "noise"), [(360, 0.02), (2, 1e-5)])
def test_partitions_give_the_answer_of_memory(options, degrees, noise):
    n = 80_000
    data = make_points(arc(n, degrees, noise), np.linspace(1, 2, n))
    rows = Partitioned(data, [1, 2, 30_000, n - 1])
    parted, whole = (fit_circle(CircleSpec(**options), source) for source in (rows, data))
    for member in ("center", "radius", "mse", "peak_to_valley", "arc_degrees"):
        assert parted[member] == pytest.approx(whole[member], rel=1e-9), member
    assert parted["std_errors"]["center"] == pytest.approx(whole["std_errors"]["center"], rel=1e-9)
    assert "loss" in options or rows.passes <= 6


def test_points_that_a_sample_misses_still_decide_the_circle():
    points = np.tile([[0.0, 0.0], [2.0, 0.0]], (100_000, 1))
    points[777] = 1, 1
    result = fit_circle(CircleSpec(), Partitioned(make_points(points), [500, 100_000]))
    assert_allclose(circle_of(result), [1, 0, 1], atol=1e-12)


EXTREMES = st.sampled_from([0.0, 1.0, -2.5, 7.0, 5e-324, 1e-300, 1e-20, 1e20, 1e160, -1.7e308])


@given(
    st.lists(st.tuples(EXTREMES, EXTREMES), min_size=3, max_size=6),
    st.sampled_from([{}, {"loss": "huber"}, {"radius": 2.0}]),
)
def test_any_finite_points_get_a_finite_circle_or_a_refusal(points, options):
    try:
        result = fit(points, **options)
    except FitwellError as error:
        assert error.pointer in ("/points", "/radius")
    else:
        assert np.isfinite([*circle_of(result), result["mse"], result["arc_degrees"]]).all()
