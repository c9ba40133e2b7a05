"""Responses as Python objects."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from fitwell.errors import FitwellError
from fitwell.library.arguments import as_request
from fitwell.library.routes import Answer, Call, answer_here
from fitwell.results import table, text
from fitwell.results.fits import Fits, Results


def ask(answer: Answer, route: str, keywords: dict[str, Any]) -> tuple[Any, Call]:
    """What a `Result` is made of: the response to these keywords, and where it came from."""
    request, places = as_request(route, keywords)
    try:
        return answer(route, request), Call(answer, route, request)
    except FitwellError as error:
        error.moved(places)
        raise


class Members(dict[str, Any]):
    """An object of a response. `interval["lower"]` is also `interval.lower`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Result:
    """A response, whose members are its attributes.

    A list of measurements is a NumPy array, with NaN for null. Any other null is None.
    """

    def __init__(self, answer: dict[str, Any] | Fits, call: Call | None = None) -> None:
        """A fit that was made here is columns, and is written out only as far as it is read."""
        self._answer, self._call = answer, call
        self._summary: dict[str, Any] | None = None
        """The estimates and measures, which are all that most callers read."""

    @property
    def response(self) -> dict[str, Any]:
        if not isinstance(self._answer, dict):
            self._answer = self._answer.document(0)
        return self._answer

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._summary is None:
            answer = self._answer
            self._summary = answer if isinstance(answer, dict) else answer.summary(0)
        members = self._summary if name in self._summary and name != "model" else self.response
        if name not in members:
            raise AttributeError(f"This result has no `{name}`.")
        member = members[name]
        value = _as_json(member) if name == "model" else _converted(member, self._call)
        self.__dict__[name] = value
        return value

    def __getitem__(self, name: str) -> Any:
        if name not in self.response:
            raise KeyError(name)
        return getattr(self, name)

    def __contains__(self, name: object) -> bool:
        return name in self.response

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.response]

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the data and the connection that made it."""
        return type(self), (self.response,)

    def to_dict(self) -> dict[str, Any]:
        """The response, as the service would have sent it."""
        response: dict[str, Any] = _as_json(self.response)
        return response

    def to_table(self) -> dict[str, Any]:
        """Its main table as columns by name, which `pandas.DataFrame` and Polars take."""
        columns = table.table_of(self.response)
        return columns if isinstance(self, Prediction) else table.as_lists(columns)

    def __repr__(self) -> str:
        return text.of(self.response, self._level()).text()

    def _repr_html_(self) -> str:
        return text.of(self.response, self._level()).html()

    def _level(self) -> float | None:
        request = self._call.request if self._call else {}
        level: float | None = (request.get("spec") or request).get(
            "level", 0.95 if request else None
        )
        return level


class Fit(Result):
    """The response of a fit."""

    def predict(self, x: Any = None, **request: Any) -> "Prediction":
        """The curve at `x`, or at the rows of `data`. The keywords are those of `/v1/predict`."""
        return Prediction(*self._use("predict", request | {"x": x}))

    def invert(self, y: Any = None, **request: Any) -> Result:
        """The x at which the curve takes each `y`. The keywords are those of `/v1/invert`."""
        return Result(*self._use("invert", request | {"y": y}))

    def plot(self) -> Any:
        """A Plotly figure of the data, the curve, its confidence band and the residuals."""
        from fitwell.library.plot import plot

        if self._call is None:
            raise ValueError("A fit that was pickled no longer has its data to plot.")
        return plot(self.response, self._call)

    def _use(self, route: str, keywords: dict[str, Any]) -> tuple[Any, Call]:
        answer = self._call.answer if self._call else answer_here
        return ask(answer, route, keywords | {"model": self.response.get("model")})


class Prediction(Result):
    """The response of `predict`. As an array or a sequence, it is its `predictions`."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.predictions, dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.predictions)

    def __iter__(self) -> Iterator[float]:
        yield from self.predictions

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else self.predictions[key]


def _converted(value: Any, call: Call | None) -> Any:
    """The same objects, whether they came from a solver or through JSON."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        if "model" in value or ("condition_numbers" in value and "kind" in value):
            return Fit(value, call)
        return Members({name: _converted(member, call) for name, member in value.items()})
    if isinstance(value, Results):
        value = value[:]
    if not isinstance(value, list | tuple):
        return value
    if value and _is_measured(value):
        return np.array(value, float)
    if call and "spec" in call.request and call.series is None:  # one item for each series
        return [_converted(item, call._replace(series=at)) for at, item in enumerate(value)]
    return [_converted(item, call) for item in value]


def _is_measured(items: Any) -> bool:
    first = items[0]
    if isinstance(first, list | np.ndarray):
        return len(first) > 0 and _is_measured(first)
    return first is None or isinstance(first, float)


def _as_json(value: Any) -> Any:
    def listed(items: Any) -> Any:
        return items[:] if isinstance(items, Results) else items.tolist()

    return orjson.loads(orjson.dumps(value, listed, orjson.OPT_SERIALIZE_NUMPY))
