"""The tails and quantiles of χ², t and F, by SciPy, for Python and for compiled code alike.

Noise that is known has infinite degrees of freedom, which makes t normal and q·F a χ².
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address
from scipy.special import cython_special

from fitwell.numerics.fingerprint import Linked
from fitwell.numerics.jit import jitable
from fitwell.numerics.simd import extend


class _Special(Linked):
    def __init__(self, name: str) -> None:
        self.name, self.symbol = name, f"fitwell.{name}"

    def link(self) -> object:
        binding.add_symbol(self.symbol, _address(self.name))
        return self.symbol


@cache
def _address(name: str) -> int:
    """Cython exports a function of several types once for each, under a numbered prefix."""
    (exported,) = (
        key
        for key, capsule in cython_special.__pyx_capi__.items()
        if key.removeprefix("__pyx_fuse_").lstrip("0123456789") == name
        and '"double (double' in repr(capsule)
    )
    return int(get_cython_function_address(cython_special.__name__, exported))


def _special(name: str) -> Callable[..., float]:
    """The function of this name in `scipy.special`, on floats."""
    target = _Special(name)

    def call(*arguments: float) -> float:
        return float(getattr(cython_special, target.name)(*map(float, arguments)))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        doubles = [context.cast(builder, value, kind, types.float64) for value, kind in pairs]
        skip_dispatch = ir.IntType(32)(0)  # Cython adds this argument to each such function
        kinds = [*[ir.DoubleType()] * len(doubles), skip_dispatch.type]
        prototype = ir.FunctionType(ir.DoubleType(), kinds)
        function = cgutils.get_or_insert_function(builder.module, prototype, target.symbol)
        return builder.call(function, [*doubles, skip_dispatch])

    extend(call, lambda *kinds: types.float64, lower)
    return call


_chdtrc, _fdtrc, _ndtri, _stdtr, _stdtrit = map(
    _special, ("chdtrc", "fdtrc", "ndtri", "stdtr", "stdtrit")
)


@jitable
def chi2_tail(chi2: float, dof: float) -> float:
    """The chance of a χ² at least this large."""
    return _chdtrc(dof, chi2)


@jitable
def f_tail(f: float, tested: float, dof: float) -> float:
    """The chance of an F at least this large, on `tested` and `dof` degrees of freedom."""
    return _chdtrc(tested, f * tested) if dof == math.inf else _fdtrc(tested, dof, f)


@jitable
def t_tails(t: float, dof: float) -> float:
    """The chance of a t at least this far from 0, on either side."""
    return _chdtrc(1.0, t * t) if dof == math.inf else 2.0 * _stdtr(dof, -abs(t))


@jitable
def t_quantile(level: float, dof: float) -> float:
    """How many standard errors a two-sided interval at `level` reaches. NaN if `dof` is 0."""
    tail = (1.0 - level) / 2.0
    return -(_ndtri(tail) if dof == math.inf else _stdtrit(dof, tail))
