import datetime as dt
import gzip
import io
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fitwell.errors import FitwellError, TooLarge
from fitwell.limits import DEFAULT_LIMITS
from fitwell.runtime.budget import run_metered
from tests.tables.reading import parquet, read, refused, rows, table

NOON = dt.datetime(1970, 1, 11, 12, tzinfo=dt.UTC)


@pytest.mark.parametrize(
    ("cell", "type", "value"),
    [
        (3, pa.int8(), 3),
        (2**64 - 1, pa.uint64(), 2.0**64),
        (1.5, pa.float16(), 1.5),
        (0.1, pa.float32(), float(np.float32(0.1))),
        (Decimal("1234567.123456789"), pa.decimal128(30, 12), 1234567.123456789),
        (Decimal("-0.30"), pa.decimal256(50, 2), -0.3),
        (NOON.date(), pa.date32(), 10),
        (NOON, pa.timestamp("ns"), 10.5),
        (NOON, pa.timestamp("ms", "Asia/Tokyo"), 10.5),
        (dt.time(6), pa.time32("ms"), 0.25),
        (dt.timedelta(hours=36), pa.duration("us"), 1.5),
        (7, pa.dictionary(pa.int8(), pa.int64()), 7),
    ],
)
def test_each_type_becomes_the_nearest_float(cell, type, value):
    assert table(parquet({"v": pa.array([cell, None], type)})) == {"v": [value, None]}


def test_nulls_and_nan_are_missing():
    content = parquet({"x": [1, None, 3, 4], "y": [1.0, 2.0, np.nan, 5.0]}, row_group_size=3)
    assert "Row 2, column `x`: the value is missing" in refused(content).detail
    assert rows(content, drop_missing=True) == [[1, 1], [4, 5]]
    assert read(content, drop_missing=True)[1] == 2


def test_other_types_are_passed_over_or_refused_by_name():
    content = parquet({"id": ["7"], "x": [1], "list": [[1]], "y": [2], "on": [True]})
    assert rows(content) == [[1, 2]]
    assert rows(content, x=["ON"]) == [[1, 2]]
    assert "Column `id` has the type string" in refused(content, y="id").detail
    assert "Column `list` has the type list" in refused(content, x=["list"]).detail


def test_the_index_of_a_data_frame_is_never_y():
    frame = pd.DataFrame({"x": [1.0, 2.0], "y": [3.0, 4.0]}, index=[7, 3])
    assert rows(frame.to_parquet()) == [[1, 3], [2, 4]]
    assert rows(frame.set_index("x").to_parquet()) == [[1, 3], [2, 4]]


def test_a_name_with_a_dot_is_not_taken_for_a_nested_field():
    assert rows(parquet({"a": [{"b": 9}], "a.b": [1], "y": [2]})) == [[1, 2]]


def test_a_small_file_of_many_rows_is_refused_by_its_footer():
    content = parquet({"x": np.zeros(10**6), "y": np.zeros(10**6)}, compression="zstd")
    assert len(content) < 10**4
    for limit in ("max_cells", "max_expanded_bytes"):
        assert (
            refused(content, limits=replace(DEFAULT_LIMITS, **{limit: 10**6})).code == "too_large"
        )


@pytest.mark.parametrize("form", ["parquet", "stream", "file", "gzip"])
def test_what_a_file_unpacks_to_is_reserved_before_it_is_allocated(form):
    zeros, file = pa.table({"x": np.zeros(2 * 10**6), "y": np.zeros(2 * 10**6)}), io.BytesIO()
    if form == "parquet":
        file.write(parquet(zeros, compression="zstd"))
    elif form == "gzip":
        file.write(gzip.compress(b"0,0\n" * 4 * 10**6, 1))
    else:
        writer = pa.ipc.new_file if form == "file" else pa.ipc.new_stream
        with writer(file, zeros.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as out:
            out.write(zeros)
    before, sizes = pa.total_allocated_bytes(), []

    def admit(cells, size):
        sizes.append(size)
        if sum(sizes) > 10**7:
            raise TooLarge("No room.", held=pa.total_allocated_bytes() - before)

    assert run_metered(admit, lambda: refused(file.getvalue())).members["held"] < 10**6
    small = replace(DEFAULT_LIMITS, max_expanded_bytes=10**7)
    assert refused(file.getvalue(), limits=small).code == "too_large"


@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_a_damaged_arrow_file_gives_rows_or_a_refusal(writer):
    columns, file = (
        pa.table({"x": [1.0, 2, 3, 4], "g": list("abab"), "y": [2, 3, 5, 7]}),
        io.BytesIO(),
    )
    with writer(file, columns.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as out:
        out.write(columns)
    content = file.getvalue()
    assert "cut short" in refused(content[:-20]).detail
    for position in range(8, len(content), 3):
        damaged = bytearray(content)
        damaged[position] ^= 0x55
        with suppress(FitwellError):
            assert np.isfinite(rows(bytes(damaged))).all()


def test_an_int96_timestamp_does_not_wrap_around_in_2262():
    moments = pa.array([dt.datetime(2300, 1, 1), dt.datetime(1600, 1, 1)], pa.timestamp("us"))
    content = parquet({"t": moments}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert table(content) == {"t": [120_530, -135_140]}


def test_an_empty_column_is_passed_over_and_one_that_starts_empty_is_not():
    late = [None] * 20 + [1.0] * 20
    content = parquet({"x": late, "none": pa.nulls(40, pa.float64()), "v": range(40)})
    assert rows(content, drop_missing=True)[0] == [1, 20]


def test_an_option_for_text_is_not_ignored():
    assert refused(parquet({"x": [1], "y": [2]}), decimal=",").pointer == "/spec/decimal"


def test_a_damaged_file_gives_rows_or_a_refusal():
    content = parquet({"x": np.arange(50.0), "y": np.arange(50)})
    assert "cut short" in refused(content[:-20]).detail
    for position in range(4, len(content), 3):
        damaged = bytearray(content)
        damaged[position] ^= 0x55
        try:
            assert np.isfinite(rows(bytes(damaged))).all()
        except FitwellError as error:
            assert error.pointer.startswith(("/file", "/spec/columns"))


def test_a_csv_file_may_start_as_parquet_does():
    assert rows("PAR1,PAR2\n1,2\n") == [[1, 2]]
