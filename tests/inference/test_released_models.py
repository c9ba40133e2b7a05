"""A model that a release returned opens in every later one. Add files here; never edit one."""

import json
from pathlib import Path

import numpy as np
import pytest

RELEASED = [
    pytest.param(case, id=f"{file.stem}-{name}")
    for file in sorted((Path(__file__).parent / "released").glob("*.json"))
    for name, case in json.loads(file.read_text(encoding="utf-8")).items()
]


def test_the_current_format_is_on_file(client):
    model = client.post("/v1/fit/ols", json={"x": [0, 1], "y": [1, 3]}).json()["model"]
    assert model["format"] in {case.values[0]["model"]["format"] for case in RELEASED}


@pytest.mark.parametrize("case", RELEASED)
def test_a_stored_model_answers_as_a_fresh_fit_of_its_data_does(client, case):
    fresh = client.post(case["route"], json=case["request"]).json()["model"]
    then, now = (
        client.post("/v1/predict", json=case["predict"] | {"model": model}).json()
        for model in (case["model"], fresh)
    )
    for member in ("warnings", "columns"):
        assert then.pop(member, None) == now.pop(member, None)
    assert then.keys() == now.keys()
    for name, values in now.items():
        np.testing.assert_allclose(np.array(then[name], float), np.array(values, float), rtol=1e-7)
