"""Work that starts on the event loop gives the answer that it would give in a thread."""

import asyncio
import json
import time
from dataclasses import replace

import pytest

from fitwell.limits import DEFAULT_LIMITS
from fitwell.runtime.budget import checkpoint, if_time_allows, reserve
from fitwell.server.endpoint import Endpoint
from fitwell.server.jobs import JobPool
from fitwell.server.operations import OPERATIONS
from fitwell.server.settings import Settings


async def answer_of(handler):
    body, inbox, sent = json.dumps(OPERATIONS[0].example).encode(), asyncio.Queue(), asyncio.Queue()
    inbox.put_nowait({"type": "http.request", "body": body})
    scope = {
        "named_headers": {b"content-length": b"%d" % len(body)},
        "state": {"in_flight": ()},
    }
    endpoint = Endpoint(
        replace(OPERATIONS[0], handler=handler), JobPool(Settings()), DEFAULT_LIMITS
    )
    await endpoint(scope, inbox.get, sent.put)
    sent.get_nowait()
    return json.loads(sent.get_nowait()["body"])


@pytest.mark.parametrize(("seconds", "size"), [(6e-4, 0), (1.2e-3, 0), (5e-3, 0), (0, 10**7)])
def test_optional_work_is_never_cut_short_by_the_event_loop(seconds, size):
    def optional():
        reserve(size)
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            checkpoint()
        return "whole"

    def handler(request, job):
        return if_time_allows(lambda: if_time_allows(optional))

    assert asyncio.run(answer_of(handler)) == "whole"
