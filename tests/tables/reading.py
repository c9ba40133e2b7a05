"""Small ways to write a file and to read it as a fit would."""

import io

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fitwell.errors import FitwellError
from fitwell.limits import DEFAULT_LIMITS
from fitwell.operations import files
from fitwell.operations.kinds import KINDS
from fitwell.operations.tables import read_rows
from fitwell.specs.base import validate
from fitwell.specs.tables import ColumnChoice, FileOptions, TableSpec


def options(**spec):
    columns = {role: spec.pop(role) for role in ColumnChoice.model_fields if role in spec}
    return validate(FileOptions, spec | ({"columns": columns} if columns else {}))


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def selection(content, points=False, limits=DEFAULT_LIMITS, **spec):
    kind = KINDS["circle" if points else "ols"].spec()
    with files._pointing_to("/file"):
        return read_rows(as_bytes(content), options(**spec), [kind], limits)


def read(content, **spec):
    found = selection(content, **spec)
    return found.rows(), len(found.dropped)


def rows(content, **spec):
    """Each row's features, and then its `y`."""
    data, _ = read(content, **spec)
    return [[*x, y] for x, y in zip(data.x.tolist(), data.y.tolist(), strict=True)]


def contents(content, limits=DEFAULT_LIMITS, **spec):
    parts = files.TableParts(file=memoryview(as_bytes(content)), spec=TableSpec(**spec))
    return files.table(parts, limits)


def table(content, limits=DEFAULT_LIMITS, **spec):
    columns = contents(content, limits, **spec)["columns"]
    return {
        column["name"]: [None if value != value else value for value in column["values"].tolist()]
        for column in columns
    }


def refused(content, **spec):
    with pytest.raises(FitwellError) as caught:
        read(content, **spec)
    return caught.value


def xlsx(*sheets, **named):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, cells in [*((None, sheet) for sheet in sheets), *named.items()]:
        sheet = book.create_sheet(name)
        for row in cells:
            sheet.append(row)
    return saved(book)


def saved(book):
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def parquet(columns, **settings):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **settings)
    return file.getvalue()
