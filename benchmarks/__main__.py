"""Every operation beside its fastest peer, as Markdown."""

import argparse
import gc
import importlib
import json
import os
import pkgutil
import platform
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

from threadpoolctl import threadpool_info

from benchmarks import cases, interfaces, pipeline, runner, scaling, service, soak, summary, tables
from benchmarks.timing import Connection, table
from tests.serving import running_server

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "performance.md"
# The last results of each section, so that the page can be written after running only some.
RESULTS = ROOT / ".benchmarks"

WORK = [module.name for module in pkgutil.iter_modules(cases.__path__)]
REPORTS = {
    "pipeline": pipeline.report,
    "service": service.report,
    "interfaces": interfaces.report,
    "tables": tables.large_tables_report,
    "files": tables.files_report,
    "datasets": tables.datasets_report,
    "scaling": scaling.report,
    "load": soak.report,
}
_PEERS = ("numpy", "scipy", "scikit-learn", "statsmodels", "polars")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    names = [*WORK, *REPORTS]
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(names)}; default all")
    parser.add_argument("-k", default="", help="only the cases that match this pattern")
    parser.add_argument("--no-http", action="store_true", help="time the cases only in process")
    parser.add_argument("--write", action="store_true", help=f"update docs/{PAGE.name}")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(names):
        parser.error(f"there is no section {unknown.pop()}")
    os.environ["FITWELL_LAZY_KERNELS"] = "0"  # servers start as they do in production
    RESULTS.mkdir(exist_ok=True)
    with ExitStack() as stack:
        connection = None
        for name in options.sections or (WORK if options.k or options.no_http else names):
            began = time.monotonic()
            if name in REPORTS:
                print(result := REPORTS[name]())
            else:
                if connection is None and not options.no_http:
                    server = stack.enter_context(running_server(keep_alive_seconds=3600))
                    connection = stack.enter_context(closing(Connection(server.url)))
                result = list(map(asdict, _rows(_module(name), options.k, connection)))
            if not options.k:
                (RESULTS / f"{name}.json").write_text(json.dumps(result))
            print(f"{name} took {time.monotonic() - began:.0f} s\n", flush=True)
    print(_machine())
    if options.write:
        _write_page()


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"{cases.__name__}.{name}")


def _rows(module: ModuleType, pattern: str, connection: Connection | None) -> Iterator[runner.Row]:
    print(table(runner.HEADER, []))
    for case in module.cases():
        if re.search(pattern, case.name):
            gc.collect()
            gc.freeze()
            row = runner.run(case, connection)
            print("| " + " | ".join(row.cells) + " |", flush=True)
            yield row


def _machine() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores of "
        f"{processor[0] if processor else platform.machine()}, with OpenBLAS's "
        f"{' and '.join(sorted(kernels))} kernels, Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in _PEERS)
        + "."
    )


def _write_page() -> None:
    saved = {file.stem: json.loads(file.read_text()) for file in RESULTS.glob("*.json")}
    if missing := set(WORK) - saved.keys():
        raise SystemExit(f"The page needs a run of {', '.join(sorted(missing))} too.")
    work = {_module(name).TITLE: [runner.Row(**row) for row in saved[name]] for name in WORK}
    summary.draw(work, PAGE.with_suffix(".svg"))
    sections = {name: saved[name] for name in saved.keys() & REPORTS.keys()}
    page = PAGE.read_text(encoding="utf-8")
    for name, text in (sections | {"work": summary.summary(work), "machine": _machine()}).items():
        before, marked, rest = page.partition(f"<!-- {name} -->")
        if marked:
            after = rest.partition(f"<!-- /{name} -->")[2]
            page = f"{before}{marked}\n{text}\n<!-- /{name} -->{after}"
    PAGE.write_text(page, encoding="utf-8")


main()
