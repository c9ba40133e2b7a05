"""The two ways to declare compiled code.

A `kernel` has one fixed signature. Its first call loads it from disk, or else compiles it. Python
calls it, and so may compiled code, which then shares its machine code. A `subroutine` is called
only from compiled code, and is copied into each kernel that uses it.

With NUMBA_DISABLE_JIT=1 both are plain Python, to be stepped through with every index checked.
"""

import inspect
import math
from collections.abc import Callable
from functools import cache, update_wrapper, wraps
from types import FunctionType, SimpleNamespace
from typing import Any, NewType, TypeVar, cast
from weakref import WeakValueDictionary

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typeconv import Conversion
from numba.core.typing import templates
from numba.extending import lower_builtin, lower_cast, models, register_jitable, register_model

from fitwell.numerics.compiler import Kernel, Subroutine, call_address

F = TypeVar("F", bound=Callable[..., Any])

# Types for signatures. A read-only type accepts writable arrays too.
FLOAT, INT, BOOL, NONE = types.float64, types.int64, types.boolean, types.none
VECTOR = types.Array(FLOAT, 1, "C", readonly=True)
MATRIX = types.Array(FLOAT, 2, "C", readonly=True)
CUBE = types.Array(FLOAT, 3, "C", readonly=True)
INTS = types.Array(INT, 1, "C", readonly=True)
INT_MATRIX = types.Array(INT, 2, "C", readonly=True)
VECTOR_OUT, MATRIX_OUT, INTS_OUT = FLOAT[::1], FLOAT[:, ::1], INT[::1]
# A matrix for each series.
MATRICES, MATRICES_OUT = types.Array(FLOAT, 3, "C", readonly=True), FLOAT[:, :, ::1]

# Lets sums vectorise. Full fastmath would also assume that there is no NaN or infinity.
REORDER = frozenset({"reassoc", "contract"})

_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(
    *arguments: Any,
    allocates: bool = True,
    brief: bool = False,
    fastmath: frozenset[str] = frozenset(),
) -> Callable[[F], F]:
    """Compile a function for these argument types. It runs without the GIL.

    One that neither makes nor returns arrays is called faster with `allocates=False`. A `brief` one
    keeps the GIL, since getting it back from another thread would take longer than its work.
    """

    def declare(function: F) -> F:
        if function.__code__.co_argcount != len(arguments):
            raise TypeError(f"{function.__name__} needs one type for each of its arguments")
        if numba.config.DISABLE_JIT:
            return cast(F, interpreted_kernel(function, arguments))
        options = _OPTIONS | {"nogil": not brief, "fastmath": set(fastmath), "_nrt": allocates}
        return cast(F, Kernel(function, arguments, options))

    return declare


def subroutine(
    *, allocates: bool = False, fastmath: frozenset[str] = frozenset(), **options: Any
) -> Callable[[F], F]:
    """Mark a function that only compiled code calls. `options` are those of `numba.njit`.

    Only one that `allocates` may make arrays, or take new ones from other functions. The rest
    count no references, which would cost an atomic operation for each slice.
    """
    options |= _OPTIONS | {"no_cpython_wrapper": True, "fastmath": set(fastmath), "_nrt": allocates}

    def declare(function: F) -> F:
        if numba.config.DISABLE_JIT:
            return cast(F, interpreted(function))
        return cast(F, Subroutine(function, options))

    return declare


def jitable(function: F) -> F:
    """A function that runs as Python when Python calls it, and is compiled into kernels."""
    if numba.config.DISABLE_JIT:
        return cast(F, interpreted(function))
    vars(function)["is_jitable"] = True  # so that `fingerprint` reads its own bytecode
    return cast(F, register_jitable(error_model="numpy")(function))


class _Fields(types.NamedTuple):  # type: ignore[misc]
    """Numba's own type would refuse a writable array for a read-only field."""

    def can_convert_from(self, context: Any, other: Any) -> Any:
        if getattr(other, "instance_class", None) is not self.instance_class:
            return None
        steps = [context.can_convert(*pair) for pair in zip(other, self, strict=True)]
        return None if None in steps else max(*steps, Conversion.safe)

    @property
    def mangling_args(self) -> Any:
        return f"fields_{self.instance_class.__name__}", self.types


register_model(_Fields)(models.TupleModel)


@lower_cast(types.BaseNamedTuple, _Fields)  # type: ignore[untyped-decorator]
def _convert(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    fields = zip(cgutils.unpack_tuple(builder, value, len(source)), source, target, strict=True)
    return context.make_tuple(builder, target, [context.cast(builder, *field) for field in fields])


def tuple_of(kind: Any, *fields: Any) -> Any:
    """The type of a NamedTuple whose fields have these types, and convert as arguments do."""
    if len(fields) != len(kind._fields):
        raise TypeError(f"{kind.__name__} needs one type for each of its fields")
    return _Fields(fields, kind)


Callback = NewType("Callback", int)
CALLBACK = types.int64

_kernels: WeakValueDictionary[int, Callable[..., Any]] = WeakValueDictionary()


def prototype(result: Any, *arguments: Any) -> Callable[..., Any]:
    """A function `call(callback, *arguments)`, for kernels that have exactly these types.

    It makes kernels arguments, so that a loop is compiled once and serves many models:

        call_model = prototype(BOOL, VECTOR, MATRIX_OUT)     # the result, then the arguments

        @kernel(CALLBACK, VECTOR, MATRIX_OUT)
        def solve(model, theta, work):
            finite = call_model(model, theta, work)

        solve(callback(circle_residuals, call_model), theta, work)

    A callback is an integer that means something only in the process that made it.
    """
    signature = result(CALLBACK, *arguments)

    def call(address: Callback, *values: Any) -> Any:
        # Naming the types here also makes them part of each caller's fingerprint.
        assert len(values) == len(arguments), (result, arguments)
        return kernel_at(address)(*values)

    template = templates.make_concrete_template("callback", call, [signature])
    templates.infer_global(call, types.Function(template))
    lower_builtin(call, types.VarArg(types.Any))(call_address)
    call.types = arguments, result  # type: ignore[attr-defined]
    return call


@cache
def callback(kernel: Any, call: Any) -> Callback:
    """A kernel as a value, to be called through the prototype `call`."""
    arguments, result = call.types
    if isinstance(kernel, Kernel):
        kernel.link()
        address, returned = kernel.address, types.unliteral(kernel.result_type)
    else:
        address, returned = id(kernel), result
    if (kernel.argument_types, returned) != (arguments, result):
        raise TypeError(f"{kernel.__name__} must take {arguments} and return {result}")
    _kernels[address] = kernel
    return Callback(address)


def kernel_at(address: Callback) -> Callable[..., Any]:
    """The kernel behind a callback. Unlike the callback, it can be pickled."""
    return _kernels[address]


# Machine arithmetic gives infinity or NaN where Python's raises an error. So does NumPy's, which
# therefore stands in for `float` and `math` when compiled code runs as plain Python.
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
