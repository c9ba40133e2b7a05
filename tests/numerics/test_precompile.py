"""On a small package of its own, which stands in for Fitwell's in every process."""

import os
import re
import subprocess
import sys

from fitwell.numerics.precompile import all_kernels
from fitwell.runtime.cache import PACKAGE

KERNELS = """
from fitwell.numerics.jit import FLOAT, kernel

@kernel(FLOAT)
def inner(x):
    return x + 1.0

@kernel(FLOAT)
def outer(x):
    return 2.0 * inner(x)
"""

REDIRECT = """
import pathlib, fitwell.runtime.cache
fitwell.runtime.cache.PACKAGE = pathlib.Path(__file__).parent / "toy"
"""

START = """
from fitwell.numerics.precompile import load_kernels, precompile
from numba.core.event import install_recorder
full = precompile()
load_kernels()
from toy.deep.kernels import outer
with install_recorder("numba:run_pass") as passes:
    print(full, outer(1.0), len(passes.buffer))
"""


def test_every_kernel_in_the_source_is_found():
    sources = [file.read_text(encoding="utf-8") for file in PACKAGE.rglob("*.py")]
    declared = sum(len(re.findall(r"^@kernel\(", source, re.MULTILINE)) for source in sources)
    assert len(all_kernels()) >= declared > 10


def test_a_start_mends_the_cache_and_compiles_nothing_later_even_if_it_cannot(tmp_path):
    (tmp_path / "toy" / "deep").mkdir(parents=True)
    (tmp_path / "toy" / "deep" / "kernels.py").write_text(KERNELS)
    (tmp_path / "sitecustomize.py").write_text(REDIRECT)
    settings = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(PACKAGE.parent)]),
        "FITWELL_CACHE_DIR": str(tmp_path / "cache"),
        "FITWELL_LAZY_KERNELS": "0",
    }

    def start():
        return subprocess.check_output([sys.executable, "-c", START], env=settings).split()

    assert start() == [b"True", b"4.0", b"0"]
    inner, outer = sorted((tmp_path / "cache").glob("*.kernel"))
    inner.write_bytes(b"")
    outer.unlink()
    outer.mkdir()  # which no file can replace
    assert start() == [b"False", b"4.0", b"0"]
    assert inner.stat().st_size > 0


def test_no_kernel_is_cached_under_a_name_that_depends_on_the_running_process():
    """Such a kernel would compile again in every process."""
    script = """
from fitwell.runtime.threads import on_one_blas_thread
from fitwell.numerics.precompile import all_kernels
on_one_blas_thread(lambda: print([k._fingerprint[0] for k in all_kernels()]))
"""
    first, second = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert first == second
