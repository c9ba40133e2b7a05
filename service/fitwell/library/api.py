"""The methods that the library and the client share. Each mirrors a route."""

from abc import ABC, abstractmethod
from typing import Any

from fitwell.errors import FitwellError
from fitwell.library.arguments import as_request
from fitwell.library.results import Call, Fit, Prediction, Result


class Api(ABC):
    @abstractmethod
    def answer(self, route: str, request: dict[str, Any]) -> Any:
        """The response of the route under `/v1/`. Arrays in both may be NumPy's."""

    def fit(self, kind: str, /, **request: Any) -> Fit:
        """Fit one data set, as `POST /v1/fit/{kind}` does."""
        return Fit(*self._call(f"fit/{kind}", request))

    def sweep(self, over: str, /, **request: Any) -> Result:
        """Choose a degree or a penalty by held-out error, as `POST /v1/sweep/{over}` does."""
        return Result(*self._call(f"sweep/{over}", request))

    def batch(self, **request: Any) -> Result:
        """Fit many series under one `spec`, as `POST /v1/batch` does."""
        return Result(*self._call("batch", request))

    def compare(self, **request: Any) -> Result:
        """Rank rival models of one data set, as `POST /v1/compare` does."""
        return Result(*self._call("compare", request))

    def predict(self, model: Any = None, **request: Any) -> Prediction:
        """Evaluate a fit, or its stored `model`, as `POST /v1/predict` does."""
        return Prediction(*self._call("predict", request | {"model": _document(model)}))

    def invert(self, model: Any = None, **request: Any) -> Result:
        """Read x off the curve of a fit or its stored `model`, as `POST /v1/invert` does."""
        return Result(*self._call("invert", request | {"model": _document(model)}))

    def _call(self, route: str, keywords: dict[str, Any]) -> tuple[Any, Call]:
        request, places = as_request(route, keywords)
        try:
            return self.answer(route, request), Call(self, route, request)
        except FitwellError as error:
            error.moved(places)
            raise


def _document(model: Any) -> Any:
    return model.response.get("model") if isinstance(model, Result) else model
