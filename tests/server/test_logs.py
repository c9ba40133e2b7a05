"""A log that cannot be written loses its lines, and nothing else."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

PROGRAM = """
import logging.config
from fitwell.server import monitoring
logging.config.dictConfig(monitoring.logging_config("info"))
for _ in range(2000):  # more than a pipe holds
    monitoring.write_lines("info", "request", [{"status": 200}] * 3)
    logging.getLogger("uvicorn.error").info("Started")
print("alive")
"""


@pytest.mark.parametrize("fault", ["reader gone", "reader stopped", "disk full"])
def test_a_process_outlives_its_log(fault):
    if fault == "disk full" and not os.path.exists("/dev/full"):
        pytest.skip("this system has no /dev/full")
    with ExitStack() as stack:
        reader, log = map(stack.enter_context, map(open, os.pipe(), ("rb", "wb")))
        if fault == "reader gone":
            reader.close()
        if fault == "disk full":
            log = stack.enter_context(open("/dev/full", "wb"))
        command = [sys.executable, "-c", PROGRAM]
        assert subprocess.check_output(command, stderr=log, timeout=60) == b"alive\n"
