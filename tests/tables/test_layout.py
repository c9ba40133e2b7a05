"""Finding the table in files as instruments and programs save them."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitwell
from fitwell.errors import FitwellError
from tests import reference
from tests.tables.reading import contents, read, refused, rows, selection, table, xlsx

ROWS = [[400 + 2.5 * i, round(0.1 + 0.013 * i * i, 4)] for i in range(8)]
LONG = [[i / 4, round(3 + 0.37 * i, 2)] for i in range(3_000)]


def body(separator=",", values=ROWS, before=""):
    return "".join(f"{before}{x}{separator}{y}\n" for x, y in values)


CSV, TSV, SPACED = body(), body("\t"), body("   ", before="  ")
NAMED = {
    "hash comments": "# Lamp 3\n# 2025-03-04 10:00\n#\n# nm abs\n" + SPACED,
    "hash against the first name": "#nm abs\n" + SPACED,
    "hash and tabs": "## v2\n# nm\tabs\n" + TSV,
    "percent comments": "% made by 2 probes\n% nm abs\n" + SPACED,
    "label": "Data:  nm  abs\n" + SPACED,
    "label of two words": "Column names: nm abs\n" + SPACED,
    "label with a hash": "#Fields: nm abs\n" + SPACED,
    "label with an equals sign": 'VARIABLES = "nm" "abs"\n' + SPACED,
    "label and tabs": "Data:\tnm\tabs\n" + TSV,
    "label and commas": "Columns:,nm,abs\n" + CSV,
    "comment among the rows": "nm,abs\n" + CSV.replace("410.0", "# lamp changed at 12, 45\n410.0"),
    "row commented out": "nm abs\n" + SPACED.replace("  410.0", "#409 9.9\n  410.0"),
    "comment below": "nm,abs\n" + CSV + "# 8 points\n",
    "markers": "nm\tabs\n***End_of_Header***\n" + TSV + "***End_of_Data***\n",
    "markers with spaces": "nm abs\n>>> scan 1 starts <<<\n" + SPACED + ">>> scan 1 ends <<<\n",
    "marker of two words": "nm abs\nBEGIN DATA\n" + SPACED + "END DATA\n",
    "sections": "[Setup]\nGain=3\nSlit=1.5\n\n[Data]\nnm,abs\n" + CSV + "\n[Footer]\nSum=12\n",
    "rules": "nm    abs\n----- -----\n" + SPACED + "===========\n",
    "wide title": "run7,cell 1,Ann,bench,v2,2025\nnm,abs\n" + CSV,
    "wide title, padded": "run7,cell 1,Ann,v2\nnm,abs,,\n" + CSV.replace("\n", ",,\n"),
    "spare names": "nm,abs,flag,comment\n" + CSV,
    "spare name used once": "nm\tabs\tComment\n" + TSV.replace("0.1\n", "0.1\tstart\n"),
    "spare name, spaces": "nm abs Comment\n" + SPACED,
    "parameters above": "".join(f" b{i} = 1 2 {i}.5 0.1\n" for i in range(30))
    + "\nnm abs\n"
    + SPACED,
    "numbers above": "Calibration\n1.5,2.5,3.5\n0.1,0.2,0.3\n\nnm,abs\n" + CSV,
    "settings of each channel": "".join(f"Set{i}\t{i}\t1\n" for i in range(9))
    + "\nnm\tabs\n"
    + TSV,
    "scan file": "#F a.spec\n#E 12345\n\n#S 1 ascan th 0 1 10 1\n#N 2\n#L nm  abs\n" + SPACED,
    "settings with units": "Gain,3,dB\nSlit,1.5,nm\nnm,abs\n" + CSV,
    "settings in another delimiter": "Gain: 3\nRange: 400, 420\n" * 20 + "nm;abs\n" + body(";"),
    "settings below": "nm,abs\n" + CSV + "\nIntegration time,100\nScans,3\n",
    "many settings below": "nm\tabs\n"
    + TSV
    + "\n"
    + "".join(f"Setting {i} = {i}\n" for i in range(40)),
    "count below": "nm,abs\n" + CSV + "Points: 8\n",
    "results below": "nm,abs\n" + CSV + "\nPeaks\nat,height\n417.5,0.737\n",
    "wider results below": "nm,abs\n" + CSV + "\nat,height,area\n417.5,0.7,3\n405,0.1,1\n",
    "plate below": "nm\tabs\n" + TSV + "\nResults\n\t1\t2\nA\t8.2\t0.3\nB\t7.6\t0.4\n",
    "results above": "at,height\n417.5,0.737\n\nnm,abs\n" + CSV,
    "tabs and spaces": "nm\tabs\n" + SPACED,
    "row names of R": '"nm" "abs"\n'
    + "".join(f'"{i}" {x} {y}\n' for i, (x, y) in enumerate(ROWS, 1)),
}
UNNAMED = {
    "comments": "# Harbour gauge, yearly means\n#\n#   mean\n" + SPACED,
    "title with spaces": "Calibration of the lamp\n" + SPACED,
    "settings set off": "Instrument,UV-1\nScans,3\n\n" + CSV,
    "settings with colons": "Scans: 3\nPoints: 8\n" + SPACED,
    "jcamp": "##TITLE=lamp 2\n##NPOINTS=8\n##XYPOINTS=(XY..XY)\n" + body(", ") + "##END=\n",
    "date above": "2025-03-04\n\n" + CSV,
    "spectrometer": "Pixels: 8\n>>>>>Begin Spectral Data<<<<<\n" + TSV + ">>>>>End<<<<<\n",
}


@pytest.mark.parametrize("name", NAMED)
@pytest.mark.parametrize("spec", [{}, {"x": ["nm"], "y": "abs"}], ids=["default", "named"])
def test_the_table_and_its_header_are_found(name, spec):
    assert rows(NAMED[name], **spec) == ROWS
    assert read(NAMED[name], **spec)[0].feature_names == ("nm",)


@pytest.mark.parametrize("name", UNNAMED)
def test_a_table_without_a_header_is_found(name):
    assert rows(UNNAMED[name], x=["column1"], y="column2") == rows(UNNAMED[name]) == ROWS


@pytest.mark.parametrize(
    "name", [name for name, text in NAMED.items() if "nm,abs" in text and "#" not in text]
)
def test_a_sheet_is_laid_out_as_text_is(name):
    def cell(text):
        return float(text) if text.replace(".", "").isdigit() else text or None

    assert (
        rows(xlsx([list(map(cell, row)) for row in csv.reader(io.StringIO(NAMED[name]))])) == ROWS
    )


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Time (s) Signal [mV]", ["Time (s)", "Signal [mV]"]),
        ("  Wave length    Channel 1", ["Wave length", "Channel 1"]),
        ("# Wave length\tRaw counts", ["Wave length", "Raw counts"]),
    ],
)
def test_names_may_hold_spaces_where_spaces_separate(header, names):
    assert list(table(f"{header}\n{SPACED}")) == names


def test_names_stand_above_units_that_are_not_all_known():
    assert list(table("#YY  MM  WSPD\n#yr  mo  m/s\n2025 1 2.5\n2025 2 3.5\n")) == [
        "YY",
        "MM",
        "WSPD",
    ]


def test_a_name_is_found_without_the_hash_that_opens_its_line():
    assert rows("#nm\tabs\n" + TSV, x=["nm"]) == rows("#nm\tabs\n" + TSV, x=["#nm"]) == ROWS


def test_names_that_may_be_shifted_are_never_used():
    content = "Data y x\n" + SPACED
    assert list(table(content)) == ["column1", "column2"]
    assert refused(content, header_row=1).pointer == "/spec/header_row"
    assert refused(content, x=["x"], y="y").pointer == "/spec/header_row"


@pytest.mark.parametrize("values", [ROWS, LONG], ids=["short", "long"])
@pytest.mark.parametrize("between", ["\nRun 2\nt,v\n", "\nt,v\n", "\n\n# run 2\n", "\nPause\n"])
def test_tables_of_like_size_are_listed_for_the_user_to_choose(values, between):
    second = [[x + 1, y] for x, y in values[2:]]
    content = "t,v\n" + body(values=values) + between + body(values=second)
    error, gap = refused(content), between.count("\n")
    assert error.pointer == "/spec/table"
    spans = [(found["first_row"], found["last_row"]) for found in error.members["tables"]]
    assert spans == [(2, len(values) + 1), (len(values) + gap + 2, 2 * len(values) + gap - 1)]
    assert (rows(content, table=1), rows(content, table=2)) == (values, second)
    assert rows(content, skip_rows=list(range(spans[0][1] + 1, spans[1][0]))) == values + second
    assert refused(content, table=3).pointer == "/spec/table"


def test_names_or_the_header_row_choose_among_tables():
    other = [[x, 2 * y] for x, y in ROWS]
    content = f"t,v\n{CSV}\nt,w\n{body(values=other)}"
    assert rows(content, y="v") == rows(content, header_row=1) == ROWS
    assert rows(content, y="w") == rows(content, header_row=11) == other


@pytest.mark.parametrize("between", ["\nPause\n", "\nt,v\n"])
def test_a_few_more_rows_of_the_same_table_are_not_left_out(between):
    assert refused("t,v\n" + body(values=LONG) + between + CSV).pointer == "/spec/table"


@pytest.mark.parametrize("name", ["results below", "wider results below", "settings below"])
def test_what_follows_a_long_table_is_found_too(name):
    found = selection(NAMED[name].replace(CSV, body(values=LONG)), drop_missing=True)
    assert (found.data.y.tolist(), len(found.dropped)) == ([y for _, y in LONG], 0)
    assert found.table.rows_read == {"header_row": 1, "first_row": 2, "last_row": len(LONG) + 1}


def test_a_long_table_is_found_below_a_shorter_one():
    content = "a,b,c\n" + "1.5,2,3\n" * 40 + "\nt,v\n" + body(values=LONG)
    assert rows(content) == LONG


@given(
    st.sampled_from(["oops", "oops,7", "7,oops", "7,7,7", "7", "BLQ,BLQ", "t,v", "#REF!,7"]),
    st.sampled_from([ROWS, LONG[:40]]),
    st.integers(1, 7),
    st.booleans(),
)
def test_a_row_inside_a_table_is_never_dropped_in_silence(row, values, place, at_end):
    place = len(values) - place if at_end else place
    content = f"t,v\n{body(values=values[:place])}{row}\n{body(values=values[place:])}"
    assert refused(content).detail.startswith(f"Row {place + 2}")
    assert rows(content, skip_rows=[place + 2]) == values


@pytest.mark.parametrize("row", ["7,oops", "oops,7", "7,7,7", "7", "BLQ,BLQ", "NA,NA"])
def test_an_adjoining_row_of_data_is_an_error_at_either_end(row):
    assert refused(f"t,v\n{row}\n{CSV}").detail.startswith("Row 2")
    assert refused(f"t,v\n{CSV}{row}\n").detail.startswith("Row 10")


def test_labels_that_start_with_a_hash_are_rows():
    content = "id,t,v\n" + "".join(f"#{i},{x},{y}\n" for i, (x, y) in enumerate(ROWS))
    assert rows(content) == ROWS


def test_one_category_and_one_value_outweigh_a_small_summary():
    content = "group,weight\n" + "a,1.5\nb,2.5\n" * 9 + "\nSummary\nlow,high\n1,2\n3,4\n"
    assert len(rows(content, y="weight")) == len(table(content)["weight"]) == 18


def test_the_whole_table_is_read_as_a_fit_reads_it():
    content = "id,t,low,status\nA,1,<0.5,1. Never Married\nB,2,0.7,2. Married\nC,3,0.9,\n"
    assert table(content) == {"t": [1, 2, 3]}
    answer = contents(content, include=["text"])
    assert [column["type"] for column in answer["columns"]] == ["text", "number", "text", "text"]
    assert answer["columns"][3]["values"] == ["1. Never Married", "2. Married", None]
    assert [(one["name"], one["detail"][:5]) for one in answer["unreadable"]] == [("low", "Row 2")]
    with pytest.raises(FitwellError, match="Row 3 has too few cells"):
        table("x,y,z\n1,2,3\n4,6\n7,8,9\n")
    book = contents(xlsx(About=[["Hello"]], Data=ROWS))
    assert (book["sheets"], book["rows_read"]["sheet"]) == (["About", "Data"], "Data")


def expected_files():
    listing = reference.FOLDER / "files" / "expected.json"
    if not listing.exists():
        return [pytest.param(None, None, marks=pytest.mark.skip(reason=reference.ABSENT))]
    cases = json.loads(listing.read_text(encoding="utf-8"))
    return [pytest.param(listing.with_name(name), case, id=name) for name, case in cases.items()]


@pytest.mark.parametrize(("file", "case"), expected_files())
def test_the_reference_files_give_their_fits(file, case):
    spec, expect = dict(case["spec"]), case["expect"]
    fit = fitwell.fit(spec.pop("kind"), data=file, **spec)
    found = {"n": fit.n, "intercept": fit.intercept, "weights.0": fit.weights[0]}
    assert found == pytest.approx(expect["values"], rel=expect["rtol"])
