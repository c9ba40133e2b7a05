"""Compiled code as plain Python, for NUMBA_DISABLE_JIT=1.

Machine arithmetic gives infinity or NaN where Python's raises an error. So does NumPy's, which
therefore stands in for `float` and `math`.
"""

import inspect
import math
from collections.abc import Callable
from functools import update_wrapper, wraps
from types import FunctionType, SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.registry import cpu_target

_UFUNCS = (
    "acos acosh asin asinh atan atan2 atanh copysign cos cosh exp expm1 hypot ldexp"
    " log log10 log1p log2 sin sinh sqrt tan tanh"
)
_MATH = SimpleNamespace(**vars(math) | {name: getattr(np, name) for name in _UFUNCS.split()})
_MATH.pow = np.float_power
_MATH.frexp = lambda x: (np.frexp(x)[0], int(np.frexp(x)[1]))


class _Globals(dict[str, Any]):
    """A module's names, those that it defines later included."""

    def __init__(self, module: dict[str, Any]) -> None:
        super().__init__(module, math=_MATH, float=np.float64)
        self.module = module

    def __missing__(self, name: str) -> Any:
        return self.module[name]


def interpreted(function: Any) -> Callable[..., Any]:
    scope, defaults = _Globals(function.__globals__), function.__defaults__
    copy = FunctionType(function.__code__, scope, None, defaults, function.__closure__)
    return update_wrapper(copy, function)


def interpreted_kernel(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Callable[..., Any]:
    """A kernel in plain Python, which refuses the arguments that the compiled one would."""
    signature, body = inspect.signature(function), interpreted(function)

    @wraps(function)
    def run(*arguments: Any, **keywords: Any) -> Any:
        given = signature.bind(*arguments, **keywords).arguments
        for (name, value), kind in zip(given.items(), kinds, strict=True):
            if hasattr(kind, "in_python"):  # a table or a record: see `tables`
                given[name] = kind.in_python(value)
                continue
            found = numba.typeof(value)
            if cpu_target.typing_context.can_convert(found, kind) is None:
                raise TypeError(f"{function.__name__} takes `{name}` as {kind}, not {found}")
            if kind == types.float64:
                given[name] = np.float64(value)
        with np.errstate(all="ignore"):
            return _boxed(body(**given))

    run.argument_types = kinds  # type: ignore[attr-defined]
    return run


def _boxed(value: Any) -> Any:
    """A result with Python's own numbers, as compiled code returns them."""
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(_boxed, value))
    return value.item() if isinstance(value, np.number | np.bool) else value
