"""What every route does with good and bad requests."""

import json

import numpy as np
import pytest

from tests.server.problems import refusal

LINE = {"x": [0, 1, 2, 3], "y": [1, 3, 5, 7.5]}
DECAY = LINE | {"formula": "a*exp(b*x)"}


@pytest.mark.parametrize(
    ("route", "body", "pointer", "words"),
    [
        ("fit/ols", LINE | {"y": [1, 2]}, "/y", "`y` has 2 values but `x` has 4 rows."),
        ("fit/ols", LINE | {"x": [[1, 2], [3, 4], [5], [6, 7]]}, "/x/2", "as many values"),
        ("fit/ols", LINE | {"x": [[1, 2], [3, None]]}, "/x/1/1", "`x[1][1]` must be a number"),
        ("fit/ols", LINE | {"y": [1, True, 3, 4]}, "/y/1", "must be a number"),
        ("fit/ols", LINE | {"y": ["1", 2, 3, 4]}, "/y/0", "must be a number"),
        ("fit/ols", LINE | {"y": [1, 2, float("nan"), 4]}, "/y/2", "must be a number"),
        ("fit/ols", LINE | {"y": [1, 2, 3, 10**400]}, "/y/3", "float64"),
        ("fit/ols", LINE | {"y": [[1], [2], [3], [4]]}, "/y", "a list of numbers"),
        ("fit/ols", {"x": [], "y": []}, "/x", "empty"),
        ("fit/ols", {"x": [1, 2]}, "/y", "required"),
        ("fit/ols", [1, 2], "", "must be an object"),
        ("fit/ols", LINE | {"degre": 2}, "/degre", "`degree`"),
        ("fit/ols", LINE | {"a/b": 2}, "/a~1b", "`. The fields here"),
        ("fit/ols", LINE | {"exclude": [1]}, "/exclude", "`. The fields here"),
        ("fit/ols", LINE | {"nonpositive": True}, "/nonpositive", "`. The fields here"),
        ("fit/ols", LINE | {"fitIntercept": True}, "/fitIntercept", "mean `fit_intercept`?"),
        ("fit/nonlinear", DECAY | {"min_iterations": 1}, "/min_iterations", "`. The fields here"),
        ("fit/nonlinear", DECAY | {"sigma_y": 1}, "/sigma_y", "mean `sigma`?"),
        ("fit/nonlinear", DECAY | {"intiial": {}}, "/intiial", "mean `initial`?"),
        ("fit/ols", LINE | {"tau": 1}, "/tau", "Unknown field"),
        ("fit/ols", LINE | {"degree": 1.5}, "/degree", "whole number"),
        ("fit/ols", LINE | {"degree": "2"}, "/degree", "whole number"),
        ("fit/ols", LINE | {"level": 95}, "/level", "less than 1"),
        ("fit/ols", LINE | {"include": ["residual"]}, "/include/0", "residuals"),
        ("fit/ols", LINE | {"sample_weight": [1, -1, 1, 1]}, "/sample_weight/1", "negative"),
        ("fit/ols", LINE | {"sigma": [1, 1, 0, 1]}, "/sigma/2", "greater than 0"),
        ("fit/ols", LINE | {"sigma": [1] * 4, "sample_weight": [1] * 4}, "/sigma", "not both"),
        ("fit/ols", LINE | {"feature_names": ["a", "b"]}, "/feature_names", "2 names"),
        ("fit/ols", LINE | {"feature_names": [7]}, "/feature_names/0", "string"),
        ("fit/ols", LINE | {"predict_at": [[1, 2]]}, "/predict_at", "each row"),
        ("fit/ridge", LINE | {"alpha": 1}, "/alpha", "Did you mean `tau`?"),
        ("fit/ridge", LINE | {"tau": float("inf")}, "/tau", "finite"),
        ("fit/ridge", LINE | {"tau": 10**400}, "/tau", "finite"),
        ("fit/elastic-net", LINE | {"tau": -1}, "/tau", "0"),
        ("fit/nonlinear", LINE, "/formula", "`formula` or `preset`"),
        ("fit/nonlinear", DECAY | {"bounds": {"a": {"mn": 0}}}, "/bounds/a/mn", "`min`"),
        ("fit/nonlinear", DECAY | {"bounds": {"a": [0, 1]}}, "/bounds/a", "object"),
        ("fit/nonlinear", DECAY | {"initial": {"a": "1"}}, "/initial/a", "number"),
        ("fit/ellipse", {"points": [[1, 2, 3]]}, "/points/0", "2 values"),
        ("fit/circle", {"points": [[1, 2]], "sigma": [1, 2]}, "/sigma", "`points` has 1"),
        ("sweep/degree", LINE | {"values": [1, 2.5]}, "/values/1", "whole"),
        ("sweep/ridge", LINE | {"folds": 2, "fold_ids": [0] * 4}, "/fold_ids", "not both"),
        (
            "sweep/ridge",
            LINE | {"validation": {"x": [1], "y": [1, 2]}},
            "/validation/y",
            "2 values",
        ),
        ("batch", {"spec": {"kind": "olds"}, "series": [LINE]}, "/spec/kind", "'ols'"),
        ("batch", {"spec": {}, "series": [LINE]}, "/spec/kind", "required"),
        ("batch", {"spec": {"kind": "ridge", "tua": 1}, "series": [LINE]}, "/spec/tua", "`tau`"),
    ],
)
def test_a_bad_request_is_refused_with_a_pointer_and_its_cause(client, route, body, pointer, words):
    response = client.post(f"/v1/{route}", content=json.dumps(body))
    assert words in refusal(response, 422, "invalid_request", pointer)


@pytest.mark.parametrize("text", ["", "{", '{"x": [1, 2,], "y": [1, 2]}', "x=1", '{"x": [01]}'])
def test_malformed_json_is_400(client, text):
    refusal(client.post("/v1/fit/ols", content=text), 400, "malformed_json")


def test_a_repeated_field_is_refused(client):
    response = client.post("/v1/fit/ols", content='{"x": [1], "y": [1], "x": [2]}')
    assert "twice" in refusal(response, 422, "invalid_request")


def test_a_syntax_error_in_a_formula_gives_its_position(client):
    response = client.post("/v1/fit/nonlinear", json=LINE | {"formula": "a*x + *b"})
    refusal(response, 422, "invalid_formula", "/formula")
    assert response.json()["position"] == 6


def test_an_error_never_repeats_the_data(client):
    response = client.post("/v1/fit/ols", json={"x": [123456.5, "secret"], "y": {"n": 987654}})
    assert response.status_code == 422
    assert not any(word in response.text for word in ("123456", "secret", "987654"))


def test_wrong_routes_and_methods_get_problem_documents(client):
    refusal(client.post("/v1/fit/spline"), 404, "not_found")
    for response, allowed in ((client.get("/v1/fit/ols"), "POST"), (client.post("/ready"), "GET")):
        refusal(response, 405, "method_not_allowed")
        assert allowed in response.headers["allow"]


def test_null_is_absent_and_a_whole_float_is_an_integer(client):
    plain = client.post("/v1/fit/ols", json=LINE | {"degree": 2})
    spelt = client.post("/v1/fit/ols", json=LINE | {"degree": 2.0, "sigma": None, "level": None})
    assert plain.status_code == 200
    assert spelt.content == plain.content


def test_integers_of_any_length_are_numbers(client):
    fit = client.post("/v1/fit/ols", json={"x": [0, 10**30, 2 * 10**30], "y": [1, 2, 3]}).json()
    assert fit["weights"] == pytest.approx([1e-30], rel=1e-14, abs=0)


def test_an_escaped_key_is_the_same_key(client):
    escaped = client.post("/v1/fit/ols", content=json.dumps(LINE).replace('"x"', r'"\u0078"'))
    assert escaped.json()["n"] == 4


@pytest.mark.parametrize("body", [LINE | {"degree": 2}, DECAY], ids=["ols", "nonlinear"])
def test_the_answer_is_the_same_on_the_event_loop_and_in_a_thread(client, body):
    path, text = f"/v1/fit/{'nonlinear' if 'formula' in body else 'ols'}", json.dumps(body).encode()
    small = client.post(path, content=text)
    assert small.status_code == 200
    assert client.post(path, content=text + b" " * 100_000).content == small.content
    assert client.post(path, content=iter([text[:9], text[9:]])).content == small.content


def test_predict_at_adds_predictions_and_warns_outside_the_range(client):
    line = {"x": [0, 1, 2], "y": [1, 3, 5]}
    inside = client.post("/v1/fit/ols", json=line | {"predict_at": [0, 1.5]}).json()
    outside = client.post("/v1/fit/ols", json=line | {"predict_at": [10]}).json()
    assert (inside["predictions"], inside["warnings"]) == (pytest.approx([1, 4]), [])
    assert [warning["code"] for warning in outside["warnings"]] == ["extrapolation"]


@pytest.mark.parametrize(
    ("kind", "body", "residual"),
    [
        ("ols", {"x": [0, 1, 9, 2, 3], "y": [1, 3, 100, 5, 7]}, 81),
        ("nonlinear", {"x": [0, 1, 9, 2, 3], "y": [0, 2, 100, 8, 18], "formula": "a*x^2"}, -62),
        ("circle", {"points": [[1, 0], [0, 1], [3, 4], [-1, 0], [0, -1]]}, 4),
    ],
)
def test_a_row_of_weight_0_is_not_fitted_but_has_a_residual(client, kind, body, residual):
    extra = {"sample_weight": [1, 1, 0, 1, 1], "include": ["residuals"]}
    fit = client.post(f"/v1/fit/{kind}", json=body | extra).json()
    assert fit["n"] == 4
    np.testing.assert_allclose(fit["residuals"], [0, 0, residual, 0, 0], atol=1e-10)


def test_all_weights_0_leave_nothing_to_fit(client):
    response = client.post("/v1/fit/ols", json=LINE | {"sample_weight": [0] * 4})
    refusal(response, 422, "degenerate_data", "/sample_weight")


def test_fold_ids_stay_with_their_rows_when_some_have_weight_0(client):
    random = np.random.default_rng(0)
    x, y, folds = random.normal(size=20), random.normal(size=20), random.integers(0, 3, 20)
    weights = np.arange(20) % 4 > 0

    def errors(rows):
        columns = {"x": x, "y": y, "fold_ids": folds, "sample_weight": weights * 1}
        body = {name: column[rows].tolist() for name, column in columns.items()}
        steps = client.post("/v1/sweep/ridge", json=body | {"values": [0.1, 1]}).json()["steps"]
        return [step["validation_mse"] for step in steps]

    assert errors(slice(None)) == errors(weights)


def test_many_readings_come_back_in_their_order(client):
    model = client.post("/v1/fit/ols", json={"x": [0, 1, 2], "y": [1, 3, 5]}).json()["model"]
    y = np.random.default_rng(0).uniform(1, 5, 40_000)
    results = client.post("/v1/invert", json={"model": model, "y": y.tolist()}).json()["results"]
    np.testing.assert_allclose([reading["x"] for reading in results], (y - 1) / 2, atol=1e-12)
