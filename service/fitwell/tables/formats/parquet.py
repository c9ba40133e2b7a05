"""Parquet files, for uploads and data sets alike."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from fitwell.errors import InvalidFile
from fitwell.frames import is_polars_categorical, pandas_index, range_column
from fitwell.limits import Limits
from fitwell.runtime.budget import checkpoint, reserve
from fitwell.tables.arrow import ArrowTable, is_empty, type_of
from fitwell.tables.table import shown

# Read through a buffer of this size, a column never needs its whole row group in memory.
BUFFER_BYTES = 2**16
# A batch stays in the processor's cache while it is turned into rows and summarised.
BATCH_CELLS = 2**18
FEWEST_BATCH_ROWS = 2048
_FIRST_ROWS = 16


class ParquetFile:
    """The columns of a file as its writer saw them: pandas shows its index first."""

    def __init__(self, source: pa.NativeFile) -> None:
        self._source = source
        self._file = self._open()
        metadata, schema = self._file.metadata, self._file.schema_arrow
        # Not their columns' metadata: PyArrow aborts the process where that is damaged.
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        self.groups = [group.num_rows for group in groups]
        """The number of rows in each row group."""
        self.page_bytes = sum(group.total_byte_size for group in groups)
        """Of all columns, once decompressed."""
        index, ranges = pandas_index(schema, sum(self.groups))
        self._ranges = {name: ranges[name] for name in ranges.keys() - schema.names}
        described = [pa.field(name, pa.int64()) for name in self._ranges]
        self.described = len(described)
        """How many of the first columns are not stored."""
        self.schema = pa.schema(
            described + sorted(_typed(schema), key=lambda f: f.name not in index)
        )

    def _open(self, **options: object) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._source,
            pre_buffer=False,
            buffer_size=BUFFER_BYTES,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # nanoseconds overflow in 2262
            **options,
        )

    def batches(
        self, names: Sequence[str], groups: range | None = None, blocks: int = 1
    ) -> Iterator[list[pa.ChunkedArray]]:
        """The named columns, a bounded number of rows at a time."""
        for name in names:
            if len(self.schema.get_all_field_indices(name)) > 1:
                raise InvalidFile(f"Two columns are named {shown(name)}. Rename one.", "/data")
        stored = [name for name in names if name not in self._ranges]
        # As a dictionary, a long text that many rows share is held once.
        text = [name for name in stored if type_of(self.schema.field(name).type) == "text"]
        file = (
            self._open(metadata=self._file.metadata, read_dictionary=text) if text else self._file
        )
        size = blocks * max(BATCH_CELLS // len(names), FEWEST_BATCH_ROWS)
        # Some row groups are a data set's partition, and the other threads have partitions too.
        threaded = groups is None and sum(self.groups) > size
        size *= 4 if threaded else 1  # its threads meet after each batch
        row = sum(self.groups[: groups.start]) if groups else 0
        for batch in file.iter_batches(size, groups, stored, use_threads=threaded):
            checkpoint()
            span = slice(row, row := row + len(batch))
            if len(batch):
                yield [
                    range_column(self._ranges[name][span])
                    if name in self._ranges
                    else pa.chunked_array([batch.column(name)])
                    for name in names
                ]

    def start_of(self, name: str) -> pa.ChunkedArray:
        """The first few cells of a stored column."""
        batches = self._file.iter_batches(_FIRST_ROWS, columns=[name], use_threads=False)
        return pa.chunked_array([batch.column(0) for batch in islice(batches, 1)])


def _typed(schema: pa.Schema) -> Iterator[pa.Field]:
    """A categorical of numbers is stored as plain numbers, and only the writer's notes mark it."""
    try:
        notes = schema.pandas_metadata["columns"]
        marked = {note["field_name"] for note in notes if note["pandas_type"] == "categorical"}
    except (TypeError, KeyError, ValueError):
        marked = set()
    for field in schema:
        is_plain = not pa.types.is_dictionary(field.type) and type_of(field.type) != "other"
        if is_plain and field.name in marked:
            field = field.with_type(pa.dictionary(pa.int32(), field.type))
        yield field


class ParquetTable(ArrowTable):
    def __init__(self, content: memoryview, limits: Limits) -> None:
        with damage_refused("The file"):
            self._file = ParquetFile(pa.BufferReader(pa.py_buffer(content)))
            super().__init__(self._file.schema.names, sum(self._file.groups))
        self._limits = limits
        self._types: dict[int, pa.DataType] = {}

    def arrow_type(self, index: int) -> pa.DataType:
        """A column is read whole only if it starts empty, to see whether it stays so."""
        if index not in self._types:
            found = self._file.schema.field(index).type
            if type_of(found) in ("number", "date", "boolean") and index >= self._file.described:
                with damage_refused("The file"):
                    starts_empty = is_empty(self._file.start_of(self.header[index]))
                if starts_empty and pa.types.is_null(super().arrow_type(index)):
                    found = pa.null()
            self._types[index] = found
        return self._types[index]

    def declared_levels(self, index: int) -> Sequence[str]:
        unordered = is_polars_categorical(self._file.schema.field(index))
        return () if unordered else super().declared_levels(index)

    def read(self, indices: Sequence[int]) -> list[pa.ChunkedArray]:
        with damage_refused("The file"):
            return self._read([self.header[index] for index in indices])

    def _read(self, names: list[str]) -> list[pa.ChunkedArray]:
        size = max(8 * self.n, self._file.page_bytes // len(self.header))  # of one column
        count = len(self._loaded) + len(names)
        self._limits.require("max_cells", self.n * count, "cells", "/data")
        what = "bytes once the file is unpacked"
        self._limits.require("max_expanded_bytes", size * count, what, "/data")
        reserve(size * len(names))
        batches, left = [], self.n
        for batch in self._file.batches(names):
            if (left := left - len(batch[0])) < 0:
                break
            batches.append([column.chunk(0) for column in batch])
        if left:
            raise OSError("The footer miscounts the rows.")
        return [pa.chunked_array(chunks) for chunks in zip(*batches, strict=True)]


@contextmanager
def damage_refused(what: str, format: str = "Parquet") -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError):
            raise
        raise InvalidFile(
            f"{what} cannot be read as {format}. It may be cut short, damaged or encrypted.",
            "/data",
        ) from None
