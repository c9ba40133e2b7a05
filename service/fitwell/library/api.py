"""The library's methods, in this process or through a server. A client loads no compiler."""

import math
import os
import time
import unicodedata
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from random import SystemRandom
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import numpy as np
import orjson

from fitwell.data import default_names
from fitwell.errors import FitwellError, error_from
from fitwell.library.arguments import as_table, plain
from fitwell.library.results import Fit, Prediction, Result, ask
from fitwell.library.routes import answer_here

# From this many numbers on, Arrow's bytes are quicker to write and read than JSON's digits.
_ARROW_NUMBERS = 50_000
_ARRAYS = ("x", "points", "y", "sample_weight", "sigma", "sigma_x", "cluster")
_OF_A_TABLE = frozenset({"columns", "drop_missing", "missing", "series"})
# Too Many Requests and Service Unavailable: the work was not begun, so it may be asked for again.
_TURNED_AWAY = (429, 503)
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 60.0


class Api:
    """A method for each route. They answer in this process, unless this is a `Client`."""

    _answer = staticmethod(answer_here)

    def fit(self, kind: str, /, **request: Any) -> Fit:
        """Fit one data set, as `POST /v1/fit/{kind}` does."""
        return Fit(*ask(self._answer, f"fit/{kind}", request))

    def sweep(self, over: str, /, **request: Any) -> Result:
        """Choose a degree or a penalty by held-out error, as `POST /v1/sweep/{over}` does."""
        return Result(*ask(self._answer, f"sweep/{over}", request))

    def batch(self, **request: Any) -> Result:
        """Fit many series under one `spec`, as `POST /v1/batch` does."""
        return Result(*ask(self._answer, "batch", request))

    def compare(self, **request: Any) -> Result:
        """Rank rival models of one data set, as `POST /v1/compare` does."""
        return Result(*ask(self._answer, "compare", request))

    def predict(self, model: Any = None, **request: Any) -> Prediction:
        """Evaluate a fit, or its stored `model`, as `POST /v1/predict` does."""
        return Prediction(*ask(self._answer, "predict", request | {"model": _document(model)}))

    def invert(self, model: Any = None, **request: Any) -> Result:
        """Read x off the curve of a fit or its stored `model`, as `POST /v1/invert` does."""
        return Result(*ask(self._answer, "invert", request | {"model": _document(model)}))


def _document(model: Any) -> Any:
    return model.response.get("model") if isinstance(model, Result) else model


class Client(Api):
    """The library's methods, over HTTP.

    It keeps its connections. Threads may share it, and it may be pickled or cross a fork. A request
    that is turned away as `busy` is sent again, at most `retries` times. `timeout` is in seconds,
    and None waits for ever. `ca_file` holds the certificates to trust instead of the system's.
    """

    def __init__(
        self,
        url: str = "http://localhost:8000",
        api_key: str | None = None,
        *,
        retries: int = 5,
        timeout: float | None = None,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        if urlsplit(url).password is not None:
            raise ValueError("`url` must not hold a password. Give the key as `api_key`.")
        self.url = url.rstrip("/")
        self._headers = {} if api_key is None else {"Authorization": _bearer(api_key)}
        self._retries, self._timeout = retries, timeout
        self._ca_file = None if ca_file is None else os.path.abspath(ca_file)
        self._pools: dict[int, Any] = {}

    def close(self) -> None:
        if (pool := self._pools.pop(os.getpid(), None)) is not None:
            pool.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_pools": {}}

    def _answer(self, route: str, request: dict[str, Any]) -> Any:
        if route == "fit/file":
            return self._upload(route, request.get("file", b""), request.get("spec", {}))
        if request.get("data") is not None:
            return self._upload_table(route, request)
        if (features := _large_features(route, request)) is not None:
            try:
                response = self._upload_table(route, as_table(route, request, features)[0])
                return {name: value for name, value in response.items() if name != "columns"}
            except FitwellError as error:
                # Sent again as JSON, it is refused in terms of the caller's arrays.
                if error.status != 422:
                    raise
        return self._post(route, _json(request))

    def _upload_table(self, route: str, request: dict[str, Any]) -> Any:
        spec = dict(request)
        if type(table := spec.pop("data")) is not memoryview:
            from fitwell.frames import to_stream

            table = to_stream(table)
        try:
            return self._upload(route, table, spec)
        except FitwellError as error:
            raise error.moved({"/spec": "", "/file": "/data"}) from None

    def _upload(self, route: str, file: Any, spec: Any) -> Any:
        from urllib3 import encode_multipart_formdata

        parts: Any = {"spec": _json(spec), "file": ("table", file, "application/octet-stream")}
        return self._post(route, *encode_multipart_formdata(parts))

    def _post(self, route: str, body: bytes, media_type: str = "application/json") -> Any:
        response = self._send(route, body, media_type)
        for attempt in range(self._retries):
            if (wait := _wait_after(response, attempt)) is None:
                break
            time.sleep(wait)
            response = self._send(route, body, media_type)
        return self._read(response)

    def _send(self, route: str, body: bytes, media_type: str) -> Any:
        """Once only. A request that timed out may still be running, and one whose connection died
        may be what killed the worker."""
        from urllib3.exceptions import HTTPError

        headers = self._headers | {"Content-Type": media_type}
        try:
            return self._pool().urlopen(
                "POST", f"{self.url}/v1/{route}", redirect=False, body=body, headers=headers
            )
        except HTTPError as error:
            raise ConnectionError(f"No answer from {self.url}: {error}") from error

    def _read(self, response: Any) -> Any:
        """A gateway in front of the service answers too, and often in JSON."""
        try:
            document = orjson.loads(response.data)
        except orjson.JSONDecodeError:
            document = None
        if isinstance(document, dict):
            if response.status == 200:
                return document
            if str(document.get("type")).startswith("urn:fitwell:problem:"):
                raise error_from(document)
        raise ConnectionError(
            f"{self.url} answered with status {response.status}, but the answer is not Fitwell's. "
            "Check the address, and any proxy or gateway on the way."
        )

    def _pool(self) -> Any:
        """Each process has its own. A connection that two share gives each the other's answers."""
        process = os.getpid()
        if (pool := self._pools.get(process)) is None:
            pool = self._pools.setdefault(process, self._new_pool())
        return pool

    def _new_pool(self) -> Any:
        from urllib.request import getproxies, proxy_bypass

        import urllib3

        options: dict[str, Any] = {"timeout": self._timeout, "ca_certs": self._ca_file}
        options |= {"maxsize": 16, "retries": False}
        target, proxies = urlsplit(self.url), getproxies()
        address = proxies.get(target.scheme) or proxies.get("all")
        if not address or proxy_bypass(target.netloc):
            return urllib3.PoolManager(**options)
        proxy = urlsplit(address if "://" in address else f"http://{address}")
        login, _, host = proxy.netloc.rpartition("@")
        headers = urllib3.make_headers(proxy_basic_auth=unquote(login) or None)
        return urllib3.ProxyManager(f"{proxy.scheme}://{host}", proxy_headers=headers, **options)


def _bearer(api_key: str) -> str:
    """Python's own refusal of a header quotes it, and with it the key."""
    key = api_key.strip()  # one that was read from a file ends its line
    if not (key.isascii() and key.isprintable()):
        raise ValueError("`api_key` must be one line of ASCII text.")
    return f"Bearer {key}"


def _wait_after(response: Any, attempt: int) -> float | None:
    """The seconds until a request should be sent again, or None if it should not.

    The wait doubles, and is partly random so that the clients of a busy server spread out.
    """
    if response.status not in _TURNED_AWAY:
        return None
    from urllib3 import Retry
    from urllib3.exceptions import InvalidHeader

    asked = 0.0
    with suppress(InvalidHeader):
        asked = Retry().get_retry_after(response) or 0.0
    backoff = min(_FIRST_WAIT * 2**attempt, _LONGEST_WAIT / 2)
    return None if asked > _LONGEST_WAIT else asked + backoff * SystemRandom().uniform(1, 2)


def _json(request: Any) -> bytes:
    return orjson.dumps(_spelt_out(request), _writable, orjson.OPT_SERIALIZE_NUMPY)


def _spelt_out(value: Any) -> Any:
    """orjson writes NaN as null, which would turn a bad option into an absent one."""
    if isinstance(value, dict):
        return {key: one if key == "model" else _spelt_out(one) for key, one in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return list(map(_spelt_out, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _writable(value: Any) -> Any:
    """What the server cannot take goes as an object, which it then refuses by its place."""
    if isinstance(value, np.timedelta64):  # which NumPy counts among the integers
        return {}
    if isinstance(value, Real | Decimal):
        return float(value)
    converted = value.tolist() if isinstance(value, np.ndarray) else plain(value, "")
    return {} if converted is value else converted


def _large_features(route: str, request: dict[str, Any]) -> dict[str, Any] | None:
    """The columns of a large `x` by name, if a table of them would mean just what the arrays do."""
    x = request.get("points", request.get("x"))
    if not isinstance(x, np.ndarray) or x.size < _ARROW_NUMBERS or x.ndim > 2:
        return None
    if route == "batch" or not _OF_A_TABLE.isdisjoint(request):
        return None
    # A table may have gaps, booleans and categories, where arrays are refused for them.
    arrays = [request[name] for name in _ARRAYS if request.get(name) is not None]
    if not all(isinstance(one, np.ndarray | float) and np.isfinite(one).all() for one in arrays):
        return None
    model = request.get("model")
    if route == "predict" and (not isinstance(model, dict) or model.get("levels")):
        return None
    features = x.reshape(len(x), -1).T
    names = model.get("features") if isinstance(model, dict) else request.get("feature_names")
    names = default_names(len(features)) if names is None else names
    if not all(map(_survives_as_header, names)) or not len(set(names)) == len(names) == len(
        features
    ):
        return None
    return dict(zip(names, features, strict=True))


def _survives_as_header(name: Any) -> bool:
    """A table's names are tidied, and `feature_names` are not."""
    return isinstance(name, str) and name == unicodedata.normalize("NFC", " ".join(name.split()))
