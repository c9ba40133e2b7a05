"""The Parquet files that a path names, all of them inside the data root."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from fitwell.errors import InvalidRequest
from fitwell.runtime.budget import checkpoint
from fitwell.tables.table import shown

SUFFIXES = (".parquet", ".parq", ".pq")
MAGIC = b"PAR1"
LONGEST_PATH = 4_096
# What marks a folder whose log or catalogue says which of its files are live.
TABLE_FORMATS = {
    "_delta_log": "Delta Lake",
    "metadata/*.metadata.json*": "Iceberg",
    ".hoodie": "Hudi",
    "snapshot/snapshot-[0-9]*": "Paimon",
    "_spark_metadata": "Spark streaming",
    "delta_[0-9][0-9][0-9][0-9]*_[0-9][0-9][0-9][0-9]*": "transactional Hive",
    "base_[0-9][0-9][0-9][0-9][0-9][0-9][0-9]*": "transactional Hive",
    "ducklake-*.parquet": "DuckLake",
}

_WILDCARD = re.compile(r"[*?\[]")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")  # one letter is a drive of Windows


def find_files(path: str, root: Path | None) -> dict[Path, str]:
    """Each file's real path, with its name under the root. `part-2` comes before `part-10`."""
    if root is None:
        raise _refusal("This server has no data sets: FITWELL_DATA_ROOT is not set.")
    if _URL.match(path) or "\0" in path or len(path) > LONGEST_PATH:
        raise _refusal("`path` must be a file, folder or glob under the data root, not a URL.")
    walk = _Walk(root.resolve())
    parts = PurePath(os.path.normpath(path))
    if parts.anchor:
        bases = [base for base in (root.absolute(), walk.root) if parts.is_relative_to(base)]
        parts = parts.relative_to(bases[0]) if bases else PurePath("..")
    if ".." in parts.parts:
        raise _refusal("`path` leaves the data root. Give a path relative to it.")
    try:
        found = list(walk.files(parts.parts))
    except (OSError, RuntimeError, UnicodeError):  # no permission, a loop of links, a bad name
        raise _refusal("`path` names something that the server cannot read.") from None
    if not found:
        raise _refusal("`path` matches no Parquet file under the data root.")
    if len(found) > 1 or found[0][0] != (walk.root / parts).resolve():
        _refuse_table_formats([real for real, _ in found], walk.root)
    files: dict[Path, str] = {}
    for real, name in sorted(found, key=lambda entry: _natural_order(entry[1])):
        files.setdefault(real, name)  # a file that two links lead to counts once
    return files


def _refuse_table_formats(files: list[Path], root: Path) -> None:
    """Such a folder keeps overwritten and deleted rows beside the live ones."""
    folders = {
        above for folder in {file.parent for file in files} for above in (folder, *folder.parents)
    }
    for folder in sorted(folder for folder in folders if folder.is_relative_to(root)):
        checkpoint()
        for marker, name in TABLE_FORMATS.items():
            if next(folder.glob(marker), None):
                raise _refusal(
                    f"{shown(str(folder.relative_to(root)))} is a {name} table, whose folder may "
                    "hold overwritten and deleted rows. Export its rows as plain Parquet files."
                )


class _Walk:
    """Follows a path a step at a time, so that nothing outside the root is even listed."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def files(self, parts: tuple[str, ...]) -> Iterator[tuple[Path, str]]:
        places = {self.root: ""}
        for part in parts:
            places = dict(step for place in places.items() for step in self._step(*place, part))
        named_alone = not any(map(_WILDCARD.search, parts))
        for real, name in dict(self._below(places)).items():
            if real.is_file() and ((named_alone and real in places) or _is_parquet(real, name)):
                yield real, name

    def _step(self, folder: Path, name: str, part: str) -> Iterator[tuple[Path, str]]:
        if part == "**":
            yield from self._below({folder: name})
        elif folder.is_dir() and os.path.lexists(folder / part):
            yield self._enter(folder, name, part)
        elif _WILDCARD.search(part):
            for entry in _entries(folder, hidden=part[0] in "._"):
                if fnmatchcase(entry, part):
                    yield self._enter(folder, name, entry)

    def _below(self, places: dict[Path, str]) -> Iterator[tuple[Path, str]]:
        """These places and everything under them, each once."""
        waiting, seen = list(places.items()), set(places)
        for folder, name in waiting:
            yield folder, name
            for entry in _entries(folder, hidden=False):
                place = self._enter(folder, name, entry)
                if place[0] not in seen:
                    seen.add(place[0])
                    waiting.append(place)

    def _enter(self, folder: Path, name: str, entry: str) -> tuple[Path, str]:
        checkpoint()
        real, name = (folder / entry).resolve(), f"{name}/{entry}".lstrip("/")
        name = name.encode(errors="replace").decode()
        if not real.is_relative_to(self.root):
            raise _refusal(f"{shown(name)} is a link that leaves the data root.")
        if not real.exists():
            raise _refusal(f"{shown(name)} is a link to a file that does not exist.")
        return real, name


def _entries(folder: Path, *, hidden: bool) -> list[str]:
    """Writers keep their markers and unfinished files under names that start with _ or a dot."""
    names = sorted(os.listdir(folder)) if folder.is_dir() else []
    return [name for name in names if hidden or name[0] not in "._"]


def _is_parquet(real: Path, name: str) -> bool:
    if name.lower().endswith(SUFFIXES):
        return True
    with real.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _natural_order(name: str) -> list[str | int]:
    return [
        int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", name))
    ]


def _refusal(detail: str) -> InvalidRequest:
    return InvalidRequest(detail, "/path")
