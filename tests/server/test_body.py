"""The fast reader and writer, against Python's json and the published schema."""

import json
from dataclasses import replace
from itertools import product

import jsonschema_rs
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fitwell.errors import InvalidRequest, MalformedJson, TooLarge
from fitwell.limits import DEFAULT_LIMITS
from fitwell.operations.kinds import KINDS
from fitwell.server.body import numbers as conversion
from fitwell.server.body import reader, writer
from fitwell.server.body.reader import read_parts
from fitwell.server.openapi import openapi_document
from fitwell.specs.base import validate
from fitwell.specs.sweeps import DegreeSweepRequest

numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**40), 10**40)
leaves = numbers | st.sampled_from([None, True, "1", "],[", {}, 1, 2.0, 0])
nested = st.recursive(leaves, lambda inner: st.lists(inner, max_size=4), max_leaves=12)
tables = st.integers(1, 4).flatmap(
    lambda width: st.lists(st.lists(numbers, min_size=width, max_size=width), min_size=1)
)
arrays = st.lists(numbers, min_size=1) | tables
documents = st.recursive(
    leaves | arrays | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
styles = st.sampled_from([{}, {"indent": 2}, {"indent": "\t"}, {"separators": (",", ":")}])


def read(text, **limits):
    body = text.encode() if isinstance(text, str) else text
    return reader.read_json(body, replace(DEFAULT_LIMITS, **limits))


def plain(value):
    if isinstance(value, dict):
        return {key: plain(member) for key, member in value.items()}
    if isinstance(value, list | np.ndarray):
        return [plain(item) for item in value]
    return float(value) if type(value) is int else value


@pytest.fixture(
    scope="module", params=product([7, reader.RUN_BYTES], [0, conversion.SHORT_BYTES]), ids=str
)
def runs(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "RUN_BYTES", request.param[0])
        patch.setattr(conversion, "SHORT_BYTES", request.param[1])
        yield


@given(documents, styles)
def test_any_document_reads_as_python_reads_it(runs, document, style):
    assert plain(read(json.dumps(document, **style))) == plain(document)


@given(arrays, st.data())
def test_a_damaged_array_is_refused_exactly_when_python_refuses_it(runs, array, data):
    text = json.dumps({"x": array, "y": array})
    at = data.draw(st.integers(0, len(text) - 1))
    insert = data.draw(st.sampled_from(["", ",", "[", "]", " ", "-", ".", "e", "0", '"', "+"]))
    damaged = text[:at] + insert + text[at + data.draw(st.integers(0, 1)) :]
    try:
        expected = json.loads(damaged, parse_int=float)
    except ValueError:
        with pytest.raises(MalformedJson):
            read(damaged)
    else:
        found = read(damaged)
        for key, value in expected.items():
            if type(found[key]) is reader.Flawed:
                assert np.isinf(value).any()
            else:
                assert plain(found[key]) == value


@pytest.mark.parametrize(
    ("schema", "field"),
    [
        *(
            (DegreeSweepRequest, f)
            for f in ("x", "y", "sigma", "values", "fold_ids", "folds", "tau")
        ),
        (KINDS["circle"].request, "points"),
    ],
)
@given(value=nested | arrays, style=styles)
@example(value=[[0], [0, 0]], style={})
def test_a_field_accepts_exactly_what_its_published_schema_does(schema, field, value, style):
    published = openapi_document()["components"]["schemas"][schema.__name__]["properties"][field]
    others = {} if field == "points" else {"x": [1], "y": [1]}
    try:
        validate(schema, read(json.dumps(others | {field: value}, **style)))
        accepted = True
    except InvalidRequest:
        accepted = False
    # JSON numbers are doubles to the service, as they are to JavaScript.
    valid = jsonschema_rs.is_valid(published, plain(value) if type(value) is list else value)
    # That rows have one length is the only rule that JSON Schema cannot state.
    ragged = type(value) is list and len({len(row) for row in value if type(row) is list}) > 1
    assert accepted == (valid and not ragged)


def test_every_short_spelling_is_judged_as_the_grammar_judges_it(monkeypatch):
    monkeypatch.setattr(conversion, "SHORT_BYTES", 0)
    spellings = ["".join(one) for size in range(1, 6) for one in product("01-+.e, ", repeat=size)]
    for spelling in [*spellings[:4680], *spellings[4680::7], "1\f", "1/2", "0x1", "1_0", "1E+02"]:
        text = f"[{spelling}]"
        try:
            expected = json.loads(text, parse_int=float)
        except ValueError:
            with pytest.raises(MalformedJson):
                read(text)
        else:
            assert plain(read(text)) == expected


def test_numbers_are_rounded_correctly(runs):
    """Halfway between two doubles and just beside it, and at the ends of the range."""
    half = "1.00000000000000011102230246251565404236316680908203125"
    hard = [half, half + "0" * 800 + "1", "9007199254740993", "18446744073709553665", "1e23"]
    hard += ["2.2250738585072011e-308", "2.4703282292062328e-324", "2.4703282292062327e-324"]
    hard += ["1e-999", "1.7976931348623158e308", "0." + "0" * 400 + "1e401"]
    assert read(f"[{','.join(hard)}]").tolist() == list(map(float, hard))


@pytest.mark.parametrize("text", ["[[1,2,]5[,3]]", "[[1] [2]]", '["a",]', '["a",,"b"]', '["a"}'])
def test_commas_stand_between_items_and_nowhere_else(runs, text):
    with pytest.raises(MalformedJson):
        read(text)


@given(st.lists(st.none() | st.booleans() | st.text() | st.floats(allow_nan=False), min_size=1))
def test_a_column_holds_any_cells_and_is_not_counted_as_text(runs, cells):
    cells = [*cells, None, 'a,"[', "2025-01-31"] * 5
    found = read(json.dumps({"data": {"a": cells}, "cluster": cells}), max_text_bytes=50)
    assert found["data"]["a"] == found["cluster"] == cells


def test_a_long_column_of_lists_is_refused_by_name():
    with pytest.raises(InvalidRequest) as refused:
        read(json.dumps({"data": {"a": [None] + [[]] * 50}}), max_text_bytes=50)
    assert refused.value.pointer == "/data/a"


def test_a_large_array_keeps_every_digit():
    x = np.random.default_rng(0).normal(size=(30_000, 7)) * np.logspace(-300, 300, 7)
    found = read(json.dumps({"x": x.tolist(), "y": x[:, 0].tolist()}))
    np.testing.assert_array_equal(found["x"], x)
    np.testing.assert_array_equal(found["y"], x[:, 0])


@pytest.mark.parametrize("bad", [None, "7", True, [1.0], float("nan"), float("-inf"), 10**400])
def test_a_flaw_deep_in_a_large_array_is_located(bad):
    x = np.random.default_rng(0).normal(size=(40_000, 3)).tolist()
    x[31_234][2] = bad
    assert read(json.dumps({"x": x}))["x"].path == (31_234, 2)


@pytest.mark.parametrize("text", ["[[1,2],[3],[4,5,6]]", "[[1,2],[3,[4]]]", "[[1,2],3,4]"])
def test_ragged_rows_with_the_right_total_are_not_flattened(text):
    assert read(text).path[0] == 1


def test_a_byte_order_mark_is_ignored():
    assert read(b'\xef\xbb\xbf{"degree": 2}') == {"degree": 2}


@pytest.mark.parametrize("body", [b'{"a": "\xff"}', rb'{"a": "\ud800"}', rb'["\ud800"]', b"Nope"])
def test_what_is_not_text_is_malformed(body):
    with pytest.raises(MalformedJson):
        read(body)


def test_a_syntax_error_is_placed_in_the_body_and_not_in_the_skeleton():
    text = '{"é": [1, 2, 3, 4, 5] "y": [1]}'
    with pytest.raises(MalformedJson, match=f"at byte {text.encode().index(b'] ') + 2}"):
        read(text)


@pytest.mark.parametrize("text", ["[" * 100_000, '{"a":' * 100_000, '[{"a":' * 20 + "[[1]]"])
def test_deep_nesting_is_refused(text):
    with pytest.raises(TooLarge, match="MAX_JSON_DEPTH"):
        read(text)


def test_pieces_join_to_the_same_bytes_as_one_write():
    random = np.random.default_rng(0)
    result = {
        "residuals": random.normal(size=100_001),
        "wide": random.normal(size=(3, 50_000)),
        "results": [{"id": i, "fit": {"w": random.normal(size=3)}} for i in range(20_000)],
        "written": [writer.write_items(random.normal(size=size)) for size in (40_000, 9, 40_000)],
        "strided": random.normal(size=10)[::2],
        "none": float("nan"),
    }
    whole = writer.write_json(result)
    pieces = list(writer.write_pieces(result))
    assert b"".join(pieces) == whole
    assert max(map(len, pieces)) < 1e6
    assert len(json.loads(whole)["written"]) == 80_009


@pytest.mark.parametrize("holder", [bytes, bytearray])
def test_parts_of_an_upload_come_out_whole(holder):
    content = np.random.default_rng(0).bytes(1_500_000) + b"\r\n--edg\r\n" * 100_000
    body = b"".join(
        b'--edge\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n' % part
        for part in [(b"file", content), (b"spec", b"{}")]
    )
    kind = b"multipart/form-data; boundary=edge"
    parts = read_parts(holder(body + b"--edge--\r\n"), kind, ("file", "spec"))
    assert (bytes(parts["file"]), bytes(parts["spec"])) == (content, b"{}")
    with pytest.raises(InvalidRequest, match="cut short"):
        read_parts(holder(body[:-500]), kind, ("file", "spec"))
