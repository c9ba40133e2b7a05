import datetime as dt
import io
import struct
import zipfile
from dataclasses import replace

import numpy as np
import openpyxl
import pytest

from fitwell.errors import FitwellError, TooLarge
from fitwell.limits import DEFAULT_LIMITS
from fitwell.runtime.budget import run_metered
from tests.tables.reading import read, refused, rows, saved, table, xlsx

ROWS = [[0.5, 2.25], [1.5, -4.5], [2, 1.234]]
CLEAN = [["dose", "response"], *ROWS]
SHEET = "xl/worksheets/sheet1.xml"


def rewritten(content, name, change):
    file = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        parts = {name: b""} | {member: old.read(member) for member in old.namelist()}
        for member, part in parts.items():
            new.writestr(member, change(part) if member == name else part)
    return file.getvalue()


def with_rows(xml):
    return rewritten(
        xlsx(CLEAN), SHEET, lambda s: s.replace(b"</sheetData>", xml + b"</sheetData>")
    )


@pytest.mark.parametrize(
    "cells",
    [
        CLEAN,
        [[], [None, "Run 7"], [], *([None, None, *row] for row in CLEAN)],
        [CLEAN[0], ["mg/L", "%"], ROWS[0], [], *ROWS[1:], [], ["Source: the lab"]],
        [CLEAN[0], ["0.5", " 2.25 "], ["1.5", -4.5], ROWS[2]],
        [CLEAN[0], ["0,5", 2.25], *ROWS[1:]],
        [["id", *CLEAN[0], "ok"], *(["a", *row, True] for row in ROWS)],
    ],
)
def test_a_sheet_as_people_keep_it_gives_the_clean_rows(cells):
    assert rows(xlsx(cells)) == ROWS
    assert read(xlsx(cells))[0].feature_names == ("dose",)


def test_a_sheet_without_a_header_keeps_its_first_row():
    assert rows(xlsx(ROWS)) == ROWS


@pytest.mark.parametrize("cell", [None, "#DIV/0!", "=1+1"])
def test_a_cell_without_a_value_is_refused_by_the_row_that_the_sheet_shows(cell):
    content = xlsx([[], [], *([None, *row] for row in [*CLEAN, [3, cell], [4, 5]])])
    assert "Row 7, column `response`: the value is missing" in refused(content).detail
    assert read(content, drop_missing=True)[1] == 1


def test_formulas_that_were_never_calculated_do_not_shift_the_default_columns():
    content = xlsx([["a", "b", "y"], [1, 2, "=A2+B2"], [2, 5, "=A3+B3"]])
    assert "Column `y` has no values" in refused(content).detail


@pytest.mark.parametrize("epoch", [dt.datetime(1899, 12, 30), dt.datetime(1904, 1, 1)])
def test_dates_and_times_are_days(epoch):
    book = openpyxl.Workbook()
    book.epoch = epoch
    book.active.append(["day", "time", "span"])
    book.active.append([dt.date(1970, 1, 11), dt.time(6), dt.timedelta(hours=36)])
    book.active.append([dt.datetime(1970, 1, 11, 18), dt.time(12), dt.timedelta(hours=3)])
    assert table(saved(book)) == {"day": [10, 10.75], "time": [0.25, 0.5], "span": [1.5, 0.125]}


@pytest.mark.parametrize("cell", [dt.date(2025, 5, 1), True, "n.d."])
def test_another_type_among_numbers_is_refused(cell):
    content = xlsx([*CLEAN, [cell, 3]])
    assert "Row 5, column `dose`: the cell is not a number" in refused(content).detail


def test_the_sheet_is_the_only_one_that_fits_or_is_asked_for():
    other = [["a", "b"], [1, 2], [3, 4]]
    assert rows(xlsx(Notes=[["About"], ["Version", 2]], Empty=[], Data=CLEAN)) == ROWS
    both = xlsx(First=other, Second=CLEAN)
    error = refused(both)
    assert (error.pointer, "`First`, `Second`" in error.detail) == ("/spec/sheet", True)
    assert rows(both, sheet="second") == rows(both, y="response") == ROWS
    assert refused(both, sheet="Third").pointer == "/spec/sheet"


def test_a_hidden_sheet_is_read_only_by_name():
    book = openpyxl.load_workbook(io.BytesIO(xlsx(Data=CLEAN, Old=[[1, 2], [3, 4]])))
    book["Old"].sheet_state = "hidden"
    assert rows(saved(book)) == ROWS
    assert rows(saved(book), sheet="Old") == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "far",
    [
        b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>',
        b'<row r="5"><c r="XFD1048576"><v>1</v></c><c r="A5"><v>1</v></c></row>',
        b'<row r="1048576"><c r="A5"><v>1</v></c><c r="XFC5"/><c><v>1</v></c></row>',
        b"<row><c r = 'xfd1048576'><v>1</v></c></row>",
        b'<row r="1048576">' + b"<c/>" * 16_000 + b"<c><v>1</v></c></row>",
    ],
)
def test_a_vast_sparse_range_is_refused_before_it_is_allocated(far):
    assert refused(with_rows(far)).code == "too_large"


def test_a_far_cell_with_only_a_style_costs_nothing():
    assert rows(with_rows(b'<row r="1048576"><c r="XFD1048576" s="0"/></row>')) == ROWS


def test_an_archive_that_expands_past_the_limit_is_refused():
    small = replace(DEFAULT_LIMITS, max_expanded_bytes=10**6)
    padded = with_rows(b" " * 2 * 10**6)
    assert len(padded) < 10**4
    assert refused(padded, limits=small).code == "too_large"


def test_a_long_string_used_by_many_cells_is_refused():
    small = replace(DEFAULT_LIMITS, max_expanded_bytes=10**6)
    content = with_rows(b'<row><c t="s"><v>0</v></c></row>' * 200)
    strings = b"<sst><si><t>" + b"a" * 10**4 + b"</t></si></sst>"
    content = rewritten(content, "xl/sharedStrings.xml", lambda _: strings)
    assert refused(content, limits=small).code == "too_large"


def test_a_string_that_looks_like_cells_counts_at_its_length():
    small = replace(DEFAULT_LIMITS, max_expanded_bytes=10**6)
    content = with_rows(b'<row><c t="s"><v>0</v></c></row>' * 200)
    strings = b"<sst><si><t><![CDATA[" + b'<c r="A1"><v>1</v></c>' * 500 + b"]]></t></si></sst>"
    content = rewritten(content, "xl/sharedStrings.xml", lambda _: strings)
    assert refused(content, limits=small).pointer == "/file"


def test_a_sheet_inside_utf_16_text_is_not_read_unmeasured():
    def wrapped(sheet):
        sheet += b" " * (len(sheet) % 2)
        return "<a>".encode("utf-16-le") + sheet + "</a>".encode("utf-16-le")

    content = rewritten(xlsx(CLEAN), SHEET, wrapped)
    assert refused(content, limits=replace(DEFAULT_LIMITS, max_cells=4)).pointer == "/file"


def test_a_part_in_utf_16_beside_the_sheets_does_no_harm():
    query = "<DataMashup>AAAA</DataMashup>".encode("utf-16")
    assert rows(rewritten(xlsx(CLEAN), "customXml/item1.xml", lambda _: query)) == ROWS


def test_a_damaged_workbook_is_refused_or_still_right():
    content, random = xlsx(CLEAN), np.random.default_rng(2)
    assert "damaged" in refused(content[:-40]).detail
    assert "damaged" in refused(rewritten(content, SHEET, lambda part: part[:-150])).detail
    for position in random.integers(4, len(content), 25):
        damaged = bytearray(content)
        damaged[position] ^= 0x55
        try:
            assert rows(bytes(damaged)) == ROWS
        except FitwellError as error:
            assert error.pointer == "/file"


def timed(number_format, *days, epoch=dt.datetime(1899, 12, 30)):
    book = openpyxl.Workbook()
    book.epoch = epoch
    book.active.append(["t"])
    for day in days:
        book.active.append([day])
        book.active.cell(book.active.max_row, 1).number_format = number_format
    return table(saved(book))["t"]


@pytest.mark.parametrize(
    ("number_format", "days"),
    [
        ("hh:mm:ss.000", [0.5, 0.5 + 1e-9]),
        ("[h]:mm:ss", [-0.25, 1.5 + 1e-9, 400.25]),
        ("h:mm", [0.75, 1, 1.25, 70.5]),
        ("mm:ss", [1.25, 2]),
    ],
)
def test_times_are_the_days_that_the_workbook_stores(number_format, days):
    assert timed(number_format, *days) == days


def test_a_date_keeps_its_microseconds_and_the_year_1900():
    days = timed("yyyy-mm-dd hh:mm:ss.000", 25569.5, 25569.5 + 2e-4 / 86_400, 25570 - 2e-4 / 86_400)
    assert np.array(days) * 86_400 == pytest.approx([43_200, 43_200.0002, 86_399.9998], abs=2e-6)
    assert timed("yyyy-mm-dd", 1, 61) == [-25_567, -25_508]
    assert timed("h:mm", 0.5, 1.5, epoch=dt.datetime(1904, 1, 1)) == [0.5, 1.5]


def reserved(content, most):
    """The rows of a file, with no more than `most` bytes to reserve."""
    sizes = []

    def admit(cells, size):
        sizes.append(size)
        if sum(sizes) > most:
            raise TooLarge("No room.")

    return run_metered(admit, lambda: rows(content))


def test_a_distant_note_is_read_only_in_memory_that_was_reserved():
    content = with_rows(b'<row r="99999"><c r="Z99999" t="inlineStr"><is><t>ok</t></is></c></row>')
    assert reserved(content, 400 * 2**20) == reserved(xlsx(CLEAN), 50 * 2**20) == ROWS
    with pytest.raises(TooLarge):
        reserved(content, 50 * 2**20)


def test_an_unrelated_part_need_not_be_sound():
    part = b"<!DOCTYPE a><a><row r='x'><c><v>"
    assert rows(rewritten(xlsx(CLEAN), "customXml/item1.xml", lambda _: part)) == ROWS


def ods(*lines):
    names = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table")
    )
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {names}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{"".join(lines)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return file.getvalue()


def ods_row(kind, value, times=1, across=1):
    attribute = "value" if kind == "float" else f"{kind}-value"
    cell = f'office:value-type="{kind}" office:{attribute}="{value}"'
    return (
        f'<table:table-row table:number-rows-repeated="{times}"><table:table-cell {cell} '
        f'table:number-columns-repeated="{across}"></table:table-cell></table:table-row>'
    )


def test_an_open_document_has_durations_and_cannot_repeat_without_end():
    spans = ["PT06H00M00S", "PT36H00M00.5S", "-PT12H00M00S"]
    found = table(ods(*(ods_row("time", span) for span in spans)))["column1"]
    assert found == pytest.approx([0.25, 1.5 + 0.5 / 86_400, -0.5], abs=1e-12)
    with pytest.raises(TooLarge):
        reserved(ods(ods_row("float", 1, 10**6, 50)), 100 * 2**20)


def test_an_xlsb_workbook_is_read():
    def record(kind, body=b""):
        assert len(body) < 128
        head = bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7])
        return head + bytes([len(body)]) + body

    def text(words):
        return struct.pack("<I", len(words)) + words.encode("utf-16-le")

    # The records are those of [MS-XLSB], section 2.3.
    book = record(131) + record(153, bytes(12)) + record(143)
    book += record(156, struct.pack("<II", 0, 1) + text("rId1") + text("Data"))
    book += record(144) + record(157, bytes(26)) + record(132)
    sheet = record(129) + record(148, struct.pack("<4I", 0, 3, 0, 1)) + record(145)
    for number, row in enumerate(CLEAN):
        sheet += record(0, struct.pack("<I", number) + bytes(13))
        for column, cell in enumerate(row):
            kind, value = (6, text(cell)) if number == 0 else (5, struct.pack("<d", cell))
            sheet += record(kind, struct.pack("<II", column, 0) + value)
    relation = '<Relationship Id="rId1" Type="{}/worksheet" Target="worksheets/sheet1.bin"/>'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("xl/workbook.bin", book)
        archive.writestr("xl/worksheets/sheet1.bin", sheet + record(146) + record(130))
        archive.writestr(
            "xl/_rels/workbook.bin.rels", f"<Relationships>{relation.format(kinds)}</Relationships>"
        )
    assert rows(file.getvalue(), x=["dose"]) == ROWS


def test_other_archives_are_named():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data.csv", "1,2\n")
    assert "ZIP archive" in refused(file.getvalue()).detail
    assert "XLS" in refused(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1").detail


def test_the_reader_has_this_process_path_and_runs_where_memory_cannot_be_limited(
    tmp_path, monkeypatch
):
    """Python runs the first `sitecustomize` on its path. This one refuses a limit as macOS does."""
    (tmp_path / "sitecustomize.py").write_text(
        "import resource\n"
        "def refuse(kind, limits):\n"
        "    if kind == resource.RLIMIT_DATA:\n"
        "        open(__file__ + '.asked', 'w').close()\n"
        "        raise ValueError('current limit exceeds maximum limit')\n"
        "resource.setrlimit = refuse\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert rows(xlsx([["x", "y"], [1, 2], [3, 5]])) == [[1, 2], [3, 5]]
    assert (tmp_path / "sitecustomize.py.asked").exists()
