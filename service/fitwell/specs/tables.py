"""The fields with which a request brings a table, and those that tell what was read of it."""

import codecs
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NotRequired, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator
from typing_extensions import TypedDict

from fitwell.arrays import GappedVector
from fitwell.errors import pointer_to
from fitwell.specs.arrays import flaw
from fitwell.specs.base import LISTED, Count, Few, Name, Names, Natural, Schema, by_name, conflict

Decimal: TypeAlias = Literal[".", ","]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
Delimiter: TypeAlias = Literal[",", ";", "\t", "|", " "]


def _as_label(value: Any) -> Any:
    return str(value).lower().removesuffix(".0") if isinstance(value, int | float) else value


Cell: TypeAlias = Annotated[
    str,
    Field(max_length=200),
    BeforeValidator(_as_label, json_schema_input_type=str | float | bool),
]
"""A table's value, as the text of its label."""

_CELL = {"anyOf": [{"type": kind} for kind in ("number", "string", "boolean", "null")]}
_TABLE = {"type": "object", "additionalProperties": {"type": "array", "items": _CELL}}
_EXCLUSIVE = (
    ("sample_weight", "sigma"),
    ("y", "replicates"),
    ("y", "series"),
    ("replicates", "series"),
    ("group", "series"),
)


class ColumnChoice(Schema):
    """The columns to fit, by name. Letter case and surrounding spaces do not matter."""

    x: Names | Name | None = None
    """The features, or a shape's coordinates. By default, the columns that `terms` or the
    formula name, or else all the others."""
    y: Name | None = None
    """What to predict. By default the column named `y`, the second of two columns of numbers,
    or the only one that is left."""
    sample_weight: Name | None = None
    """The column of relative weights."""
    sigma: Name | None = None
    """The column of known standard deviations of `y`."""
    sigma_x: Names | Name | None = None
    """For each feature, the column of its known standard deviations."""
    cluster: Name | None = None
    """The column of labels. Rows of one label may have correlated errors."""
    replicates: Names | None = None
    """Instead of `y`: several columns of readings at each `x`. Empty cells are left out."""
    categories: Names | Name | None = None
    """Columns whose values are levels just as they stand, be they numbers, text that spells
    numbers, or labels that differ only in letter case."""
    reference: Annotated[dict[str, Cell], *by_name(Cell)] | None = None
    """For a category, the level that the others are compared with. By default it is the first that
    a categorical column declares, or else the first in sorted order."""
    group: Name | None = None
    """One series for each value of this column, in order of first appearance."""
    series: Annotated[dict[str, Names], *by_name(Names), Field(min_length=1)] | None = None
    """Series from a wide table: the columns of readings for each `id`."""

    @model_validator(mode="after")
    def _one_of_each_pair(self) -> Self:
        for first, second in _EXCLUSIVE:
            if getattr(self, first) is not None and getattr(self, second) is not None:
                raise conflict(second, f"Give `columns.{first}` or `columns.{second}`, not both.")
        return self

    def named(self) -> Iterator[tuple[str, str, str]]:
        """Each name, with its role before it and its pointer after it."""
        for role, names in self.__dict__.items():
            if isinstance(names, str):
                yield role, names, f"/columns/{role}"
            elif role == "reference":
                yield from ((role, name, pointer_to("columns", role, name)) for name in names or ())
            elif names is not None:
                lists = names.items() if isinstance(names, dict) else [(None, names)]
                for key, some in lists:
                    base = f"/columns/{role}" + ("" if key is None else pointer_to(key))
                    yield from ((role, name, f"{base}/{i}") for i, name in enumerate(some))


class MissingWords(Schema):
    missing: Annotated[list[Cell], Field(max_length=100, fail_fast=True), LISTED] | None = None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace the
    usual ones, such as `NA` in a text file. An empty cell is always missing."""


class ColumnOptions(MissingWords):
    columns: ColumnChoice | None = None
    """Which of a table's columns hold the data."""
    drop_missing: bool = False
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""


def _code_page(name: str) -> str:
    """Python also has codecs for host names, escapes and the like, some of them very slow."""
    try:
        "".encode(name).decode(name)
        codec = codecs.lookup(name).name
    except (LookupError, ValueError):
        codec = None
    if codec in (None, "idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7"):
        raise flaw("must name a code page, such as cp1251, latin2 or shift_jis")
    return name


class ReadOptions(Schema):
    """Answers to what a file may leave open. Each is detected where the file settles it."""

    encoding: Annotated[Name, AfterValidator(_code_page)] | None = None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Decimal | None = None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: DateOrder | None = None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: Name | None = None
    """Files: the worksheet, when several hold a table."""
    table: Count | None = None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Delimiter | None = None
    """Files: what separates the cells of a text file."""
    header_row: Natural | None = None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: Annotated[list[Count], Field(max_length=1000, fail_fast=True), LISTED] | None = None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""


class FileOptions(ReadOptions, ColumnOptions):
    def names(self, *roles: str) -> list[str]:
        """The names that `columns` gives to these roles, or to any."""
        named = () if self.columns is None else self.columns.named()
        return [name for role, name, _ in named if role in roles or not roles]


class TableFields(FileOptions):
    # An upload arrives here as a memoryview. The library may pass a Path or a data frame too.
    data: Annotated[Any, WithJsonSchema(_TABLE)] = None
    """A table, as columns by name, instead of the arrays."""


class TableSpec(ReadOptions, MissingWords):
    """How to read a file, and what to return of it."""

    include: Few[Literal["text"]] = Field(default_factory=list)
    """`text`: the columns of text and of true/false too."""


class ColumnsUsed(TypedDict):
    """What became of a table's columns."""

    y: str | list[str] | None
    """A list for `replicates` or `series`, and null where there is no `y`."""
    x: list[str]
    ignored: list[str]
    """The columns that were not used."""


class RowsRead(TypedDict):
    """Where a table lies in a text file or workbook. Rows count from 1, as in a spreadsheet."""

    sheet: NotRequired[str]
    header_row: int | None
    """Null if the table has no header."""
    first_row: int
    last_row: int
    """Every row from `first_row` to this one was read, but for blank rows, `#` comments and
    `skip_rows`."""


class TableFound(RowsRead):
    """One of several tables in a file."""

    table: int
    """The value of the option `table` that reads it."""
    columns: list[str]


class FromTable(TypedDict):
    columns: NotRequired[ColumnsUsed]
    rows_read: NotRequired[RowsRead]
    dropped_rows: NotRequired[int]
    """Tables with `drop_missing`: the number of rows left out for an empty cell."""
    dropped: NotRequired[list[int]]
    """Those rows, counted from 0 among the table's rows. A data set lists its first million."""


class NumberColumn(TypedDict):
    """A column of numbers or dates."""

    name: str
    """From the header, or `column1`, `column2`, … where the file gives none."""
    type: Literal["number", "date"]
    """Dates are days since 1970-01-01 UTC."""
    values: GappedVector
    """One for each row of data. An empty cell is null."""


class TextColumn(TypedDict):
    """A column of text or of true/false."""

    name: str
    type: Literal["text"]
    values: list[str | None]
    """One for each row of data. An empty cell is null."""


class UnreadableColumn(TypedDict):
    """A column of numbers or dates that a fit would refuse."""

    name: str
    detail: str
    """Names the first cell at fault."""


class TableContents(TypedDict):
    """The table in a file."""

    columns: list[NumberColumn | TextColumn]
    """In the file's order."""
    unreadable: NotRequired[list[UnreadableColumn]]
    """Columns with a cell such as `<0.5` among numbers. `include` gives them as text."""
    rows_read: NotRequired[RowsRead]
    sheets: NotRequired[list[str]]
    """The names of a workbook's sheets."""
