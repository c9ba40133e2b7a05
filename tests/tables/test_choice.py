"""Columns by name, from every kind of table and on every route."""

import datetime as dt
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pytest

import fitwell
from fitwell.limits import DEFAULT_LIMITS
from fitwell.operations.kinds import KINDS
from fitwell.operations.tables import read_rows
from tests.tables.reading import options

T = [0.0, 1, 2, 3, 4, 5]
V = [1.1, 2.9, 5.2, 6.8, 9.1, 11.0]
W = [3.0, 1, 4, 1, 5, 9]
KIND = list("ababab")
DAYS = [f"2025-03-{day:02}" for day in range(1, 7)]
LINE = {"kind": "nonlinear", "formula": "a + b*x"}


def fit(data, kind="ols", **fields):
    return fitwell.fit(kind, data=data, **fields).to_dict()


def refused(call, *arguments, **fields):
    with pytest.raises(fitwell.FitwellError) as caught:
        call(*arguments, **fields)
    return caught.value


@pytest.mark.parametrize(
    ("data", "fields", "y", "x", "ignored"),
    [
        ({"t": T, "v": V}, {}, "v", ["t"], []),
        ({"Y": V, "t": T, "w": W}, {}, "Y", ["t", "w"], []),
        ({"v": V, "day": DAYS}, {}, "v", ["day"], []),
        ({"t": T, "kind": KIND, "v": V}, {}, "v", ["t", "kind"], []),
        ({"on": [True, False] * 3, "t": T, "v": V}, {}, "v", ["on", "t"], []),
        ({"t": T, "v": V, "s": W}, {"columns": {"sigma": "s"}}, "v", ["t"], []),
        ({"v": V, "t": T}, {"columns": {"x": "t"}}, "v", ["t"], []),
        ({"v": V, "t": T}, {"kind": "nonlinear", "formula": "a + b*t"}, "v", ["t"], []),
        ({"t": T, "A": V}, {"kind": "nonlinear", "formula": "A*t + b"}, "A", ["t"], []),
        ({"t": T, "w": W, "y": V}, {"terms": ["t", "t^2"]}, "y", ["t"], ["w"]),
        ({"x": T, "w": W, "y": V}, LINE, "y", ["x"], ["w"]),
        (
            {"": T, "id": list("uvwxyz"), "lab": ["A"] * 6, "none": [None] * 6, "t": T, "v": V},
            {},
            "v",
            ["t"],
            ["column1", "id", "lab", "none"],
        ),
    ],
)
def test_a_safe_guess_is_made_and_reported(data, fields, y, x, ignored):
    assert fit(data, **fields)["columns"] == {"y": y, "x": x, "ignored": ignored}


@pytest.mark.parametrize(
    ("data", "fields", "pointer"),
    [
        ({"t": T, "w": W, "v": V}, {}, "/columns/y"),
        ({"t": T, "w": W, "v": V}, {"columns": {"x": "t"}}, "/columns/y"),
        ({"t": T, "note": [*"aabb", None, "a"], "v": V}, {}, "/columns/x"),
        ({"t": T, "note": list("aabcde"), "v": V}, {}, "/columns/x"),
        ({"t": T, "kind": KIND, "v": V}, LINE, "/columns/x"),
        ({"x": T, "kind": KIND, "y": V}, LINE, "/columns/x"),
        ({"t": T, "kind": KIND, "v": V}, {"kind": "circle"}, "/columns/x"),
        ({"t": T, "w": W, "y": V}, LINE, "/columns/x"),
    ],
)
def test_an_unsafe_guess_points_at_the_field_and_lists_the_columns(data, fields, pointer):
    error = refused(fit, data, **fields)
    assert error.pointer == pointer
    assert ", ".join(f"`{name}`" for name in data) in error.detail


def test_a_parameter_is_not_spelt_like_an_unused_column():
    data, columns = {"t": T, "b": W, "y": V}, {"x": "t"}
    assert refused(fit, data, **LINE, columns=columns).pointer == "/formula"
    assert "b" in fit(data, **LINE, columns=columns | {"sigma": "b"})["parameters"]
    assert "B" in fit(data, "nonlinear", formula="a + B*t")["parameters"]


@pytest.mark.parametrize(
    ("fields", "pointer"),
    [
        ({"y": V}, "/y"),
        ({"sigma": W}, "/sigma"),
        ({"decimal": ","}, "/decimal"),
        ({"columns": {"group": "t"}}, "/columns/group"),
        ({"columns": {"sigma_x": "t"}}, "/columns/sigma_x"),
        ({"columns": {"x": "t", "y": "v", "categories": ["w"]}}, "/columns/categories"),
        ({"columns": {"y": "v", "sigma": "w"}, "sigma": 2}, "/sigma"),
        ({"data": None, "x": T, "y": V, "drop_missing": True}, "/drop_missing"),
        ({"data": {"t": T, "v": V[1:]}}, "/data/v"),
        ({"data": {"t": T, "v": 3}}, "/data/v"),
        ({"data": {"t": T, "v": [*V[:4], "<1", 2]}}, "/data/v/4"),
        ({"data": {"t": T, "v": [*V[:4], None, 2]}}, "/data/v/4"),
        ({"data": {"t": [*DAYS[:5], "2025-02-30"], "v": V}}, "/data/t/5"),
        ({"data": {}}, "/data"),
        ({"data": [T, V]}, "/data"),
    ],
)
def test_nothing_is_accepted_and_ignored(fields, pointer):
    fields = {"data": {"t": T, "w": W, "v": V}} | fields
    assert refused(fitwell.fit, "ols", **fields).pointer == pointer


def test_replicates_are_rows_and_their_gaps_are_left_out():
    data = {"t": [0, 1, 2, None], "a": [1, 3, None, None], "b": [2, 4, 7, None], "s": [1, 2, 3, 4]}
    found = fit(data, columns={"replicates": ["a", "b"], "sigma": "s"}, include=["residuals"])
    x, y, sigma = [0, 0, 1, 1, 2], [1, 2, 3, 4, 7], [1, 1, 2, 2, 3]
    expected = fitwell.fit("ols", x=x, y=y, sigma=sigma, include=["residuals"])
    assert found["residuals"] == pytest.approx(expected.residuals)
    assert found["columns"] == {"y": ["a", "b"], "x": ["t"], "ignored": []}


def test_levels_are_sorted_and_only_those_of_rows_that_count():
    data = {"cyl": [10, 4, 8, 4.0, 10, 6, 8], "y": [*V[:5], None, 1], "w": [1, 1, 0, 1, 1, 1, 0]}
    columns = {"categories": ["cyl"], "sample_weight": "w"}
    found = fit(data, columns=columns, drop_missing=True)
    assert (found["model"]["levels"], found["dropped_rows"]) == ({"cyl": ["4", "10"]}, 1)
    assert found["intercept"] == pytest.approx((V[1] + V[3]) / 2)


@pytest.mark.parametrize("route", ["group", "series"])
def test_a_batch_of_a_table_is_the_fit_of_each_series(route):
    if route == "group":
        data = {"g": [7, 2] * 6, "t": np.repeat(T, 2), "v": np.c_[V, W].ravel()}
        columns = {"group": "g"}
    else:
        data, columns = {"t": T, "v": V, "w": W}, {"series": {"7": ["v"], "2": ["w"]}}
    results = fitwell.batch(spec={"kind": "ols"}, data=data, columns=columns).to_dict()["results"]
    assert [one["id"] for one in results] == ["7", "2"]
    for one, y in zip(results, (V, W), strict=True):
        assert one["fit"]["weights"] == pytest.approx(np.polyfit(T, y, 1)[:1])


def test_a_series_that_loses_its_rows_fails_alone():
    data = {"g": list("aaabbb"), "t": T, "v": [*V[:3], None, None, None]}
    fields = {"spec": {"kind": "ols"}, "data": data, "columns": {"group": "g"}}
    answer = fitwell.batch(**fields, drop_missing=True).to_dict()
    assert [("fit" in one) for one in answer["results"]] == [True, False]
    assert answer["dropped_rows"] == 3
    assert refused(fitwell.batch, spec={"kind": "ols"}, data=data).pointer == "/columns/group"


def test_groups_in_a_file_keep_their_spelling():
    ids = ["007", "7", "12345678901234567890", "12345678901234567891"]
    content = "g,x,y\n" + "".join(f"{g},{t}.5,{v}\n" for g in ids for t, v in enumerate(V))
    spec = [KINDS["ols"].spec()]
    found = read_rows(content.encode(), options(group="g"), spec, DEFAULT_LIMITS, ["group"])
    assert found.ids == ids


def test_a_prediction_matches_columns_by_name():
    model = fit({"t": T, "kind": KIND, "v": V})["model"]
    slope, step = np.linalg.lstsq(np.c_[T, [0, 1] * 3, np.ones(6)], V)[0][:2]

    def predict(data, **fields):
        return fitwell.predict(model=model, data=data, **fields).to_dict()

    new = {"extra": [0] * 4, "kind": ["a", "b", None, "a"], "T": [1, 1, 1, 2]}
    first, second, gap, last = predict(new, interval="confidence")["predictions"]
    assert (second - first, gap, last - first) == (pytest.approx(step), None, pytest.approx(slope))
    assert predict(new, drop_missing=True)["predictions"] == [first, second, last]
    assert predict({"kind": [None], "t": [1]})["predictions"] == [None]
    assert predict({"k": ["a"], "u": [1]}, columns={"x": ["u", "k"]})["predictions"] == [first]
    assert refused(predict, {"kind": ["a"], "u": [1]}).pointer == "/columns/x"
    error = refused(predict, {"kind": ["a", "c"], "t": [1, 2]})
    assert (error.pointer, error.detail[:5]) == ("/data/kind/1", "Row 2")


@pytest.mark.parametrize(
    ("content", "spec", "at"),
    [
        ("t\n1\n\n3\n\n", {}, [1, None, 3]),
        ("t,note\n,\n1,a\n# later\n2,\n,\n9,x\n3,b\n", {"skip_rows": [7]}, [None, 1, 2, None, 3]),
        ("t,note\r\r\n1,a\r\r\n2,b\r\r\n", {}, [1, 2]),
        ("Plate 2\n\nt\n(s)\n1\n2\n", {}, [1, 2]),
    ],
)
def test_predictions_line_up_with_the_rows_of_a_file(tmp_path, content, spec, at):
    (file := tmp_path / "new.csv").write_bytes(content.encode())
    model = fit({"t": T, "v": T})["model"]
    assert fitwell.predict(model=model, data=file, **spec).to_dict()[
        "predictions"
    ] == pytest.approx(at)


@pytest.mark.parametrize(
    "content", ["site\nNew York\nZoe\u0308\n", "Run\nsite,who\nNew York,A\nZoë,B"]
)
def test_a_file_of_only_categories_is_predicted(tmp_path, content):
    (file := tmp_path / "new.csv").write_bytes(content.encode())
    model = fit({"site": ["New York", "Zoë", "New York", "Zoe\u0308"], "y": [1, 5, 3, 7]})["model"]
    assert fitwell.predict(model=model, data=file).predictions == pytest.approx([2, 6])


def test_a_fit_of_dates_predicts_at_dates():
    model = fit({"day": DAYS, "v": T})["model"]
    for days in (["2025-03-11"], [dt.date(2025, 3, 11)], np.array(["2025-03-11"], "M8[D]")):
        assert fitwell.predict(model=model, data={"day": days}).predictions == pytest.approx([10])


def test_a_sigma_of_0_is_named_by_its_row_in_the_spreadsheet(tmp_path):
    (file := tmp_path / "a.csv").write_text("Run 1\n\nx,y,s\n1,2,1\n2,,1\n\n3,5,0\n4,6,1\n")
    error = refused(fit, file, columns={"sigma": "s"}, drop_missing=True)
    assert error.detail.startswith("Row 7, column `s`")


def test_a_term_that_is_undefined_names_the_row_too(tmp_path):
    (file := tmp_path / "a.csv").write_text("x,y\n1,2\n2,\n0,5\n4,6\n")
    assert "row 4" in refused(fit, file, terms=["log(x)"], drop_missing=True).detail


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def stream(table, file, **settings):
    with pa.ipc.new_stream(file, table.schema, options=pa.ipc.IpcWriteOptions(**settings)) as out:
        out.write_table(table, max_chunksize=4)


def polars(frame):
    return pytest.importorskip("polars").from_pandas(frame.reset_index())


SOURCES = {
    "pandas": lambda frame: frame,
    "arrow": pa.table,
    "polars": polars,
    "lists": lambda frame: frame.reset_index().astype({"day": str}).to_dict("list"),
    "arrays": lambda frame: {name: c.to_numpy() for name, c in frame.reset_index().items()},
    "csv": lambda frame: frame.to_csv().encode(),
    "gzip": lambda frame: saved(lambda file: frame.to_csv(file, compression="gzip")),
    "xlsx": lambda frame: saved(frame.to_excel),
    "parquet": lambda frame: frame.to_parquet(),
    "feather": lambda frame: saved(lambda file: pa.feather.write_feather(pa.table(frame), file)),
    "stream": lambda frame: saved(lambda file: stream(pa.table(frame), file)),
    "zstd": lambda frame: saved(lambda file: stream(pa.table(frame), file, compression="zstd")),
    "polars ipc": lambda frame: saved(polars(frame).write_ipc),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_rows(source):
    columns = {"day": pd.to_datetime(DAYS), "kind": pd.Categorical(KIND), "y": V}
    frame = pd.DataFrame(columns, index=pd.RangeIndex(10, 22, 2, name="run"))
    frame["on"] = [True, True, False, True, False, False]
    spec = [KINDS["ols"].spec()]
    data = read_rows(SOURCES[source](frame), options(), spec, DEFAULT_LIMITS).rows()
    assert data.feature_names == ("run", "day", "kind", "on")
    assert (data.levels, data.dates, data.y.tolist()) == ({"kind": ("a", "b")}, ("day",), V)
    assert data.x[:3].tolist() == [[10, 20148, 0, 1], [12, 20149, 1, 1], [14, 20150, 0, 0]]


def test_a_shape_takes_as_many_coordinates_as_its_kind_allows():
    data = {"u": np.cos(T), "v": np.sin(T), "w": np.zeros(6)}
    assert refused(fit, data, "circle").pointer == "/columns"
    assert len(fit(data, "circle", columns={"x": ["u", "v"]})["center"]) == 2
    assert len(fit(data, "circle", columns={"x": ["u", "v", "w"]})["center"]) == 3
    assert fit(data, "plane")["columns"] == {"y": None, "x": ["u", "v", "w"], "ignored": []}


def test_padding_with_nul_makes_no_new_level():
    table = {
        "soil": ["clay\0\0", "clay", "clay", "sand", "sand\0", "sand"],
        "y": [1, 2, 3, 5, 6, 7],
    }
    fit = fitwell.fit("ols", data=table)
    assert (fit.terms, fit.weights[0]) == (["soil[sand]"], pytest.approx(4))
