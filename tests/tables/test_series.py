"""Categories, clusters and groups in a data set give the answers of the same table in memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import fitwell
from fitwell.tables.datasets import dataset, series
from fitwell.tables.formats import parquet

ROWS = 900


@pytest.fixture
def frame():
    random = np.random.default_rng(8)
    t, site = random.uniform(0, 4, ROWS), random.choice(["north", "east", "west"], ROWS)
    grade = np.where(np.arange(ROWS) < 800, random.choice([10, 2], ROWS), 7)
    y = 3 * np.exp(-t) + (site == "east") + 0.01 * grade + random.normal(0, 0.05, ROWS)
    firm = [f"firm {code}" for code in random.integers(0, 40, ROWS)]
    ids = [f"row {row}" for row in range(ROWS)]
    return pd.DataFrame({"id": ids, "t": t, "site": site, "grade": grade, "firm": firm, "y": y})


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "PARTITION_CELLS", 1_000)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 100)
    monkeypatch.setattr(parquet, "FEWEST_BATCH_ROWS", 1)

    def fit(frame, spec):
        for start in range(0, ROWS, 400):
            frame[start : start + 400].to_parquet(tmp_path / f"{start}.parquet", row_group_size=150)
        return fitwell.fit("dataset", path=str(tmp_path), spec=spec).to_dict()

    return fit


@pytest.fixture(
    params=["in memory", "in several loads", "from the runs", "in shares", "from files"]
)
def room(request, monkeypatch):
    """Memory and a temporary folder so small that the series must be read in each way."""
    load, free = {
        "in memory": (2**25, 2**30),
        "in several loads": (26_000, 2**30),
        "from the runs": (2_000, 2**30),
        "in shares": (2_000, 26_000),
        "from files": (2_000, 0),
    }[request.param]
    monkeypatch.setattr(series, "LOAD_BYTES", load)
    monkeypatch.setattr(series, "_RUN_BYTES", 1)
    monkeypatch.setattr(series, "_free_bytes", lambda: free)


def assert_alike(found, expected):
    for member in ("n", "terms", "columns", "dropped_rows", "dropped", "outliers"):
        assert found.get(member) == expected.get(member)
    assert found["warnings"] == expected["warnings"]
    assert found["model"].get("levels") == expected["model"].get("levels")
    for member in {"weights", "parameters", "std_errors"} & expected.keys():
        assert found[member] == pytest.approx(expected[member], rel=1e-7)


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"sigma": 0.05},
        {"columns": {"categories": ["grade"], "cluster": "firm"}, "covariance_type": "cluster"},
        {"terms": ["t*site", "grade"], "columns": {"categories": "grade"}, "drop_missing": True},
        {"columns": {"x": "t", "replicates": ["y", "grade"]}},
    ],
)
def test_a_data_set_takes_the_columns_that_a_table_does(frame, stored, spec):
    if spec.get("drop_missing"):
        frame.loc[frame["grade"] == 7, "t"] = None
    assert_alike(
        stored(frame, spec | {"kind": "ols"}), fitwell.fit("ols", data=frame, **spec).to_dict()
    )


@pytest.mark.parametrize(
    ("spec", "x"),
    [
        ({"kind": "ols"}, ["t", "site"]),
        ({"kind": "lasso"}, ["t", "site"]),
        ({"kind": "nonlinear", "formula": "a*exp(-b*t) + c"}, ["t"]),
    ],
)
def test_groups_get_the_fits_of_the_table_in_memory(frame, stored, room, spec, x):
    frame.loc[(frame["grade"] == 7) & (frame["site"] == "east"), "y"] = None
    frame.loc[5, ["grade", "y"]] = 99, None
    table = {"columns": {"x": x, "group": "grade"}, "drop_missing": True}
    found, expected = (
        stored(frame, spec | table),
        fitwell.batch(spec=spec, data=frame, **table).to_dict(),
    )
    assert found["dropped"] == expected["dropped"] == np.flatnonzero(frame.y.isna()).tolist()
    for ours, theirs in zip(found["results"], expected["results"], strict=True):
        assert (ours["id"], "error" in ours) == (theirs["id"], ours["id"] == "99")
        if "fit" in theirs:
            assert_alike(ours["fit"], theirs["fit"])


def test_groups_that_fit_in_memory_get_the_very_same_numbers(frame, stored):
    """Rounded Fahrenheit all but repeats Celsius, so the fit takes its second pass."""
    frame["fahrenheit"] = np.round(32 + 1.8 * frame.t, 4)
    spec = {"kind": "ols", "covariance_type": "hc1"}
    table = {"columns": {"x": ["t", "fahrenheit", "grade"], "y": "y", "group": "site"}}
    assert stored(frame, spec | table) == fitwell.batch(spec=spec, data=frame, **table).to_dict()


def test_the_series_of_a_wide_data_set(frame, stored, room):
    frame.loc[::3, "y"] = None
    table = {"columns": {"x": "t", "series": {"one": ["y"], "two": ["grade", "z"]}}}
    found = stored(frame.assign(z=frame.t**2), {"kind": "ols"} | table)
    expected = fitwell.batch(spec={"kind": "ols"}, data=frame.assign(z=frame.t**2), **table)
    for ours, theirs in zip(found["results"], expected.to_dict()["results"], strict=True):
        assert_alike(ours["fit"], theirs["fit"])


def spoilt(frame):
    """Rows 500 and 700 are wrong, and many before them are dropped or have no weight."""
    frame = frame.assign(
        y=2 * frame.t + np.sin(np.arange(ROWS)) / 10, w=1.0 * (frame.index % 7 > 0)
    )
    frame.loc[[500, 701], "y"] += 50
    frame.loc[10:19, "t"] = None
    return frame


def test_outliers_are_counted_with_the_rows_of_weight_0(frame, stored):
    spec = {"columns": {"x": "t", "y": "y", "sample_weight": "w"}, "drop_missing": True}
    assert stored(spoilt(frame), {"kind": "ols", "loss": "huber"} | spec)["outliers"] == [490, 691]
    found = stored(spoilt(frame), {"kind": "ols", "include": ["leverage"]} | spec)
    expected = fitwell.fit("ols", data=spoilt(frame), include=["leverage"], **spec).to_dict()
    assert found["leverage"] == pytest.approx(expected["leverage"])


def test_so_are_those_of_each_group(frame, stored, room):
    frame, spec = spoilt(frame), {"kind": "ols", "loss": "huber"}
    columns = {"x": "t", "y": "y", "sample_weight": "w", "group": "site"}
    found = stored(frame, spec | {"columns": columns, "drop_missing": True})
    for result in found["results"]:
        own = frame[frame.site == result["id"]].dropna()
        assert result["fit"]["outliers"] == np.flatnonzero(own.y > 40).tolist()


@pytest.mark.parametrize("group", [None, "site"])
def test_a_solver_s_refusal_names_the_file_and_its_row(frame, stored, room, group):
    frame = spoilt(frame)
    frame.loc[450, "t"] = -1
    columns = {"y": "y", "sample_weight": "w", "group": group}
    spec = {"kind": "ols", "terms": ["log(t)"], "columns": columns, "drop_missing": True}
    try:
        (detail,) = (r["error"]["detail"] for r in stored(frame, spec)["results"] if "error" in r)
    except fitwell.FitwellError as error:
        detail = error.detail
    assert "400.parquet`, row 51." in detail


def test_a_spec_that_suits_no_group_is_refused(frame, stored):
    with pytest.raises(fitwell.FitwellError) as refusal:
        stored(frame, {"kind": "ols", "terms": ["log(t"], "columns": {"y": "y", "group": "site"}})
    assert refusal.value.pointer == "/spec/terms/0"


@pytest.mark.parametrize("reference", [None, "east"])
def test_a_group_may_lack_the_reference_level(frame, stored, room, reference):
    frame.loc[(frame.grade == 7) & (frame.site == "east"), "site"] = "west"
    columns = {"x": ["t", "site"], "y": "y", "group": "grade", "reference": {"site": reference}}
    found = {
        one["id"]: one for one in stored(frame, {"kind": "ols", "columns": columns})["results"]
    }
    assert found["2"]["fit"]["warnings"] == []
    if reference:
        assert "`columns.reference`" in found["7"]["error"]["detail"]
    else:
        assert [one["code"] for one in found["7"]["fit"]["warnings"]] == ["reference_level"]
        assert found["7"]["fit"]["terms"] == ["t", "site[west]"]


@pytest.mark.parametrize("group", ["site", "firm"])
def test_any_number_of_groups_takes_three_passes(frame, stored, monkeypatch, group):
    rows, read = [], dataset.read_blocks
    monkeypatch.setattr(dataset, "read_blocks", lambda *a: rows.append(a[2].rows) or read(*a))
    spec = {"kind": "nonlinear", "preset": "exponential-decay"}
    stored(frame, spec | {"columns": {"x": "t", "y": "y", "group": group}})
    assert sum(rows) == 3 * ROWS


@pytest.mark.parametrize("groups", [2, 200])
def test_memory_does_not_grow_with_the_rows(tmp_path, monkeypatch, groups):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 2**13)
    monkeypatch.setattr(series, "LOAD_BYTES", 2**19)
    monkeypatch.setattr(series, "_RUN_BYTES", 2**18)
    spec, peaks = {"kind": "ols", "columns": {"group": "g"}}, []
    for rows in (100_000, 100_000, 800_000):  # the first loads the modules
        x = np.random.default_rng(0).normal(size=rows)
        frame = pd.DataFrame({"g": np.arange(rows) % groups, "x": x, "y": np.sin(x)})
        frame.to_parquet(tmp_path / "one.parquet")
        tracemalloc.start()
        fitwell.fit("dataset", path=str(tmp_path), spec=spec)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 700_000 * 8  # which is one column of the added rows
