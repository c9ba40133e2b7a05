"""What the client does on the wire, against small servers of its own."""

import json
import multiprocessing
import pickle
import shutil
import ssl
import subprocess
import threading
import traceback
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

import fitwell
from fitwell.errors import Busy
from fitwell.library import api
from tests.serving import free_port, running_server

LINE = {"x": [0, 1, 2], "y": [1, 3, 5.5]}
BUSY = 503, "application/problem+json", Busy("Later.").problem()
FITTED = 200, "application/json", {"n": 3}
HANG_UP, SAY_NOTHING = "hang up", "say nothing"


@contextmanager
def scripted(*answers, retry_after=0, tls=None):
    """A server that gives these answers in turn. Yields its URL and the requests that it got."""
    script, requests, finished = iter(answers), [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            port = self.client_address[1]
            requests.append(SimpleNamespace(port=port, target=self.path, headers=self.headers))
            if (answer := next(script)) in (HANG_UP, SAY_NOTHING):
                self.close_connection = True
                finished.wait(0 if answer == HANG_UP else None)
                return
            status, media_type, document = answer
            body = json.dumps(document).encode()
            self.send_response_only(status)
            self.send_header("Content-Type", media_type)
            self.send_header("Content-Length", len(body))
            self.send_header("Retry-After", retry_after)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}", requests
        finally:
            finished.set()
            server.shutdown()


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the client would have slept."""
    asked = []
    monkeypatch.setattr(api, "time", SimpleNamespace(sleep=asked.append))
    return asked


def refusal(client):
    with pytest.raises(fitwell.FitwellError) as caught:
        client.fit("ols", **LINE)
    return caught.value


def test_a_busy_server_is_asked_again_on_the_same_connection(waits):
    with scripted(BUSY, BUSY, FITTED, FITTED) as (url, requests), fitwell.Client(url) as client:
        assert [client.fit("ols", **LINE).n for _ in range(2)] == [3, 3]
    assert [request.port for request in requests] == [requests[0].port] * 4


@pytest.mark.parametrize(("retry_after", "least"), [(0, 0), (3, 3), ("soon", 0)])
def test_a_server_that_stays_busy_is_left_longer_each_time(waits, retry_after, least):
    with (
        scripted(*[BUSY] * 5, retry_after=retry_after) as (url, requests),
        fitwell.Client(url, retries=4) as client,
    ):
        assert type(refusal(client)) is Busy
    assert (len(requests), len(waits)) == (5, 4)
    assert least < waits[0] < waits[1] < waits[2] < waits[3]


def test_a_server_that_asks_for_an_hour_is_not_waited_for(waits):
    with scripted(BUSY, retry_after=3600) as (url, _), fitwell.Client(url) as client:
        assert (type(refusal(client)), waits) == (Busy, [])


@pytest.mark.parametrize("silence", [HANG_UP, SAY_NOTHING])
def test_a_request_that_may_have_begun_is_never_sent_again(silence):
    with (
        scripted(silence, FITTED) as (url, requests),
        fitwell.Client(url, timeout=0.5) as client,
        pytest.raises(ConnectionError),
    ):
        client.fit("ols", **LINE)
    assert len(requests) == 1


def test_an_error_of_a_later_release_keeps_its_code_and_members():
    problem = Busy("New.", hint=1).problem() | {"code": "novel", "status": 422}
    with scripted((422, "application/problem+json", problem)) as (url, _), fitwell.Client(url) as c:
        error = refusal(c)
    assert error.problem()["hint"] == 1
    assert (error.code, str(error)) == ("novel", "New.")


@pytest.mark.parametrize(
    "answer",
    [
        (502, "text/html", ""),
        (403, "application/json", {"message": "Forbidden"}),
        (429, "application/json", {"message": "Too Many Requests"}),
        (504, "application/problem+json", {"type": "about:blank", "title": "Gateway Timeout"}),
        (302, "application/json", {}),
        (200, "application/json", "Please log in."),
    ],
)
def test_the_answer_of_a_gateway_is_a_connection_error(waits, answer):
    with (
        scripted(answer, answer) as (url, requests),
        fitwell.Client(url, retries=1) as client,
        pytest.raises(ConnectionError, match=f"{url}.*{answer[0]}"),
    ):
        client.fit("ols", **LINE)
    assert len(requests) == (2 if answer[0] == 429 else 1)


def test_no_server_is_a_connection_error():
    url = f"http://127.0.0.1:{free_port()}"
    with fitwell.Client(url) as client, pytest.raises(ConnectionError, match=url):
        client.fit("ols", **LINE)


def test_the_proxy_variables_are_obeyed(monkeypatch):
    with scripted(FITTED) as (proxy, passed), scripted(FITTED) as (url, direct):
        monkeypatch.setenv("http_proxy", proxy.replace("//", "//ann:p%40ss@"))
        for exempt in ("", "127.0.0.1"):
            monkeypatch.setenv("no_proxy", exempt)
            with fitwell.Client(url) as client:
                client.fit("ols", **LINE)
    assert [one.target for one in passed + direct] == [f"{url}/v1/fit/ols", "/v1/fit/ols"]
    assert passed[0].headers["Proxy-Authorization"] == "Basic YW5uOnBAc3M="


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_private_certificate_is_trusted_only_through_ca_file(tmp_path):
    certificate, key = tmp_path / "ca.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1", *files], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with scripted(FITTED, tls=tls) as (url, _):
        with fitwell.Client(url) as client, pytest.raises(ConnectionError, match="CERTIFICATE"):
            client.fit("ols", **LINE)
        with fitwell.Client(url, ca_file=certificate) as client:
            assert client.fit("ols", **LINE).n == 3


def test_the_key_is_sent():
    with running_server(api_keys="a-secret-key") as server:
        with fitwell.Client(server.url + "/", api_key="a-secret-key\n") as client:
            assert client.fit("ols", **LINE).n == 3
        with fitwell.Client(server.url) as client:
            error = refusal(client)
    assert error.code == "unauthorized"


@pytest.mark.parametrize(
    ("login", "key"), [("", "hush\nhush"), ("", "hush€"), ("", "hush"), ("ann:hush@", None)]
)
def test_no_error_shows_the_key(login, key):
    with pytest.raises((ValueError, ConnectionError)) as caught:
        fitwell.Client(f"http://{login}127.0.0.1:{free_port()}", key).fit("ols", **LINE)
    assert "hush" not in repr(caught.value) + "".join(traceback.format_exception(caught.value))


def slope_through(client, slope):
    return client.fit("ols", x=[0, 1, 2], y=[0, slope, 2 * slope]).weights[0]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_children_each_get_their_own_answers(server):
    def check(first):
        slopes = range(first, first + 20)
        assert [slope_through(client, one) for one in slopes] == pytest.approx(slopes)

    with fitwell.Client(server.url, timeout=60) as client:
        check(0)
        fork = multiprocessing.get_context("fork")
        children = [fork.Process(target=check, args=[100 * n]) for n in range(1, 5)]
        for child in children:
            child.start()
        check(1000)
        for child in children:
            child.join()
    assert [child.exitcode for child in children] == [0] * 4


def test_a_client_that_has_been_used_can_be_pickled(server):
    with fitwell.Client(server.url) as client:
        slope_through(client, 1)
        with pickle.loads(pickle.dumps(client)) as copy:
            assert slope_through(copy, 2) == pytest.approx(2)
