"""Each program runs in a process of its own, with a cache of its own."""

import os
import pty
import subprocess
import sys

import pytest

HELPERS = '''
from fitwell.numerics.jit import FLOAT, kernel, subroutine
SCALE, UNUSED = 2.0, 1.0

@subroutine()
def scaled(x):
    """Doubles."""
    return SCALE * x

@kernel(FLOAT)
def shifted(x):
    return x + 1.0
'''

PROGRAM = """
import helpers
from fitwell.numerics.jit import FLOAT, kernel

@kernel(FLOAT)
def both(x):
    return helpers.shifted(helpers.scaled(x))

@kernel(FLOAT)
def never_called(x):
    return x

print(both(10))
"""

CALLS = """
import pickle
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
import numpy as np, pytest
from fitwell.numerics.jit import CALLBACK, callback, kernel_at, prototype
from fitwell.numerics.jit import FLOAT, INT, VECTOR, kernel
from fitwell.numerics.jit import tuple_of

class Line(NamedTuple):
    x: np.ndarray
    slope: float

LINE = tuple_of(Line, VECTOR, FLOAT)
call = prototype(FLOAT, LINE, INT)

@kernel(LINE, INT, allocates=False)
def rising(line, i):
    if i < 0:
        raise ValueError("negative")
    return line.slope * line.x[i]

@kernel(LINE, INT)
def falling(line, i):
    return -rising(line, i=i)

@kernel(VECTOR)
def tail(x):
    return x[1:]

@kernel(CALLBACK, LINE, INT)
def apply(model, line, i):
    return call(model, Line(tail(line.x.copy()), line.slope), i)

line = Line(np.arange(4.0), 10)
with ThreadPoolExecutor(4) as pool:
    assert list(pool.map(falling, [line] * 4, range(4))) == [0, -10, -20, -30]
assert [apply(callback(f, call), line, 1) for f in (rising, falling)] == [20, -20]
assert pickle.loads(pickle.dumps(kernel_at(callback(rising, call)))) is rising
with pytest.raises(ValueError, match="negative"):
    apply(callback(falling, call), line, -1)
with pytest.raises(TypeError):
    callback(tail, call)
with pytest.raises(TypeError):
    tail(np.arange(3))
"""


@pytest.fixture
def run(tmp_path):
    def run(program=PROGRAM, helpers=HELPERS, stderr=None, **settings):
        (tmp_path / "helpers.py").write_text(helpers)
        (tmp_path / "program.py").write_text(program)
        usual = {"FITWELL_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DISABLE_JIT": "0"}
        command = [sys.executable, "-B", str(tmp_path / "program.py")]
        environment = os.environ | usual | settings
        return subprocess.check_output(command, env=environment, stderr=stderr, text=True).strip()

    return run


def entries(folder):
    return {file: file.stat().st_mtime_ns for file in (folder / "cache").glob("*.kernel")}


def test_a_kernel_is_compiled_again_only_if_what_it_contains_changes(run, tmp_path):
    def compiled(helpers, **settings):
        before = entries(tmp_path).items()
        answer = run(helpers=helpers, **settings)
        return answer, sorted(f.name.split("-")[0] for f, _ in entries(tmp_path).items() - before)

    both = ["__main__.both", "helpers.shifted"]
    assert compiled(HELPERS) == ("21.0", both)
    reworded = "# A comment.\n" + HELPERS.replace("Doubles", "Twice").replace("2.0, 1.0", "2.0, 5")
    assert compiled(reworded) == ("21.0", [])
    assert compiled(HELPERS.replace("2.0, 1.0", "3.0, 1.0")) == ("31.0", ["__main__.both"])
    assert compiled(HELPERS.replace("x + 1.0", "x + 2.0")) == ("22.0", ["helpers.shifted"])
    assert compiled(HELPERS.replace("x + 1.0", "int(x)")) == ("20", both)
    assert compiled(HELPERS, NUMBA_CPU_FEATURES="") == ("21.0", both)


def test_a_subroutine_can_print(run):
    helpers = HELPERS.replace("    return SCALE", "    print(x)\n    return SCALE")
    assert run(helpers=helpers).split() == run(helpers=helpers).split() == ["10.0", "21.0"]


def test_a_damaged_cache_is_rebuilt_and_a_terminal_is_told_of_compiling(run, tmp_path):
    def shown():
        screen, terminal = pty.openpty()
        assert run(stderr=terminal) == "21.0"
        os.write(terminal, b".")
        text = os.read(screen, 1000)
        os.close(screen), os.close(terminal)
        return text

    run()
    emptied, truncated = entries(tmp_path)
    emptied.write_bytes(b"")
    truncated.write_bytes(truncated.read_bytes()[:-100])
    assert shown().count(b"compiling") == 1
    assert shown() == b"."


def test_kernels_run_when_the_cache_folder_cannot_be_written(run, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "spare").mkdir()
    folders = {"FITWELL_CACHE_DIR": f"{tmp_path}/file/kernels", "TMPDIR": f"{tmp_path}/spare"}
    assert run(**folders) == "21.0"
    assert os.listdir(tmp_path / "spare") == []


def test_kernels_call_each_other_alike_when_compiled_loaded_and_interpreted(run, tmp_path):
    run(CALLS)
    compiled = entries(tmp_path)
    run(CALLS)
    run(CALLS, NUMBA_DISABLE_JIT="1")
    assert len(compiled) == 4
    assert entries(tmp_path) == compiled
