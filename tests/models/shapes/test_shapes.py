"""Every shape, against problems whose answers are known exactly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog, minimize_scalar
from scipy.spatial.transform import Rotation

import fitwell
from fitwell.data import make_points
from fitwell.errors import DegenerateData, InvalidRequest
from fitwell.operations.kinds import KINDS
from fitwell.operations.pipeline import fit_rows
from tests.models.shapes.circles import arc
from tests.models.shapes.known import SHAPES, known
from tests.partitions import Partitioned

each_shape = pytest.mark.parametrize("name", SHAPES)


def fit(problem, **options):
    return fitwell.fit(problem.kind, points=problem.points, **options)


@each_shape
@pytest.mark.parametrize("share", [1, 1 / 3])
@pytest.mark.parametrize(("size", "offset"), [(1, 0), (1e-6, 0), (300, 5e6)])
def test_whole_and_partial_shapes_have_nine_digits_anywhere(name, share, size, offset):
    for seed in range(8):
        problem = known(name, share=share, noise=3e-4, size=size, offset=offset, seed=seed)
        assert problem.error(fit(problem)) < 1e-9, seed


@each_shape
def test_points_without_noise_are_fitted_exactly(name):
    for seed in range(8):
        problem = known(name, n=12, noise=0, seed=seed)
        assert problem.error(result := fit(problem)) < 1e-11
        assert result.warnings == []


@each_shape
def test_standard_errors_agree_with_simulation(name):
    scores = []
    for seed in range(150):
        problem = known(name, n=40, share=0.6, seed=seed, exact=False)
        result = fit(problem)
        deviations = problem.deviations(result)
        scores.append(np.hstack([deviations[m] / result.std_errors[m] for m in problem.truth]))
    assert_allclose(np.sqrt(np.mean(np.square(scores), axis=0)), 1, atol=0.25)


@each_shape
@pytest.mark.parametrize("loss", ["bisquare", "cauchy"])
def test_a_shape_is_found_among_45_percent_of_strays_and_they_are_named(name, loss):
    found = 0
    for seed in range(10):
        problem = known(name, 110, 0.6, noise=0.002, seed=seed, exact=False, strays=90)
        clean = fitwell.fit(problem.kind, points=problem.points[:110])
        result = fit(problem, loss=loss, include=["residuals"])
        named, close = (
            np.array(result.outliers),
            np.mean(result.residuals[:110] ** 2) < 2 * clean.mse,
        )
        # Under Cauchy's loss every stray keeps a little pull, which shows on an open ellipse.
        for member in problem.truth.keys() - {"point"} if loss == "bisquare" else ():
            shift = abs(np.subtract(result[member], clean[member]))
            close &= np.all(shift < 5 * np.asarray(clean.std_errors[member]))
        found += close and sum(named >= 110) > 80 and sum(named < 110) < 5
    assert found >= 9


def test_strays_count_neither_in_the_arc_nor_in_the_range():
    good = arc(60, 60, noise=0.005)
    strays = np.random.default_rng(0).uniform(-2, 2, (20, 2)) + np.array([3, -2])
    clean = fitwell.fit("circle", points=good)
    result = fitwell.fit("circle", points=np.vstack([strays, good]), loss="bisquare")
    assert result.outliers == list(range(20))
    assert result.arc_degrees == pytest.approx(clean.arc_degrees, rel=0.01)
    assert result.peak_to_valley == pytest.approx(clean.peak_to_valley, rel=0.05)


@each_shape
def test_a_weight_of_2_is_a_repeated_point_and_one_of_0_still_has_a_residual(name):
    points, kind = (problem := known(name, exact=False)).points, problem.kind
    weights = np.arange(60) % 3
    weighted = fit(problem, sample_weight=weights, include=["residuals"])
    repeated = fitwell.fit(kind, points=points.repeat(weights, axis=0), include=["residuals"])
    for member in (*problem.truth, "mse", "rss", "peak_to_valley"):
        assert_allclose(weighted[member], repeated[member], rtol=1e-8, atol=1e-11)
    assert_allclose(weighted.residuals.repeat(weights), repeated.residuals, atol=1e-11)
    assert abs(weighted.residuals[::3]).max() < 0.01


def test_residuals_are_signed_distances():
    for seed in range(6):
        line, plane, sphere, cylinder = (
            (problem := known(name, seed=seed), fit(problem, include=["residuals"]))
            for name in ("line", "plane", "sphere", "cylinder")
        )
        for (problem, result), expected in (
            (line, lambda way, fit: way @ [-fit.direction[1], fit.direction[0]]),
            (plane, lambda way, fit: way @ fit.normal),
            (sphere, lambda way, fit: np.linalg.norm(way, axis=1) - fit.radius),
            (cylinder, lambda way, fit: np.linalg.norm(np.cross(way, fit.direction), axis=1) - 1),
        ):
            way = problem.points - result.response.get("point", result.response.get("center"))
            assert_allclose(result.residuals, expected(way, result), atol=1e-12)


def test_distances_from_an_ellipse_are_the_least_even_deep_inside_and_far_outside():
    turn = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    probes = np.array([[0, 0], [0.5, 0], [0, 0.3], [2.9, 0], [1, 1e-9], [40, -70], [-1, 0.5]])
    points = np.vstack([np.c_[3 * np.cos(turn), np.sin(turn)], probes])
    weights = [1] * 12 + [0] * len(probes)
    result = fitwell.fit("ellipse", points=points, sample_weight=weights, include=["residuals"])
    for (x, y), residual in zip(abs(probes), result.residuals[12:], strict=True):
        nearest = minimize_scalar(
            lambda t, x=x, y=y: np.hypot(3 * np.cos(t) - x, np.sin(t) - y),
            bounds=(-0.1, 1.7),
            options={"xatol": 1e-12},
        )
        assert residual == pytest.approx(np.sign(x * x / 9 + y * y - 1) * nearest.fun, rel=1e-6)


@pytest.mark.parametrize("name", ["circle in space", "sphere", "cylinder"])
def test_a_radius_is_held(name):
    problem = known(name, share=0.3, size=7)
    result = fit(problem, radius=7)
    assert problem.error(result) < 1e-9
    assert (result.radius, result.std_errors.radius) == (7, None)
    assert result.dof == fit(problem).dof + 1


@each_shape
def test_partitions_give_the_answer_of_memory(name):
    problem = known(name, n=60_000, exact=False, strays=500)
    data, spec = make_points(problem.points), KINDS[problem.kind].spec(loss="bisquare")
    parted, whole = (fit_rows(spec, rows) for rows in (Partitioned(data, [1, 59_999]), data))
    assert problem.error(whole) < 1e-3
    assert parted["outliers"] == whole["outliers"]
    for member in (*problem.truth, "mse", "peak_to_valley"):
        assert_allclose(parted[member], whole[member], rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize(
    "options", [{}, {"loss": "bisquare"}, {"include": ["covariance"]}], ids=str
)
@pytest.mark.parametrize("name", ["line in space", "circle", "ellipse", "cylinder"])
def test_a_batch_gives_each_series_its_own_fit_bit_for_bit(name, options):
    sizes = (20, 1e-3), (7, 1e-3), (40, 0.05), (300, 1e-3), (2500, 1e-3), (51_000, 1e-3), (21, 1e-3)
    problems = [known(name, n, noise=noise, exact=False) for n, noise in sizes]
    series = [{"points": problem.points} for problem in problems]
    series.insert(2, {"points": problems[0].points[:1]})
    results = fitwell.batch(spec={"kind": problems[0].kind, **options}, series=series).to_dict()
    assert results["results"].pop(2)["error"]["code"] == "degenerate_data"
    alone = [fit(problem, **options).to_dict() for problem in problems]
    assert [one["fit"] for one in results["results"]] == alone


def bore(seed, around=4, rings=(0, 15), repeats=1):
    """Probed points of a bore of radius 10 in a random pose, and its axis."""
    random, turn = np.random.default_rng(seed), Rotation.random(rng=seed)
    angles = 2 * np.pi * np.arange(around) / around
    points = [[10 * np.cos(a), 10 * np.sin(a), z] for z in rings for a in angles] * repeats
    return turn.apply(points + random.normal(0, 0.002, (len(points), 3))), turn.apply([0, 0, 1])


@pytest.mark.parametrize(
    ("layout", "loss"),
    [({}, "squared"), ({"repeats": 3}, "squared"), ({"around": 3}, "squared"), ({}, "huber")],
    ids=str,
)
def test_a_bore_that_lies_on_several_cylinders_says_so_and_lists_the_true_one(layout, loss):
    for seed in range(10):
        result = fitwell.fit("cylinder", points=bore(seed, **layout)[0], loss=loss).to_dict()
        assert "not_unique" in [warning["code"] for warning in result["warnings"]]
        radii = [one["radius"] for one in (result, *result["alternatives"])]
        assert min(abs(np.subtract(radii, 10))) < 0.01


@pytest.mark.parametrize("options", [{}, {"loss": "bisquare"}, {"radius": 10}], ids=str)
def test_a_rough_nominal_direction_picks_the_bore_that_was_meant(options):
    for seed in range(10):
        points, axis = bore(seed)
        nominal = -7 * axis + np.random.default_rng(seed).normal(0, 0.7, 3)
        result = fitwell.fit("cylinder", points=points, direction=nominal, **options)
        assert abs(axis @ result.direction) == pytest.approx(1, abs=1e-6)
        assert (result.radius, result.warnings) == (pytest.approx(10, abs=0.01), [])


@pytest.mark.parametrize("layout", [{"around": 7}, {"rings": (0, 6, 15)}], ids=str)
def test_a_bore_that_is_probed_well_enough_is_unique(layout):
    for seed in range(10):
        result = fitwell.fit("cylinder", points=bore(seed, **layout)[0])
        assert (result.radius, result.warnings) == (pytest.approx(10, abs=0.01), [])


@pytest.mark.parametrize("direction", [[0, 0, 0], [0, 1], [0, 1, float("nan")]], ids=str)
def test_a_direction_that_is_none_is_refused(direction):
    with pytest.raises(InvalidRequest, match="direction"):
        fitwell.fit("cylinder", points=bore(0)[0], direction=direction)


def test_a_held_radius_may_bend_either_way_along_a_flat_arc():
    points = np.c_[np.linspace(-1, 1, 20), np.random.default_rng(0).normal(0, 0.01, 20)]
    result = fitwell.fit("circle", points=points, radius=1000)
    (other,) = result.alternatives
    assert sorted([result.center[1], other.center[1]]) == pytest.approx([-1000, 1000], abs=1)


@pytest.mark.parametrize("name", ["line", "plane", "circle", "sphere"])
def test_a_robust_shape_that_follows_no_majority_says_so(name):
    def codes(strays, **options):
        problem = known(name, 100, noise=0.005, exact=False, strays=strays)
        return [warning.code for warning in fit(problem, loss="bisquare", **options).warnings]

    assert codes(80) == codes(80, loss_scale=0.02) == []
    assert "poor_fit" in codes(400)
    assert "poor_fit" in codes(0, loss_scale=5e-4)


@pytest.mark.parametrize("loss", ["huber", "cauchy", "bisquare"])
def test_a_plane_keeps_its_tilt_when_depths_are_rounded(loss):
    random = np.random.default_rng(0)
    across = random.uniform(0, 50, (400, 2))
    points = np.c_[across, np.round(800 + 0.012 * across[:, 0] + random.normal(0, 0.25, 400))]
    plain = fitwell.fit("plane", points=points)
    points[:10, 2] += 40
    robust = fitwell.fit("plane", points=points, loss=loss)
    assert robust.outliers == list(range(10))
    assert robust.normal[0] == pytest.approx(plain.normal[0], rel=0.2)
    assert robust.std_errors.normal[0] == pytest.approx(plain.std_errors.normal[0], rel=0.3)


def test_a_series_may_have_its_own_radius():
    series = [{"points": arc(), "radius": 4.9}, {"points": arc()}, {"points": [[0, 0]]}]
    results = fitwell.batch(spec={"kind": "circle", "radius": 5.1}, series=series).results
    assert [one.fit.radius for one in results[:2]] == [4.9, 5.1]
    assert results[2].error.errors[0].pointer == "/series/2/points"


T = np.linspace(-1, 1, 15)
GRID = np.array([[x, y, 0.3 * x - 0.7 * y + 2] for x in T for y in T])


@pytest.mark.parametrize(
    ("kind", "points", "words"),
    [
        ("line", [[1, 2]] * 3, "all the same"),
        ("plane", np.outer(T, [1, 2, 3]) + 1e6, "one straight line"),
        ("circle", np.outer(T, [1, 2, 3]), "one straight line"),
        ("sphere", GRID, "one plane"),
        ("cylinder", GRID, "one plane"),
        ("cylinder", np.eye(4, 3), "too few"),
        ("ellipse", [[0, 1], [1, 0], [0, -1], [-1, 0]], "too few"),
        ("ellipse", np.c_[T, T**2], "parabola"),
        ("ellipse", np.c_[T + T**2 + 1e3, T - T**2], "parabola"),
        ("ellipse", np.c_[np.sinh(2 * T), np.cosh(2 * T)], "hyperbola"),
    ],
)
def test_points_that_determine_no_such_shape_are_refused_by_name(kind, points, words):
    with pytest.raises(DegenerateData, match=words) as caught:
        fitwell.fit(kind, points=points)
    assert kind in str(caught.value)


@pytest.mark.parametrize(
    ("kind", "points", "words"),
    [
        ("ellipse", arc(50, 360, noise=0), "circle"),
        ("ellipse", arc(50, 360, noise=0.05), "circle"),
        ("circle", arc(20, 3, noise=0.01), "radius"),
        ("sphere", GRID + np.random.default_rng(0).normal(0, 0.01, GRID.shape), "radius"),
        ("line", arc(50, 360), "direction"),
        ("plane", known("sphere").points, "normal"),
    ],
)
def test_what_the_points_leave_open_is_warned_of(kind, points, words):
    (warning,) = fitwell.fit(kind, points=points).warnings
    assert warning.code == "not_identifiable"
    assert words in warning.message


@pytest.mark.parametrize(("lobes", "n"), [(3, 360), (5, 40), (7, 5000)])
def test_roundness_agrees_with_a_linear_programme(lobes, n):
    random = np.random.default_rng(lobes)
    turn = random.uniform(0, 2 * np.pi, n)
    form = 2e-4 * (np.cos(lobes * turn) + np.cos(2 * turn + 1) ** 3 + random.normal(0, 0.1, n))
    outward, ones = np.c_[np.cos(turn), np.sin(turn)], np.ones((n, 1))
    result = fitwell.fit(
        "circle", points=(25 + form[:, None]) * outward + 100, include=["roundness"]
    )

    # On so round a part, moving the centre changes each radius linearly, to 1e-9.
    def least(outer, inner):
        rows = np.vstack([np.c_[-outward, -ones, 0 * ones], np.c_[outward, 0 * ones, ones]])
        found = linprog([0, 0, outer, -inner], rows, 1e4 * np.r_[-form, form], bounds=(None, None))
        return found.fun / 1e4

    expected = [least(1, 1), 25 - least(0, 1), 25 + least(1, 0)]
    assert_allclose(list(result.roundness.values()), expected, atol=1e-8, rtol=0)
    assert result.roundness.minimum_zone < result.peak_to_valley


def test_roundness_of_a_rough_polygon_and_of_an_open_arc():
    square = [[1, 1], [1, -1], [-1, -1], [-1, 1], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 0.2]]
    found = fitwell.fit("circle", points=square, include=["roundness"]).roundness
    assert list(found.values()) == pytest.approx([2**0.5 - 1, 1, 2**0.5])
    found = fitwell.fit("circle", points=arc(degrees=90), include=["roundness"]).roundness
    assert (found.inscribed_radius, found.circumscribed_radius) == (None, None)
    with pytest.raises(InvalidRequest, match="two coordinates"):
        fit(known("circle in space"), include=["roundness"])


def test_the_minimum_zone_of_a_zigzag_is_the_gap_between_its_two_lines():
    points = [[k, k % 2] for k in range(10)]
    found = fitwell.fit("circle", points=points, radius=6, include=["roundness"]).roundness
    assert 1 <= found.minimum_zone < 1.001  # only circles of infinite radius reach 1
