"""Known answers, through the running server at default settings."""

import numpy as np
import pytest

from tests import reference
from tests.reference import digits


def post(client, path, body):
    response = client.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.parametrize(
    "trap", [*reference.cases("traps"), *reference.cases("reported"), *reference.cases("wrong")]
)
def test_a_trap_gets_the_right_answer(client, trap):
    response = client.post(trap["path"], json=trap["body"])
    reference.check(response.status_code, response.json(), trap["expect"])
    if prediction := trap.get("predict"):
        model = reference.at_path(response.json(), prediction.get("model", "model"))
        response = client.post("/v1/predict", json=prediction["body"] | {"model": model})
        reference.check(response.status_code, response.json(), prediction["expect"])


def test_the_prostate_table_matches_to_its_printed_digits(client):
    table = reference.load("tables")[0]
    x, y, train = (np.array(table[key]) for key in ("x", "y", "train"))
    x = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    fit = post(client, "/v1/fit/ols", {"x": x[train].tolist(), "y": y[train].tolist()})
    held_out = {"x": x[~train].tolist(), "y": y[~train].tolist(), "model": fit["model"]}
    printed = table["published"]
    assert [round(w, 3) for w in (fit["intercept"], *fit["weights"])] == printed["coefficients"]
    assert round(post(client, "/v1/predict", held_out)["mse"], 3) == printed["test_mse"]


def test_the_six_point_circle_matches_to_its_printed_digits(client):
    table = reference.load("tables")[1]
    fit = post(client, "/v1/fit/circle", {"points": table["points"]})
    assert [round(c, 4) for c in fit["center"]] == table["published"]["center"]
    assert round(fit["radius"], 4) == table["published"]["radius"]


@pytest.mark.parametrize("kind", ["ridge", "lasso", "elastic-net"])
def test_penalised_fits_match_150_digit_arithmetic(client, kind):
    overfit = reference.load("overfit")
    for case in overfit[kind]:
        answer = case.pop("answer")
        fit = post(client, f"/v1/fit/{kind}", {"x": overfit["x"], "y": overfit["y"], **case})
        np.testing.assert_allclose(fit["weights"], answer["weights"], rtol=1e-6)
        assert digits([fit["intercept"], fit["mse"]], [answer["intercept"], answer["mse"]]) >= 6


@pytest.mark.parametrize("degree", [1, 10, 25, 40])
def test_a_model_reproduces_its_fit_after_a_round_trip(client, degree):
    overfit = reference.load("overfit")
    data = {"x": overfit["x"], "y": overfit["y"]}
    fit = post(client, "/v1/fit/ols", data | {"degree": degree, "include": ["residuals"]})
    again = post(client, "/v1/predict", data | {"model": fit["model"]})
    fitted = np.subtract(overfit["y"], fit["residuals"])
    np.testing.assert_allclose(again["predictions"], fitted, rtol=0, atol=1e-6)
    assert digits(fit["mse"], overfit["ols_mse"][str(degree)]) >= 6


@pytest.mark.parametrize("problem", reference.cases("nist-linear"))
def test_nist_linear(client, problem):
    body = {key: problem[key] for key in ("x", "y", "degree")}
    fit = post(client, "/v1/fit/ols", body | {"fit_intercept": problem["intercept"]})
    first = 0 if problem["intercept"] else 1
    found, certified = [fit["intercept"], *fit["weights"]][first:], problem["certified"]
    errors = [fit["intercept_std_error"], *fit["std_errors"]][first:]
    assert digits(found, certified["coefficients"]) >= min(problem["float64_limit_digits"] - 1, 13)
    assert digits(errors, certified["std_errors"]) >= 7


@pytest.mark.parametrize("problem", reference.cases("nist-nonlinear"))
def test_nist_nonlinear_from_both_starts(client, problem):
    for start in problem["starts"]:
        body = {key: problem[key] for key in ("x", "y", "formula")} | {"initial": start}
        fit = post(client, "/v1/fit/nonlinear", body)
        # Lanczos1's residuals are rounding errors, and so its standard errors are too.
        least = {"parameters": 9, "std_errors": 2 if problem["name"] == "Lanczos1" else 5}
        for member, wanted in least.items():
            certified = problem["certified"][member]
            assert (
                digits([fit[member][name] for name in certified], [*certified.values()]) >= wanted
            )


def test_gauss_newton_solves_a_linear_formula_in_one_step(client):
    body = {"x": [0, 1, 2, 3, 4], "y": [1.1, 1.9, 5.2, 9.8, 17.1], "formula": "a + b*x^2"}
    body |= {"method": "gauss-newton", "initial": {"a": 50, "b": -3}}
    fit = post(client, "/v1/fit/nonlinear", body)
    assert fit["iterations"] == 1
    slope, intercept = np.polyfit(np.square(body["x"]), body["y"], 1)
    assert fit["parameters"] == pytest.approx({"a": intercept, "b": slope}, rel=1e-12)
