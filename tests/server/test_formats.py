"""Bodies that are packed or uploaded, and answers that are flat tables."""

import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from fitwell.server.body.reader import read_parts
from fitwell.server.body.writer import ARROW, CSV, preferred_type
from fitwell.server.operations import OPERATIONS
from tests.server.problems import refusal

LINE = json.dumps({"x": [0, 1, 2, 3], "y": [1, 3, 5, 7]}).encode()
PACKED = gzip.compress(LINE)
GZIP = {"Content-Encoding": "gzip"}
FILE = b"t,v\n0,1\n1,3\n2,5\n3,7\n"
READERS = {
    "text/csv": lambda body: csv.read_csv(io.BytesIO(body)).to_pandas(),
    ARROW: lambda body: pa.ipc.open_stream(body).read_pandas(),
}


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", PACKED),
        ("X-GZIP", gzip.compress(LINE[:9]) + gzip.compress(LINE[9:])),
        ("identity", LINE),
    ],
    ids=["gzip", "two members", "identity"],
)
def test_a_packed_body_gets_the_plain_ones_answer(client, encoding, body):
    packed = client.post("/v1/fit/ols", content=body, headers={"Content-Encoding": encoding})
    assert packed.json() == client.post("/v1/fit/ols", content=LINE).json()


def test_an_upload_may_be_packed(client):
    form = client.build_request("POST", "/v1/fit/ols", files={"file": FILE})
    headers = GZIP | {"Content-Type": form.headers["Content-Type"]}
    fit = client.post("/v1/fit/ols", content=gzip.compress(form.read()), headers=headers).json()
    assert fit["weights"] == pytest.approx([2])


@pytest.mark.parametrize(
    "body",
    [LINE, PACKED[:-4], PACKED[:-8] + bytes(8), PACKED[:10] + b"\xff" * 30, PACKED + b"more"],
    ids=["plain", "cut", "checksum", "garbled", "trailing"],
)
def test_damaged_gzip_is_named(client, body):
    response = client.post("/v1/fit/ols", content=body, headers=GZIP)
    assert "gzip" in refusal(response, 400, "malformed_json")


@pytest.mark.parametrize("encoding", ["br", "deflate", "gzip, gzip"])
def test_another_encoding_is_refused(client, encoding):
    response = client.post("/v1/fit/ols", content=LINE, headers={"Content-Encoding": encoding})
    refusal(response, 415, "unsupported_encoding")
    assert response.headers["accept-encoding"] == "gzip"


@pytest.mark.parametrize(
    "operation",
    [op for op in OPERATIONS if op.takes_table and op.example.keys() >= {"x", "y"}],
    ids=lambda op: op.name,
)
def test_an_example_gives_the_same_fit_as_an_upload(client, operation):
    rows = zip(operation.example["x"], operation.example["y"], strict=True)
    file = "\n".join(["x,y", *(f"{x},{y}" for x, y in rows)])
    parts = {"file": file.encode(), "spec": (None, json.dumps(operation.upload_example))}
    uploaded = client.post(operation.path, files=parts).json()
    posted = client.post(operation.path, json=operation.example).json()
    assert "code" not in posted
    assert {name: uploaded.get(name) for name in posted} == posted


@pytest.mark.parametrize(
    ("route", "parts", "pointer"),
    [
        ("fit/ols", {"spec": b"{}"}, "/file"),
        ("fit/ols", {"file": FILE, "spec": b"[1]"}, "/spec"),
        ("fit/ols", {"file": FILE, "spec": b'{"data": {"a": [1]}}'}, "/spec/data"),
        ("fit/ols", {"file": FILE, "spec": b'{"degree": -1}'}, "/spec/degree"),
        ("fit/ols", {"file": FILE, "spec": b'{"columns": {"y": "w"}}'}, "/spec/columns/y"),
        ("fit/nonlinear", {"file": FILE, "spec": b'{"formula": "a*("}'}, "/spec/formula"),
        ("fit/ols", {"file": b"t,v\n0,1\n1,\n2,5\n"}, "/file"),
        ("invert", {"file": FILE}, ""),
    ],
)
def test_an_error_points_into_the_parts_of_an_upload(client, route, parts, pointer):
    response = client.post(f"/v1/{route}", files=parts)
    assert response.status_code == 422
    assert response.json()["errors"][0]["pointer"] == pointer


def test_a_file_is_left_in_the_body_and_aligned():
    head = b'--e\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n'
    text = head % (b"spec", b"{ }") + head % (b"file", FILE) + b"--e--\r\n"
    body = np.frombuffer(text, np.uint8).copy()
    file = read_parts(body.data, b"multipart/form-data; boundary=e", ("file", "spec"))["file"]
    assert file == FILE
    assert np.shares_memory(file, body)
    assert pa.py_buffer(file).address % 8 == 0


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [
        (b"", "application/json"),
        (b"text/html, */*;q=0.8", "application/json"),
        (b"application/json, text/csv", "application/json"),
        (b"text/csv;q=0", "application/json"),
        (b"text/csv;q=0.5, */*", "application/json"),
        (b"*/*, Text/CSV; charset=utf-8", CSV),
        (b"application/json;q=0.9, " + ARROW.encode(), ARROW),
    ],
)
def test_the_preferred_type_is_chosen(accept, chosen):
    assert preferred_type(accept) == chosen


@pytest.mark.parametrize("accept", READERS)
@pytest.mark.parametrize("interval", [None, "prediction"])
def test_predictions_as_a_table_keep_every_row_and_digit(client, accept, interval):
    fit = {"x": [1, 2, 3, 4], "y": [0.1, 0.7, 1.1, 1.4], "formula": "a*log(x)"}
    x = np.random.default_rng(0).uniform(-1, 4, 70_000).tolist()
    model = client.post("/v1/fit/nonlinear", json=fit).json()["model"]
    body = {"model": model, "x": [-1, 0, *x, -1], "interval": interval}
    response = client.post("/v1/predict", json=body, headers={"Accept": accept})
    assert response.headers["content-type"].startswith(accept)
    table, expected = (
        READERS[accept](response.content),
        client.post("/v1/predict", json=body).json(),
    )
    assert list(table) == ["predictions", "lower", "upper"][: 3 if interval else 1]
    for name in table:
        np.testing.assert_array_equal(table[name], np.array(expected[name], float))


@pytest.mark.parametrize("accept", READERS)
def test_a_batch_as_a_table_has_a_row_for_each_series(client, accept):
    series = [{"id": 'a,\n\n"b', "y": [1, 3, 5]}, {"y": [1]}, {"id": 7, "y": [0, 3, 6]}]
    body = {"spec": {"kind": "ols"}, "x": [0, 1, 2], "series": series}
    table = READERS[accept](client.post("/v1/batch", json=body, headers={"Accept": accept}).content)
    assert list(table["id"]) == ['a,\n\n"b', "1", "7"]
    np.testing.assert_allclose(table["x"], [2, np.nan, 3])
    assert table["error"][1] == "invalid_request"
    empty = client.post("/v1/batch", json=body | {"series": []}, headers={"Accept": accept})
    assert empty.status_code == 200


def test_a_refusal_is_a_problem_document_whatever_is_accepted(client):
    response = client.post("/v1/batch", json={}, headers={"Accept": "text/csv"})
    refusal(response, 422, "invalid_request")
