"""A data set's files, as their footers describe them, cut into partitions and read in blocks.

A partition is a run of row groups. It is read in blocks, so its size does not bound memory.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fitwell.arrays import Indices
from fitwell.errors import InvalidFile
from fitwell.runtime.budget import checkpoint
from fitwell.tables.arrow import ArrowTable, type_of
from fitwell.tables.formats import parquet
from fitwell.tables.table import SHOWN_LENGTH, shown

PARTITION_FILES = 64


@dataclass(frozen=True, slots=True)
class Run:
    """Consecutive row groups of one file."""

    path: str
    name: str
    """The path under the data root, for messages."""
    size: int
    """The file's bytes when the fit began."""
    groups: range
    first_row: int
    """The index of its first row within the file."""
    rows: int


@dataclass(frozen=True, slots=True)
class Partition:
    runs: tuple[Run, ...]
    offset: int
    """The rows stored before it."""

    @property
    def rows(self) -> int:
        return sum(run.rows for run in self.runs)


@dataclass(frozen=True, slots=True)
class Footer:
    path: Path
    name: str
    size: int
    schema: pa.Schema
    groups: list[int]
    """The rows in each row group."""

    @classmethod
    def read(cls, path: Path, name: str) -> "Footer":
        checkpoint()
        with parquet.damage_refused(_file(name)), pa.OSFile(str(path)) as source:
            file = parquet.ParquetFile(source)
            return cls(path, name, source.size(), file.schema, file.groups)

    def require(self, fields: Sequence[pa.Field]) -> None:
        """Refuse a file that lacks one of the fields, or holds something else in it."""
        for field in fields:
            found = self.schema.get_field_index(field.name)
            kinds = (type_of(field.type), "empty")
            if found < 0 or type_of(self.schema.field(found).type) not in kinds:
                raise InvalidFile(
                    f"{_file(self.name)} has no {kinds[0]} column {shown(field.name)}, as "
                    "other files have. Narrow `path`, or choose other columns with `columns`.",
                    "/data",
                )

    def runs(self, most: int) -> Iterator[Run]:
        """Runs of about `most` rows. A row group is never split."""
        first = row = rows = 0
        for group, size in enumerate(self.groups, 1):
            rows += size
            if rows >= most or (rows and group == len(self.groups)):
                yield Run(str(self.path), self.name, self.size, range(first, group), row, rows)
                first, row, rows = group, row + rows, 0


def shared_schema(footers: Sequence[Footer]) -> pa.Schema:
    """The columns of all files, so that the default choice does not depend on which is first."""
    first = footers[0].schema
    fields = {field.name: field for field in first}
    for footer in footers:
        checkpoint()
        for field in () if footer.schema.equals(first) else footer.schema:
            known = fields.setdefault(field.name, field)
            if type_of(known.type) in ("other", "empty") and not pa.types.is_null(field.type):
                fields[field.name] = field
    return pa.schema(fields.values())


def gather(runs: Iterable[Run], most: int) -> Iterator[Partition]:
    """Join small runs into partitions of about `most` rows."""
    gathered: list[Run] = []
    offset = rows = 0
    for run in runs:
        if gathered and (rows + run.rows > most or len(gathered) == PARTITION_FILES):
            yield Partition(tuple(gathered), offset)
            gathered, offset, rows = [], offset + rows, 0
        gathered.append(run)
        rows += run.rows
    yield Partition(tuple(gathered), offset)


def _file(name: str) -> str:
    """A long path is shown by its end, which tells the files apart."""
    return f"File `{'…' * (len(name) > SHOWN_LENGTH)}{name[-SHOWN_LENGTH:]}`"


def place_in(file: str, row: int) -> str:
    return f"{_file(file)}, row {row + 1}"


class Block(ArrowTable):
    """Some rows of one file, with the types of the whole data set."""

    def __init__(self, schema: pa.Schema, columns: Any, run: Run, first_row: int) -> None:
        super().__init__(schema.names, len(next(iter(columns.values()))), columns)
        self._schema, self._run, self._first_row = schema, run, first_row

    def arrow_type(self, index: int) -> pa.DataType:
        return self._schema.field(index).type

    def label_codes(self, index: int) -> Indices:
        """Each label is hashed to 53 bits, so that all blocks agree without sharing a list."""
        labels = self.labels(index)
        digests = b"".join(blake2b(name.encode(), digest_size=8).digest() for name in labels.names)
        codes: Indices = np.append(np.frombuffer(digests, np.int64) & (2**53 - 1), -1)[labels.codes]
        return codes

    def place(self, row: int) -> str:
        return place_in(self._run.name, self._first_row + row)


def read_blocks(
    schema: pa.Schema,
    indices: Sequence[int],
    partition: Partition,
    missing: Sequence[str] | None,
    batches: int = 1,
) -> Iterator[Block]:
    """Some columns of a partition, in blocks of so many of the Parquet reader's batches."""
    names = [schema.field(index).name for index in indices]
    for run in partition.runs:
        changed = InvalidFile(
            f"{_file(run.name)} changed or went missing during the fit. On a cluster, every "
            "worker needs the data root at the same path as the service.",
            "/data",
        )
        try:
            source = pa.OSFile(run.path)
        except OSError:
            raise changed from None
        with source, parquet.damage_refused(_file(run.name)):
            if source.size() != run.size:
                raise changed
            read = 0
            for columns in parquet.ParquetFile(source).batches(names, run.groups, batches):
                block = Block(
                    schema, dict(zip(indices, columns, strict=True)), run, run.first_row + read
                )
                block.missing = missing
                if (read := read + block.n) > run.rows:
                    break
                yield block
            if read != run.rows:
                raise changed
