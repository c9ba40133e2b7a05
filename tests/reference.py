"""Data with known answers. It lives beside the checkout, and tests skip visibly without it."""

import json
import math
import os
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(
    os.environ.get("FITWELL_REFERENCE") or Path(__file__).parents[2] / "shared" / "reference"
)
ABSENT = f"no reference data in {FOLDER}"


def load(name):
    """The content of one reference file."""
    path = FOLDER / f"{name}.json"
    if not path.exists():
        pytest.skip(ABSENT)
    return json.loads(path.read_text(encoding="utf-8"))


def cases(name, select=lambda content: content):
    """Parameters for `pytest.mark.parametrize`: one for each problem of a file."""
    if not (FOLDER / f"{name}.json").exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason=ABSENT))]
    problems = select(load(name))
    return [pytest.param(case, id=case.get("name", str(i))) for i, case in enumerate(problems)]


def digits(estimates, certified, cap=15.0):
    """Correct digits of the worst estimate. The error is absolute where the truth is 0."""
    estimates, certified = np.asarray(estimates, float), np.asarray(certified, float)
    worst = np.max(np.abs(estimates - certified) / np.where(certified == 0, 1, np.abs(certified)))
    if not math.isfinite(worst):
        return 0.0
    return cap if worst == 0 else min(cap, max(0.0, -math.log10(worst)))


def at_path(answer, path):
    """The member of a response at a dotted path."""
    for step in path.split("."):
        answer = answer[int(step) if isinstance(answer, list) else step]
    return answer


def check(status, answer, expect):
    """Hold a response to a case's `expect`, whose format the reference folder's README gives."""
    assert status == expect.get("status", 200), answer
    if "code" in expect or status == 200:
        assert answer.get("code") == expect.get("code")
    if "mentions" in expect:
        assert expect["mentions"] in answer["detail"] + json.dumps(answer["errors"])
    wanted = dict(expect.get("values", {}))
    for term, members in expect.get("terms", {}).items():
        place = [name.replace(" ", "") for name in answer["terms"]].index(term.replace(" ", ""))
        wanted |= {f"{member}.{place}": value for member, value in members.items()}
    for path, value in wanted.items():
        found = at_path(answer, path)
        if isinstance(value, int | float) and found is not None:
            allowed = expect.get("atol", 0) + expect.get("rtol", 0) * abs(value)
            assert abs(found - value) <= allowed, (path, found, value)
        else:
            assert found == value, path
    for path, (low, high) in expect.get("between", {}).items():
        assert low <= at_path(answer, path) <= high, path
    codes = [warning["code"] for warning in answer.get("warnings", ())]
    assert "warning" not in expect or expect["warning"] in codes
    assert expect.get("no_warning") not in codes
