"""The command, in a process of its own, on files as instruments and programs save them."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from tests import reference


def command(*arguments, **env):
    script = [sys.executable, "-m", "fitwell", "fit", *map(str, arguments)]
    return subprocess.run(script, capture_output=True, encoding="utf-8", env=os.environ | env)


def named(expected):
    return [case | {"name": name} for name, case in expected.items()]


@pytest.mark.parametrize("case", reference.cases("files/expected", named))
def test_each_reference_file_gives_its_known_answer(case):
    path = reference.FOLDER / "files" / case["name"]
    run = command(path, "--json", "--spec", json.dumps(case["spec"]))
    assert (run.returncode, run.stderr) == (0, "")
    reference.check(200, json.loads(run.stdout), case["expect"])


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_file_may_have_labels_dates_and_groups(tmp_path, suffix):
    days = pd.date_range("2025-03-01", periods=12)
    rows = pd.DataFrame({"day": days, "soil": ["clay", "sand"] * 6, "site": [*"AAAAAABBBBBB"]})
    rows["y"] = 2.0 * rows.index + 5 * (rows.soil == "sand") + 3 * rows.index * (rows.site == "B")
    path = tmp_path / f"rows.{suffix}"
    getattr(rows, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path, index=False)
    run = command(path, "--json", "--spec", '{"columns": {"group": "site"}}')
    weights = {one["id"]: one["fit"]["weights"] for one in json.loads(run.stdout)["results"]}
    assert weights == {"A": pytest.approx([2, 5]), "B": pytest.approx([5, 5])}


def test_a_summary_is_utf_8_where_a_pipe_has_a_code_page_as_on_windows(tmp_path):
    (path := tmp_path / "rows.csv").write_text("время,y\n1,2\n2,4.1\n3,5.9\n", encoding="utf-8")
    run = command(path, PYTHONIOENCODING="cp1252")
    assert run.returncode == 0
    assert "─" in run.stdout and "время" in run.stdout
