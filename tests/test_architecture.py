"""What each folder may import, as docs/architecture.md states it."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import fitwell

PACKAGE = Path(fitwell.__file__).parent
LAYERS = [
    "runtime",
    "numerics",
    "formula",
    "specs",
    "optimize",
    "inference",
    "results",
    "models",
    "tables",
    "operations",
    "library",
    "server",
]
WEB = ["fastapi", "starlette", "uvicorn"]


def sources(folder=""):
    files = list((PACKAGE / folder).rglob("*.py"))
    assert files
    return {file: file.read_text(encoding="utf-8") for file in files}


def imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", LAYERS[:-1])
def test_a_folder_imports_only_from_those_before_it(folder):
    later = [f"fitwell.{name}" for name in LAYERS[LAYERS.index(folder) + 1 :]]
    banned = tuple(f"{name}." for name in WEB + later)
    found = [
        (file.name, name)
        for file, source in sources(folder).items()
        for name in imports(source)
        if f"{name}.".startswith(banned)
    ]
    assert found == []


def test_raw_memory_stays_in_numerics_and_the_evaluator():
    raw = re.compile(r"llvmlite\.|fitwell\.numerics\.simd\.(load|store|peek|poke)$")
    users = {
        file.relative_to(PACKAGE).parts[0]
        for file, source in sources().items()
        if any(map(raw.match, imports(source)))
    }
    assert users == {"numerics", "formula"}


def test_the_modules_of_the_library_import_one_another_in_no_circle():
    names = {f"fitwell.library.{file.stem}": text for file, text in sources("library").items()}
    uses = {name: {one.rpartition(".")[0] for one in imports(text)} for name, text in names.items()}
    assert set(TopologicalSorter(uses).static_order()) > names.keys()
