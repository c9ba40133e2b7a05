import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitwell.errors import FitwellError
from fitwell.limits import DEFAULT_LIMITS
from fitwell.runtime.budget import Deadline, Interrupted
from fitwell.specs.tables import TableSpec
from fitwell.tables.formats import delimited
from tests.tables.reading import read, refused, rows, table

CLEAN = "dose,response\n0.5,2.25\n1.5,-4.5\n2,1250.125\n"
ROWS = [[0.5, 2.25], [1.5, -4.5], [2, 1250.125]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
BODY = CLEAN.partition("\n")[2]

SAVED_AS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned by spaces": "# dose response\n 0.5    2.25\n 1.5    -4.5\n 2  1250.125 \n",
    "markdown": "| dose | response |\n|---|---|\n| 0.5 | 2.25 |\n| 1.5 | -4.5 |\n| 2 | 1250.125 |",
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas in quotes": 'dose,response\n"0,5","2,25"\n"1,5","-4,5"\n2,"1250,125"\n',
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "end-of-file byte": CLEAN + "\x1a",
    "quotes": '"dose","response"\n"0.5","2.25"\n"1.5","-4.5"\n"2","1250.125"\n',
    "spaces before quotes": '"dose", "response"\n"0.5", "2.25"\n"1.5", "-4.5"\n"2", "1250.125"\n',
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": "dose,response\n" + BODY.replace("\n", ",\n"),
    "one trailing separator": CLEAN.replace("-4.5", "-4.5,"),
    "leading separators": "".join(f",{line}\n" for line in CLEAN.split()),
    "title": "Run 7, second plate\n\n" + CLEAN,
    "padded title": "Run 7,\n" + CLEAN,
    "title over semicolons": "Run 7, second plate, March 2025\n" + GERMAN,
    "export details": "Operator,Bob\nDate,2025-03-04\nSamples,3\n\n" + CLEAN,
    "many details": "".join(f"Setting {i},{i}\n" for i in range(300)) + CLEAN,
    "comments": "# made by a logger\n# 1,2\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "units": "dose,response\nmg/L,%\n" + BODY,
    "units in brackets": "dose,response\n[s],(counts)\n" + BODY,
    "the same unit twice": "dose,response\nmm,mm\n" + BODY,
    "dashes for units": "dose,response\n-,-\n" + BODY,
    "groups above names": "Inputs,Outputs\n" + CLEAN,
    "note below": CLEAN + "\nSource: the lab\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "pandas index": ",dose,response\n0,0.5,2.25\n1,1.5,-4.5\n5,2,1250.125\n",
    "index saved twice": "Unnamed: 0,dose,response\n0,0.5,2.25\n1,1.5,-4.5\n2,2,1250.125\n",
    "text columns": 'id,dose,response,note\nA1,0.5,2.25,"a, b"\n2b,1.5,-4.5,\nC,2,1250.125,"x\ny"',
    "inch marks": 'part,dose,response\n5" disk,0.5,2.25\nnut,1.5,-4.5\n3" rod,2,1250.125\n',
    "last text cell left off": "dose,response,note\n0.5,2.25,odd\n1.5,-4.5\n2,1250.125\n",
    "minus sign": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("name", SAVED_AS)
@pytest.mark.parametrize("spec", [{}, {"x": ["DOSE "], "y": "Response"}], ids=["default", "named"])
def test_a_file_as_people_save_it_gives_the_clean_rows(name, spec):
    assert rows(SAVED_AS[name], **spec) == ROWS
    assert read(SAVED_AS[name], **spec)[0].feature_names == ("dose",)


@pytest.mark.parametrize("above", ["", "Calibration\n", "\ufeff"])
@pytest.mark.parametrize("body", [BODY, GERMAN.partition("\n")[2], BODY.replace(",", " ")])
def test_a_file_without_a_header_keeps_its_first_row(above, body):
    assert rows(above + body) == ROWS
    assert rows(above + body, x=["column2"], y="column1") == [row[::-1] for row in ROWS]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["Dose (µg/L)", "Größe", "€", "T, °C"])
def test_names_survive_each_encoding(encoding, name):
    content = GERMAN.replace("dose", name).replace("response", "Yield, %").encode(encoding)
    assert read(content)[0].feature_names == (name,)
    assert rows(content) == ROWS


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("x,y\n1,2\n3,\n5,6\n", "Row 3, column `y`: the value is missing"),
        ("Title\n\nx,y\n1,2\n\nNA,4\n", "Row 6, column `x`: the value is missing"),
        ("x,y\nNA,NA\n1,2\n3,4\n", "Row 2, column `x`: the value is missing"),
        ("x,y\n1,2\n3,#DIV/0!\n", "Row 3, column `y`: the value is missing"),
        ("x,y\n1,2\n3,inf\n", "Row 3, column `y`: the value is infinite"),
        ("x,y\n1,2\n3,1e999\n", "Row 3, column `y`: the value is infinite"),
        ("x,y\nabout 777,2\n3,4\n5,6\n", "Row 2, column `x`: the cell is not a number"),
        ("about 777,2\n3,4\n5,6\n", "Row 1, column `column1`: the cell is not a number"),
        ("x,y\n<777,<777\n3,4\n5,6\n", "Row 2, column `x`: the cell is not a number"),
        ("id,x,y\nS1,BLQ,BLQ\nS2,3,4\nS3,5,6\n", "Row 2, column `x`"),
        ("x,z,y\n1,2,low\n2,3,low\n3,5,777\n", "Row 2, column `y`: the cell is not a number"),
        ("x,z,y\n1,2,777 mg\n2,3,6 mg\n", "Row 2, column `y`: the cell is not a number"),
        ("x,y\n1,2\nx,y\n3,4\n", "Row 3, column `x`"),
        ("x,y\n1,2\n3,4\n5,6\n7,8,777\n", "Row 5 has 3 cells"),
        ("x,y\n1,5,2,5\n2,5,3,5\n", "Row 2 has 4 cells"),
        ("x,y,note\n1,2,\n1,5,2,\n3,4,\n", "Row 3 has 4 cells"),
        ('x,note,y\n1,"a,2\n3,b,4\n5,"c,6\n7,d,8\n9,e,9\n', "Row 2 has a quotation mark"),
        ('x,y,note\n1,2,a\n2,3,a\n3,4,"b\n5,6,c\n', "Row 4 has a quotation mark"),
        ("id,x,y\na,1,2\nb,2,5\nc,4,6\nTotal,7,13\n", "Row 5 is labelled as a total"),
        ("id,x,y\na,1,2\nSubtotal,1,2\nc,4,6\nd,5,6\n", "Row 3 is labelled as a total"),
        ("id,x,y\na,1,2\nb,3,4\nMean,2,3\n", "Row 4 is labelled as a statistic"),
        ("x,y\n1,2\n2,3\n3,5\n4,7\n10,17\n", "Row 6 holds the sums"),
        ("0,1\n0.5,1.5\n2.5,3.5\n", "`header_row`"),
        ("name,2019,2020\na,5,7\nb,6,9\n", "`header_row`"),
        ("x,z,y\n1,2,\n3,4,\n", "Column `y` has no values"),
        ("id,x,y\nS1,1,\nS2,BLQ,BLQ\nS3,3,4\nS4,5,6\n", "Row 3, column `x`"),
        ("id,x,y\na,1,2\nb,3,4\nMean,2,3\nSD,1.4,1.4\n", "Row 4 is labelled as a statistic"),
        ("Dose, mg,a,b\n1,2,3\n4,5,6\n", "The header has 4 names"),
        ("x\n1\n2\n", "two columns"),
        ("x,y\n", "no rows of numbers"),
        ("", "empty"),
        ('{"x": [1, 2], "y": [3, 4]}', "JSON"),
        (b"\x1f\x8b\x08\x00", "gzip"),
        (CLEAN.encode("utf-16-le"), "byte-order mark"),
    ],
)
def test_a_doubtful_file_is_refused_by_row_and_never_quoted(content, words):
    error = refused(content)
    assert error.code == "invalid_file"
    assert words in error.detail
    assert "777" not in error.detail


@pytest.mark.parametrize(("encoding", "name"), [("cp1251", "Время"), ("shift_jis", "回数")])
def test_a_legacy_code_page_is_named(encoding, name):
    content = CLEAN.replace("dose", name).encode(encoding)
    assert read(content, encoding=encoding)[0].feature_names == (name,)
    for wrong in ("utf-8", "no such", "punycode", "hex"):
        assert refused(content, encoding=wrong).pointer == "/spec/encoding"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("count", [30_000, 1_300_000])
def test_a_first_accent_may_come_late(encoding, count):
    content = ("x,y,who\n" + "1,2,Ann\n" * count + "2,3,Zoé\n").encode(encoding)
    assert read(content)[0].levels == {"who": ("Ann", "Zoé")}


def test_a_short_row_is_not_read_into_the_wrong_columns():
    content = "x,y,z\n1,2,3\n4,6\n7,8,9\n"
    assert "Row 3 has too few cells" in refused(content, x=["x"], y="y").detail
    assert rows(content, y="z", drop_missing=True) == [[1, 2, 3], [7, 8, 9]]


def test_drop_missing_counts_only_rows_that_miss_a_fitted_cell():
    data, dropped = read("x,y,z\n1,2,\n,3,1\n\n4,n/a,1\n5,6,1\n", x=["x"], y="y", drop_missing=True)
    assert (data.y.tolist(), dropped) == ([2, 6], 2)
    assert "not a number" in refused("x,y\n1,2\n3,oops\n", drop_missing=True).detail
    assert "Every row" in refused("x,y\n1,\n,4\n", x=["x"], y="y", drop_missing=True).detail


def test_the_spec_settles_the_layout():
    totalled = "id,x,y\na,1,2\nb,2,5\nTotal,3,7\n"
    assert rows(totalled, skip_rows=[4]) == [[1, 2], [2, 5]]
    assert rows(totalled, skip_rows=[]) == [[1, 2], [2, 5], [3, 7]]
    assert rows("0,1\n0.5,1.5\n", header_row=1) == [[0.5, 1.5]]
    assert rows("0,1\n0.5,1.5\n", header_row=0) == [[0, 1], [0.5, 1.5]]
    assert rows("n,2019,2020\na,5,7\n", x=["2019"], y="2020") == [[5, 7]]
    assert rows("Range,0,9\nid,x,y\na,1,2\nb,3,4\n", y="y") == [[1, 2], [3, 4]]
    assert rows("1,5;2\n", delimiter=";") == [[1.5, 2]]
    assert refused(CLEAN, header_row=9).pointer == "/spec/header_row"
    assert refused(CLEAN, sheet="a").pointer == "/spec/sheet"


def test_a_category_named_average_and_a_row_of_small_sums_are_data():
    assert len(rows("g,x,y\naverage,1,2\ngood,2,3\naverage,3,5\n", x="x")) == 3
    assert len(rows("0,0\n1,2\n2,4\n3,6\n")) == 4


def test_columns_take_their_roles():
    content = "a,w,b,c\n1,2,3,4\n5,0,7,8\n9,4,2,3\n"
    data, _ = read(content, y="a", sample_weight="w")
    assert (data.feature_names, data.y.tolist()) == (("b", "c"), [1, 9])
    assert data.weights.tolist() == [2, 4]
    error = refused(content, y="c", sigma="w")
    assert "Row 3, column `w`: `sigma` must be greater" in error.detail
    for spec in ({"x": ["b", "c"]}, {"x": ["b"], "y": "c"}):
        assert read(content, points=True, **spec)[0].x.tolist() == [[3, 4], [7, 8], [2, 3]]
    assert "two columns" in refused(content, points=True).detail
    assert "twice" in refused(content, x=["a"], y="A").detail


def test_names_that_are_unknown_or_repeated_are_refused_with_a_pointer():
    error = refused(CLEAN, x=["doze"])
    assert (error.pointer, "Did you mean `dose`" in error.detail) == ("/spec/columns/x/0", True)
    assert "both named" in refused("a,a,y\n1,2,3\n", x=["a"]).detail
    assert read("a,a,y\n1,2,3\n")[0].feature_names == ("a", "a_2")
    assert rows("t,T,y\n1,2,3\n", x=["T"]) == [[2, 3]]


def test_a_table_has_the_columns_of_values_with_gaps():
    pasted = "name\tday\tx\tflag\na\t1970-01-03\t1,5\tTRUE\nb\t\t\tFALSE\n"
    assert table(pasted) == {"day": [2, None], "x": [1.5, None]}
    assert table("x\n1.5\n2\n") == {"x": [1.5, 2]}
    assert table("x\n1,5\n2,25\n", decimal=",") == {"x": [1.5, 2.25]}
    with pytest.raises(FitwellError, match="`decimal`"):
        table("x\n1,5\n2,25\n")


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(delimited, "PIECE_BYTES", 20_000)
    values = np.round(np.random.default_rng(1).normal(size=(12_000, 2)) * 50, 4)
    return values.tolist(), [f"{x},{y}" for x, y in values]


def test_a_large_file_is_read_alike_in_every_form(large):
    values, lines = large
    plain = "x,y\n" + "\n".join(lines)
    assert rows(plain) == rows(plain.replace("\n", "\r\n") + "\r\n\r\n") == values
    assert rows(plain.replace(",", ";").replace(".", ",").encode("utf-16")) == values
    assert rows(plain + "\n\nSource: the lab") == values
    assert rows("x,y,note\n" + "".join(f'{line},"a\nb, ""c"""\r\n' for line in lines)) == values
    late = "x,y,note\n" + "".join(f"{line},a\n" for line in lines[:-1]) + f"{lines[-1]},é"
    assert rows(late.encode("cp1252"), x="x") == values
    assert read(late.encode("cp1252"))[0].levels == {"note": ("a", "é")}


@pytest.mark.parametrize(
    "row", ["1,", "1,nan", "NA,NA", "1,oops", "1,2,3", "1", "inf,1", '"1,5",2']
)
def test_a_fault_deep_in_a_large_file_is_refused_by_its_row(large, row):
    lines = ["x,y", "", *large[1]]
    lines[11_000] = row
    assert refused("\n".join(lines)).detail.startswith("Row 11001")


def test_a_decimal_after_many_whole_numbers_is_kept():
    content = "x;y\n" + "1;2\n" * 40_000
    assert rows(content + "1,6;2\n")[-1] == [1.6, 2]
    assert refused(content + "1.600;2\n").pointer == "/spec/decimal"


def test_limits_and_deadlines_hold():
    assert refused(CLEAN, limits=replace(DEFAULT_LIMITS, max_cells=5)).code == "too_large"
    assert refused(("1," * 999 + "1\n") * 20 + "\n" * 10**5).code == "too_large"
    with pytest.raises(Interrupted):
        Deadline(-1).run(lambda: read(CLEAN))


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
)
def test_any_numbers_come_back_exactly(values, delimiter, mark, quoting, header):
    file = io.StringIO()
    written = [[repr(value).replace(".", mark) for value in row] for row in values]
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(
        [["x", "y"]] * header + written
    )
    assert rows(file.getvalue(), decimal=mark, skip_rows=[]) == [list(row) for row in values]


CELLS = [
    "1",
    "2.5",
    "1,234",
    "",
    " ",
    "x",
    '"',
    "NA",
    "5%",
    "1/2/2025",
    "true",
    "\0",
    "−3",
    "Total",
]


@given(
    st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=7),
    st.sampled_from(",;\t "),
    st.sampled_from(
        [{}, {"y": "x"}, {"header_row": 1}, {"skip_rows": [2]}, {"drop_missing": True}]
    ),
)
def test_any_text_gives_finite_rows_or_a_refusal(cells, delimiter, spec):
    content = "\n".join(delimiter.join(row) for row in cells)
    try:
        assert np.isfinite(rows(content, **spec)).all()
        assert table(content, **{k: v for k, v in spec.items() if k in TableSpec.model_fields})
    except FitwellError as error:
        assert error.pointer.startswith(("/file", "/spec"))
