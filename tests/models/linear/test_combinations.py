"""Options in combination, through the library, on the fuel economy of 234 cars."""

import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

import fitwell
from tests.models.linear.calls import codes
from tests.models.linear.tables import table

CARS = table("ggplot2", "mpg").assign(one=1.0)


def fit(kind="ols", columns=None, **options):
    return fitwell.fit(kind, data=CARS, columns={"y": "hwy"} | (columns or {}), **options).to_dict()


def test_a_degree_sweep_may_bound_a_power_that_its_best_fit_lacks():
    options = {"data": CARS, "columns": {"y": "hwy", "x": ["displ"]}, "values": [1, 2, 6]}
    found = fitwell.sweep("degree", bounds={"displ^6": {"min": 0}}, rule="one-std-error", **options)
    assert found.to_dict()["best"]["weights"] == pytest.approx(
        np.polyfit(CARS.displ, CARS.hwy, 2)[1::-1]
    )
    with pytest.raises(fitwell.FitwellError, match="`displ\\^7`, which is not a term"):
        fitwell.sweep("degree", bounds={"displ^7": {"min": 0}}, **options)


def test_a_column_of_ones_is_an_intercept_to_the_f_test_beside_a_bound():
    bounds = {"displ": {"min": 1}}
    own = fit(terms=["one", "displ", "cty"], fit_intercept=False, bounds=bounds)
    assert codes(own) == ["at_bound"]
    assert own["f_statistic"] == pytest.approx(own["t_values"][2] ** 2)


def test_errors_that_clusters_cannot_show_are_null_and_not_zero():
    found = fit(columns={"cluster": "drv"}, terms=["drv"], covariance_type="cluster")
    assert codes(found) == ["no_standard_error"]
    assert found["std_errors"] == found["p_values"] == [None, None]
    assert found["f_statistic"] is None
    finer = fit(columns={"cluster": "model"}, terms=["drv"], covariance_type="cluster")
    assert codes(finer) == []


@pytest.mark.parametrize(
    ("terms", "intercept", "columns"),
    [
        (["drv[4]", "drv"], False, 3),
        (["drv[4]", "drv", "displ*drv"], False, 6),
        (["drv", "displ*drv", "displ*drv[4]"], True, 5),
        (["drv"], False, 3),
    ],
)
def test_a_first_level_gets_one_column_where_nothing_else_spans_it(terms, intercept, columns):
    found = fit(terms=terms, fit_intercept=intercept)
    assert (len(found["terms"]), codes(found)) == (columns, [])


@pytest.mark.parametrize("options", [{}, {"fold_ids": np.arange(len(CARS)) % 3}])
def test_a_seed_that_would_shuffle_nothing_is_refused(options):
    with pytest.raises(fitwell.FitwellError, match="`seed` shuffles"):
        fit("ridge", terms=["displ"], seed=3, **options)


def test_a_held_out_row_at_which_a_term_is_undefined_is_named():
    held_out = {"data": {"displ": [2, -1], "hwy": [30, 30]}}
    with pytest.raises(fitwell.FitwellError, match=r"held-out rows: `log\(displ\)` is undefined"):
        fitwell.sweep(
            "ridge", data=CARS, columns={"y": "hwy"}, terms=["log(displ)"], validation=held_out
        )


@pytest.mark.parametrize(
    ("spec", "columns"),
    [
        ({"kind": "ols", "terms": ["displ", "drv"], "bounds": {"drv": {"min": 0}}}, {}),
        ({"kind": "ridge", "tau": 1, "penalty_factors": {"drv": 0}}, {"x": ["displ", "drv"]}),
    ],
)
def test_a_batch_may_name_a_category_of_which_a_group_has_one_level(spec, columns):
    columns = {"y": "hwy", "group": "class"} | columns
    results = fitwell.batch(spec=spec, data=CARS, columns=columns).to_dict()["results"]
    terms = {one["id"]: one["fit"]["terms"] for one in results}
    assert (terms["pickup"], terms["suv"]) == (["displ"], ["displ", "drv[r]"])


def test_a_level_that_the_largest_group_lacks_fails_only_the_groups_without_it():
    request = {"data": CARS, "columns": {"y": "hwy", "group": "class"}}
    results = fitwell.batch(spec={"kind": "ols", "terms": ["drv[f]"]}, **request).to_dict()
    fitted = {one["id"] for one in results["results"] if "fit" in one}
    assert fitted == set(CARS["class"][CARS.drv == "f"])
    with pytest.raises(fitwell.FitwellError, match="no level `front`"):
        fitwell.batch(spec={"kind": "ols", "terms": ["drv[front]"]}, **request)


@pytest.mark.parametrize(
    ("over", "options"), [("degree", {"values": [3]}), ("ridge", {"values": [0], "degree": 3})]
)
def test_a_fold_that_leaves_weights_undetermined_keeps_the_scales_of_all_rows(over, options):
    plant = table("datasets", "stackloss").to_numpy(float)
    x, y = plant[:, 1:4], plant[:, 4]
    terms, errors = PolynomialFeatures(3, include_bias=False).fit_transform(x), []
    for row, others in enumerate(~np.eye(len(y), dtype=bool)):
        scaled = (terms - terms[others].mean(axis=0)) / terms.std(axis=0)
        centred = y - y[others].mean()
        weights = np.linalg.lstsq(scaled[others], centred[others], rcond=1e-12)[0]
        errors.append(centred[row] - scaled[row] @ weights)
    (step,) = fitwell.sweep(over, x=x, y=y, **options).to_dict()["steps"]
    assert step["validation_mse"] == pytest.approx(np.mean(np.square(errors)), rel=1e-7)


@pytest.mark.parametrize("term", ["cyl[4]", "displ*`cyl`[4]", "drv[f]^2", "drv[f]*drv[r]"])
def test_a_misplaced_level_is_explained_as_one(term):
    with pytest.raises(fitwell.FitwellError, match=r"A level of .* `columns\.categories`"):
        fit(terms=[term])
