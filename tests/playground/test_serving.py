import subprocess
import sys
from importlib.resources import files

import pytest

SCRIPT = "/playground/plotly.min.js"


def test_the_page_may_run_only_its_own_scripts(client):
    response = client.get("/")
    policy = dict(
        part.split(" ", 1) for part in response.headers["content-security-policy"].split("; ")
    )
    assert response.headers["content-type"] == "text/html; charset=utf-8"
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert policy["script-src"] == policy["connect-src"] == "'self'"
    assert not any("unsafe" in sources for sources in policy.values())


@pytest.mark.parametrize(
    ("accepted", "encoding"),
    [("gzip, br", "gzip"), ("br, gzip;q=0.5", "gzip"), ("identity", None), ("gzip;q=0, br", None)],
)
def test_plotly_comes_from_its_package_compressed_if_accepted(client, accepted, encoding):
    response = client.get(SCRIPT, headers={"Accept-Encoding": accepted})
    assert response.content == (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    assert response.headers.get("content-encoding") == encoding
    assert (response.num_bytes_downloaded < len(response.content) / 2) == bool(encoding)


@pytest.mark.parametrize("path", ["/", SCRIPT, "/playground/views/card.js"])
def test_a_cached_file_is_sent_again_only_if_it_differs(client, path):
    tag = client.head(path).headers["etag"]
    other = client.head("/playground/main.js").headers["etag"]
    assert client.get(path, headers={"If-None-Match": tag}).status_code == 304
    assert client.get(path, headers={"If-None-Match": other}).status_code == 200


@pytest.mark.parametrize("name", ["missing.js", "types.d.ts", "views", "%2e%2e/settings.py"])
def test_only_the_pages_files_are_served(client, name):
    assert client.get(f"/playground/{name}").json()["code"] == "not_found"


def test_the_server_does_not_import_plotly():
    script = (
        "import sys, fastapi, fitwell.server.app as app\n"
        "app.add_playground(fastapi.FastAPI())\n"
        "print('plotly' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
