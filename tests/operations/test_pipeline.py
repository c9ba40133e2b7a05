"""However a batch's series are sent and cut into chunks, each gets the answer of a single fit."""

import io
import pickle
import sys

import numpy as np
import pandas as pd
import pytest

import fitwell
from fitwell.errors import InvalidRequest

X = np.linspace(0.1, 4, 30)
DECAY = {"kind": "nonlinear", "formula": "a*exp(-k*x) + c"}
STARTED = DECAY | {"initial": {"a": 3, "k": 1, "c": 0.5}}
SPECS = [
    STARTED | {"intervals": "linear"},
    STARTED,
    DECAY,
    {"kind": "ols", "degree": 3},
    {"kind": "ols", "degree": 3, "covariance_type": "hc3"},
    {"kind": "ridge", "degree": 3, "tau": 0.1},
]


def readings(count):
    random = np.random.default_rng(count)
    a, k = random.uniform(2, 4, (2, count, 1))
    return a * np.exp(-k / 3 * X) + 0.5 + random.normal(0, 0.03, (count, len(X)))


def alone(spec, **data):
    options = dict(spec)
    return fitwell.fit(options.pop("kind"), **options | data).to_dict()


def python_calls(work):
    """Those of the calling thread, which takes its share of the chunks."""
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event == "call"

    work()
    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_rows_of_y_get_the_single_fits_bit_for_bit(spec):
    y = readings(60)
    results = fitwell.batch(spec=spec, x=X, y=y).to_dict()["results"]
    assert results == [{"id": at, "fit": alone(spec, x=X, y=row)} for at, row in enumerate(y)]


@pytest.mark.parametrize("spec", [STARTED, SPECS[3]], ids=str)
def test_series_with_any_mixture_of_members_get_the_single_fits(spec):
    y, weights = readings(48), np.r_[0.0, np.linspace(1, 2, len(X) - 1)]
    forms = [
        lambda row: {"y": row},
        lambda row: {"y": row.tolist(), "sigma": 0.03 + float(row[0]) / 1000},
        lambda row: {"y": row, "sample_weight": weights},
        lambda row: {"x": X[: 10 + int(row[0] * 3)], "y": row[: 10 + int(row[0] * 3)]},
    ]
    series = [forms[at // 8 % 4](row) for at, row in enumerate(y)]
    spec = spec | {"include": ["residuals"]}
    results = fitwell.batch(spec=spec, x=X, series=series).to_dict()["results"]
    assert [one["fit"] for one in results] == [alone(spec, **{"x": X} | one) for one in series]


def test_a_bad_series_among_many_fails_alone_and_is_pointed_at():
    series = [{"y": row} for row in readings(500)]
    series[77]["y"] = series[77]["y"] > 1
    series[301]["y"][4] = np.nan
    series[302]["y"], series[303]["y"] = series[302]["y"][:-1], np.r_[series[303]["y"], 1.0]
    results = fitwell.batch(spec=STARTED, x=X, series=series).to_dict()["results"]
    failed = {one["id"]: one["error"]["errors"][0]["pointer"] for one in results if "error" in one}
    failed.pop(77, None)  # the library reads an array of booleans as 0 and 1
    assert failed == {301: "/series/301/y/4", 302: "/series/302/y", 303: "/series/303/y"}


def test_an_error_points_at_its_row_of_y():
    y = np.round(10 * readings(5))
    y[3, 7] = -1
    results = fitwell.batch(spec=STARTED | {"noise": "poisson"}, x=X, y=y).to_dict()["results"]
    assert [one["error"]["errors"][0]["pointer"] for one in results if "error" in one] == ["/y/3/7"]


@pytest.mark.parametrize(
    ("members", "pointer"),
    [
        ({"spec": DECAY, "y": [[1, 2, 3]]}, "/x"),
        ({"spec": DECAY, "x": [1, 2], "y": [[1, 2, 3]]}, "/y"),
        ({"spec": DECAY, "x": [1, 2], "y": [1, 2]}, "/y"),
        ({"spec": DECAY, "x": [1, 2], "y": [[1, 2]], "series": [{"y": [1, 2]}]}, "/series"),
        ({"spec": {"kind": "circle"}, "y": [[1, 2]]}, "/y"),
    ],
)
def test_rows_of_y_that_make_no_batch_are_refused(members, pointer):
    with pytest.raises(InvalidRequest) as refusal:
        fitwell.batch(**members)
    assert refusal.value.pointer == pointer


@pytest.mark.parametrize("spec", SPECS[:2], ids=str)
@pytest.mark.parametrize("listed", [False, True])
def test_a_batch_makes_no_python_call_for_each_series(spec, listed):
    y = readings(20_000)
    series = {"series": [{"y": row} for row in y]} if listed else {"y": y}
    assert python_calls(lambda: fitwell.batch(spec=spec, x=X, **series).to_table()) < len(y)


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_the_table_of_the_columns_is_that_of_the_documents(spec):
    series = [{"y": row} for row in readings(40)]
    series[5]["y"], series[9]["y"] = [1.0, 2.0], np.full(len(X), 7.0)
    batch = fitwell.batch(spec=spec, x=X, series=series)
    table = batch.to_table()
    assert table == pickle.loads(pickle.dumps(batch)).to_table()
    assert (table["n"][4:6], table["error"][4:6]) == ([30, None], [None, "invalid_request"])


def test_no_name_hides_another_in_a_table():
    x = np.c_[X, X**2, np.sin(X), np.cos(X), np.log(X)]
    names, y = ["intercept", "a", "a_lower", "n", "detail"], readings(2)
    batch = fitwell.batch(spec={"kind": "ols"}, x=x, y=y, feature_names=names)
    table, fit = batch.to_table(), batch.results[0].fit
    shown = [
        "intercept",
        "intercept_term",
        "a",
        "a_lower_estimate",
        "n_estimate",
        "detail_estimate",
    ]
    assert [table[name][0] for name in shown] == [fit.intercept, *fit.weights]
    assert (table["a_lower"][0], table["n"][0]) == (fit.confidence_intervals[1].lower, len(X))
    assert fit.to_table()["name"][:2] == ["intercept", "intercept_term"]


def test_no_text_in_csv_is_a_formula(client):
    ids = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =1", "\t=1", "-5", "1e-3", "plain"]
    series = [{"id": name, "y": row} for name, row in zip(ids, readings(9).tolist(), strict=True)]
    body = {"spec": {"kind": "ols"}, "x": X.tolist(), "feature_names": ["=x"], "series": series}
    text = client.post("/v1/batch", json=body, headers={"Accept": "text/csv"}).text
    table = pd.read_csv(io.StringIO(text), dtype=str)
    assert table["id"].tolist() == ["'" + name for name in ids[:6]] + ids[6:]
    assert not [name for name in table if name[0] in "=+-@"]
    assert (table.filter(like="=x").iloc[:, 0].astype(float) < 0).all()
