"""Python's many spellings of a request as JSON's few, but with arrays left to NumPy.

The library and `Client` both start from what `as_request` gives. Arrow is slow to import, so
`fitwell.frames` is imported only for what NumPy cannot convert.
"""

import os
from collections.abc import Mapping, Set
from datetime import date, timedelta
from itertools import chain
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from fitwell.arrays import Array
from fitwell.data import default_names
from fitwell.errors import FitwellError, InvalidFile, InvalidRequest, pointer_to

_UNCHANGED = frozenset({str, float, int, bool, type(None)})
_FLOAT64 = np.dtype(np.float64)
_TIMES = (date, timedelta, np.datetime64, np.timedelta64)
# The fields beside `x` that have a value for each row, and that a table has a column for.
_BY_ROW = ("y", "sample_weight", "sigma", "sigma_x", "cluster")
_ALIGNED = ("data", "x", "points", *_BY_ROW, "fold_ids")
_WITHOUT_ONE_TABLE = ("batch", "fit/global")


def as_request(route: str, keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The request, and for `FitwellError.moved` the caller's places for what was put in a table."""
    for value in keywords.values():
        if (kind := type(value)) is np.ndarray:
            is_plain = value.dtype is _FLOAT64 and value.ndim
        elif kind is dict:
            is_plain = {*map(type, value)} == {str} and {*map(type, value.values())} <= _UNCHANGED
        else:
            is_plain = kind in _UNCHANGED
        if not is_plain:
            break
    else:
        if "data" not in keywords and "file" not in keywords:
            return keywords, {}
    _require_one_index(keywords, "")
    request = dict(keywords)
    places: dict[str, str] = {}
    for field in request.keys() & {"data", "file"}:
        request[field] = _read_if_file(request[field], field)
    x, has_y = request.get("x"), request.get("y") is not None
    takes_a_table = route == "predict" or (has_y and route not in _WITHOUT_ONE_TABLE)
    if takes_a_table and request.get("data") is None and (_is_frame(x) or _is_categorical(x)):
        request, places = as_table(route, request, _features(x, request, route))
    return _fields(request, ""), places


def as_table(
    route: str, request: dict[str, Any], features: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    """A request with these features, and its other arrays beside them, in `data`."""
    rest = {k: v for k, v in request.items() if k not in ("x", "points", "feature_names")}
    data, places = dict(features), {}
    roles: dict[str, Any] = {} if route == "predict" else {"x": list(features)}

    def add(field: str, name: str, values: Any) -> str:
        while name in data:
            name += "_"
        data[name] = values
        places[pointer_to("data", name)] = places[f"/columns/{field}"] = f"/{field}"
        return name

    for field in _BY_ROW:
        values: Any = rest.get(field)
        if not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
            continue
        del rest[field]
        if field == "sigma_x":
            columns = enumerate(_deviations(values, list(features)))
            roles[field] = [add(field, f"sigma_x{at + 1}", column) for at, column in columns]
        else:
            roles[field] = add(field, field, values)
    chosen = rest.get("columns") or {}
    rest |= {"data": data, "columns": {**chosen, **roles} if isinstance(chosen, dict) else chosen}
    return rest, places | {"/data": "/x", "/columns/x": "/x"}


def _features(x: Any, request: dict[str, Any], route: str) -> dict[str, Any]:
    """The columns of a frame, or one categorical column, by the names that the fit gives them."""
    if route == "predict" and _is_frame(x):
        return _with_index(x, "/x")
    columns = _named_columns(x, "/x") if _is_frame(x) else {"x": x}
    names = request.get("feature_names")
    if route == "predict" and isinstance(request.get("model"), Mapping):
        names = request["model"].get("features")
    if names is None:
        return columns
    names = plain(names, "/feature_names")
    are_names = isinstance(names, list) and set(map(type, names)) == {str}
    if not are_names or not len(set(names)) == len(names) == len(columns):
        raise InvalidRequest(
            f"`feature_names` needs {len(columns)} different names, one for each column of `x`.",
            "/feature_names",
        )
    return dict(zip(names, columns.values(), strict=True))


def _named_columns(frame: Any, pointer: str) -> dict[str, Any]:
    """A frame that was made of a bare array has numbers for names, and gets the usual ones."""
    from fitwell.frames import own_columns

    pairs = own_columns(frame)
    if hasattr(frame, "iloc") and frame.columns.dtype.kind == "i":
        numbered = [str(index) for index in range(len(pairs))]
        if [name for name, _ in pairs] == numbered:
            return dict(zip(default_names(len(pairs)), (one for _, one in pairs), strict=True))
    if len(columns := dict(pairs)) < len(pairs):
        raise InvalidRequest("The data frame has two columns of one name. Rename one.", pointer)
    return columns


def _deviations(sigma_x: Any, features: list[str]) -> list[Any]:
    """The columns of `sigma_x`: by name if they are named as the features, and else in order."""
    if not _is_frame(sigma_x):
        try:
            return list(np.atleast_2d(np.asarray(sigma_x, np.float64).T))
        except (TypeError, ValueError):
            raise InvalidRequest("`sigma_x` must be numbers shaped like `x`.", "/sigma_x") from None
    columns = _named_columns(sigma_x, "/sigma_x")
    return [columns[name] for name in (features if columns.keys() == set(features) else columns)]


def _fields(members: Mapping[Any, Any], pointer: str) -> dict[str, Any]:
    """An object of the request, which `pointer` leads to."""
    fields: dict[str, Any] = {}
    for key, value in members.items():
        name = str(key)
        if type(value) in _UNCHANGED or (not pointer and name in ("data", "file", "model")):
            fields[name] = value
            continue
        place = f"{pointer}/{name}"
        if (name == "predict_at" or place in ("/validation/x", "/validation/data")) and (
            _is_frame(value) or isinstance(value, Mapping)
        ):
            fields[name] = _json_table(value, place)
        elif _is_frame(value):
            columns = _named_columns(value, place)
            fields[name] = _matrix(columns, place)
            if name == "x" and members.get("feature_names") is None:
                fields["feature_names"] = list(columns)
        elif name == "cluster" and hasattr(value, "__len__") and not isinstance(value, Mapping):
            fields[name] = _labels(value)
        elif name == "x" and _is_categorical(value):
            fields[name] = _matrix({"x": value}, place)
        else:
            fields[name] = plain(value, place)
    return fields


def plain(value: Any, pointer: str) -> Any:
    """Any value as one of JSON's, or as an array of float64."""
    if type(value) in _UNCHANGED:
        return value
    if type(value) is np.ndarray and value.dtype is _FLOAT64 and value.ndim:
        return value
    if isinstance(value, Mapping):
        if pointer == "/validation" or pointer.startswith("/series/"):
            _require_one_index(value, pointer)
        return _fields(value, pointer)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple | range | Set):
        items = list(value)
        if items and isinstance(items[0], Mapping) and not _are_plain(items):
            return [plain(item, f"{pointer}/{index}") for index, item in enumerate(items)]
        return _times(items) if items and isinstance(items[0], _TIMES) else items
    return _array(value) if hasattr(value, "__array__") else value


def _are_plain(objects: list[Any]) -> bool:
    """Whether many series need no conversion. Asking each in Python would outlast their fits."""
    if set(map(type, objects)) != {dict}:
        return False
    values = list(chain.from_iterable(map(dict.values, objects)))
    if not set(map(type, values)) <= _UNCHANGED | {list, np.ndarray}:
        return False
    arrays = filter(np.ndarray.__instancecheck__, values)
    firsts = map(itemgetter(0), filter(None, filter(list.__instancecheck__, values)))
    has_times = any(issubclass(kind, _TIMES) for kind in set(map(type, firsts)))
    return set(map(attrgetter("dtype"), arrays)) <= {_FLOAT64} and not has_times


def _array(value: Any) -> Any:
    array = np.asarray(value)
    kind = array.dtype.kind
    if kind in "mM" and array.ndim:
        array = np.reshape(_times(array.ravel()), array.shape)
    elif kind == "O" and _holds_times(value, array):  # as those with a zone are, and periods
        return _times(value)
    elif kind == "O" and {bool} <= set(map(type, array.flat)) <= {bool, int, float}:
        # The values of a frame with the columns of `get_dummies`. In a list, true is no number.
        array = array.astype(np.float64)
    elif kind not in "biuf":
        return (value if isinstance(value, np.ndarray) else array).tolist()
    if isinstance(value, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(value), np.nan, array)
    return np.asarray(array, np.float64, order="C") if array.ndim else array.item()


def _holds_times(value: Any, cells: np.ndarray) -> bool:
    has_periods = hasattr(getattr(value, "dtype", None), "freq")
    return cells.ndim == 1 and len(cells) > 0 and (has_periods or isinstance(cells[0], _TIMES))


def _times(values: Any) -> Any:
    """Days, as in a table. If some are no times, the request's check names the first."""
    from fitwell.frames import to_numbers

    if isinstance(values, list) and isinstance(values[0], np.generic):
        values = np.array(values)
    numbers = to_numbers(values)
    return list(values) if numbers is None else numbers


def _labels(values: Any) -> Any:
    """Labels as numbers from 0. As float64, integers from 2⁵³ up would run together."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu" and values.ndim == 1:
        return np.unique(values, return_inverse=True)[1].astype(np.float64)
    if isinstance(values, str) or getattr(values, "ndim", 1) != 1:
        return plain(values, "/cluster")
    from pyarrow import ArrowNotImplementedError

    from fitwell.frames import to_codes

    try:
        return to_codes(values)
    except ArrowNotImplementedError:  # such as lists, which the request's check then refuses
        return plain(values, "/cluster")


def _matrix(columns: dict[str, Any], pointer: str) -> Array:
    """A frame's columns side by side, for a field that can hold only numbers."""
    from fitwell.frames import to_numbers

    numbers = {name: to_numbers(values) for name, values in columns.items()}
    for name in (name for name, values in numbers.items() if values is None):
        raise InvalidRequest(
            f"Column `{name[:60]}` is a category or text, but only numbers and times can stand "
            "here. Put all the rows in one table, in `data`.",
            pointer,
        )
    arrays = [values for values in numbers.values() if values is not None]
    return np.column_stack(arrays) if arrays else np.empty(0)


def _json_table(table: Any, pointer: str) -> dict[str, Any]:
    """A second table of a request, which has room for only one upload."""
    from fitwell.frames import to_json_column

    return {name: to_json_column(values) for name, values in _with_index(table, pointer).items()}


def _with_index(table: Any, pointer: str) -> dict[str, Any]:
    """All the columns among which a fit may find its features, as it may have in `data`."""
    from fitwell.frames import columns_of

    try:
        columns = dict(columns_of(table))
    except FitwellError as error:
        raise error.moved({"/data": pointer}) from None
    return columns | (_named_columns(table, pointer) if _is_frame(table) else {})


def _is_frame(value: Any) -> bool:
    is_table = hasattr(value, "iloc") or hasattr(value, "__arrow_c_stream__")
    return is_table and hasattr(type(value), "columns")


def _is_categorical(value: Any) -> bool:
    """Whether this is one categorical column of pandas, Polars or Arrow."""
    kind = getattr(value, "dtype", getattr(value, "type", None))
    return hasattr(kind, "categories") or hasattr(kind, "index_type")


def _require_one_index(fields: Mapping[Any, Any], pointer: str) -> None:
    """pandas pairs rows by their labels, and a fit by their places. The two must agree."""
    data = fields.get("data")
    named = [(name, f"/{name}", fields[name]) for name in _ALIGNED if name in fields]
    if isinstance(data, Mapping):
        named += [(name, pointer_to("data", str(name)), one) for name, one in data.items()]
    indexed = [(name, place, one.index) for name, place, one in named if hasattr(one, "iloc")]
    for name, place, index in indexed[1:]:
        first, _, expected = indexed[0]
        if len(index) == len(expected) and not index.equals(expected):
            raise InvalidRequest(
                f"`{name}` and `{first}` have different indexes, so their rows may not belong "
                "together. Align them with `reindex`, or pair them in order with `to_numpy`.",
                pointer + place,
            )


def _read_if_file(value: Any, field: str) -> Any:
    """A file as its bytes, as if it had been uploaded. Any other table stays as it is."""
    if isinstance(value, str | os.PathLike):
        try:
            value = Path(value).expanduser().read_bytes()
        except OSError as error:
            raise InvalidFile(f"Cannot read {value}: {error.strerror}.", f"/{field}") from None
    return memoryview(value) if isinstance(value, bytes | bytearray) else value
