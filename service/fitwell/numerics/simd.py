"""Eight float64 at a time, and other instructions of the processor, for compiled code.

Arithmetic and comparisons work as on numbers, and a number beside lanes stands for eight copies.
LLVM maps the lanes onto whatever vector unit the machine has. Arrays are padded to whole lanes,
so a loop has no remainder, which at 50 rows would be most of its time.

Each function's body is its meaning, and is what runs under NUMBA_DISABLE_JIT=1. `read` and
`write` index an array as Python does. `load`, `store`, `peek` and `poke` take a flat index,
which can stray from one row into the next, and are for this folder and the formula's evaluator.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

from fitwell.arrays import Array
from fitwell.numerics.jit import subroutine

F = TypeVar("F", bound=Callable[..., Any])

LANES = 8
DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, machine_type: ir.VectorType) -> None:
        self.machine_type = machine_type
        super().__init__(name)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, kind.machine_type)


LANES_TYPE = _VectorType("lanes", DOUBLES)
MASK_TYPE = _VectorType("mask", ir.VectorType(ir.IntType(1), LANES))


def extend(function: Any, infer: Callable[..., Any], lower: Any, *patterns: Any) -> None:
    """Teach Numba a function. `infer` gives its result's type from its arguments', or None.

    Calls whose types fit one of `patterns`, or all if there are none, are emitted by `lower`.
    """

    def generic(self: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or (patterns and tuple(arguments) not in patterns):
            return None
        result = infer(*arguments)
        return None if result is None else templates.signature(result, *arguments)

    members = {"key": function, "generic": generic}
    template = type(f"fitwell_{function.__name__}", (templates.AbstractTemplate,), members)
    templates.infer_global(function, types.Function(template))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *pattern)(lower)


def instruction(result: Any, emit: Callable[..., Any], *patterns: Any) -> Callable[[F], F]:
    """Compile a function as `emit(builder, *arguments)`, which has a result of this type.

    `emit` gets an array as its address and a tuple as a list. If the result is lanes, it gets
    each float as lanes too. A `result` of None means lanes if any argument is, or else a float.
    """

    def infer(*arguments: Any) -> Any:
        if result is None:
            return LANES_TYPE if LANES_TYPE in arguments else types.float64
        return result

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def convert(value: Any, kind: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.UniTuple):
                return [convert(item, kind.dtype) for item in cgutils.unpack_tuple(builder, value)]
            wide = signature.return_type in (LANES_TYPE, MASK_TYPE)
            return spread(builder, value) if wide and isinstance(kind, types.Float) else value

        value = emit(builder, *map(convert, values, signature.args))
        return context.get_dummy_value() if result is types.none else value

    def declare(function: F) -> F:
        extend(function, infer, lower, *patterns)
        return function

    return declare


def spread(builder: Any, value: Any) -> Any:
    """A float as eight copies. Lanes stay as they are."""
    if value.type == DOUBLES:
        return value
    first = builder.insert_element(DOUBLES(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def llvm(name: str, result: Any = None, fastmath: tuple[str, ...] = ()) -> Callable[..., Any]:
    """Emits one of LLVM's intrinsics, whose result is by default of its first argument's type."""

    def emit(builder: Any, *arguments: Any) -> Any:
        first = arguments[0].type
        suffix = {"double": ".f64", str(DOUBLES): ".v8f64"}.get(str(first), "")
        kind = ir.FunctionType(result or first, [argument.type for argument in arguments])
        full = f"llvm.{name}" if name.endswith(("64", "i1", "p0")) else f"llvm.{name}{suffix}"
        function = cgutils.get_or_insert_function(builder.module, kind, full)
        return builder.call(function, arguments, fastmath=fastmath)

    return emit


def _declare_operators() -> None:
    lanes, mask, number, build = LANES_TYPE, MASK_TYPE, types.float64, ir.IRBuilder
    mixed = (lanes, lanes), (lanes, number), (number, lanes)
    for name, emit in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
        for function in getattr(operator, name), getattr(operator, f"i{name}"):
            instruction(lanes, getattr(build, emit), *mixed)(function)
    for name, sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        compare = lambda builder, a, b, sign=sign: builder.fcmp_ordered(sign, a, b)  # noqa: E731
        instruction(mask, compare, *mixed)(getattr(operator, name))
    instruction(mask, lambda builder, a, b: builder.fcmp_unordered("!=", a, b), *mixed)(operator.ne)
    instruction(mask, build.and_, (mask, mask))(operator.and_)
    instruction(mask, build.or_, (mask, mask))(operator.or_)
    instruction(mask, build.not_, (mask,))(operator.invert)
    instruction(lanes, build.fneg, (lanes,))(operator.neg)
    instruction(lanes, llvm("fabs"), (lanes,))(abs)


_declare_operators()


Lanes: TypeAlias = Any

_DOUBLE, _INT32 = ir.DoubleType(), ir.IntType(32)
_WORDS = ir.VectorType(ir.IntType(64), LANES)
_FRACTION_BITS, _BIAS = 52, 1023


class _PlainLanes(np.ndarray[Any, Any]):
    """Lanes in Python. As with numbers, `a += b` leaves the other names of `a` alone."""

    __iadd__, __isub__ = np.ndarray.__add__, np.ndarray.__sub__  # type: ignore[assignment]
    __imul__, __itruediv__ = np.ndarray.__mul__, np.ndarray.__truediv__  # type: ignore[assignment]


def _lanes(values: Any) -> Lanes:
    return np.full(LANES, values, np.float64).view(_PlainLanes)


def _span(values: Any, start: int, count: int) -> Any:
    if not 0 <= start <= len(values) - count:
        raise IndexError(f"{count} numbers from index {start} are not all among {len(values)}")
    return values[start : start + count]


def _flat(array: Array, start: int, count: int) -> Any:
    return _span(array.reshape(-1, copy=False), start, count)


def _emit_load(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(array, [index]), DOUBLES.as_pointer()), align=8)


def _emit_store(builder: Any, array: Any, index: Any, lanes: Any) -> None:
    address = builder.bitcast(builder.gep(array, [index]), DOUBLES.as_pointer())
    builder.store(spread(builder, lanes), address, align=8)


@instruction(LANES_TYPE, _emit_load)
def load(array: Array, index: int) -> Lanes:
    """The eight numbers from this flat index of a C-contiguous array."""
    return _lanes(_flat(array, index, LANES))


@instruction(types.none, _emit_store)
def store(array: Array, index: int, lanes: Lanes) -> None:
    _flat(array, index, LANES)[:] = lanes


@instruction(types.float64, lambda builder, array, at: builder.load(builder.gep(array, [at])))
def peek(array: Array, index: int) -> float:
    """The one number at a flat index."""
    number: float = _flat(array, index, 1)[0]
    return number


@instruction(types.none, lambda builder, array, at, x: builder.store(x, builder.gep(array, [at])))
def poke(array: Array, index: int, number: float) -> None:
    _flat(array, index, 1)[0] = number


def read(array: Array, *indices: int) -> Lanes:
    """`read(matrix, row, i)` is `matrix[row, i : i + LANES]`. No index may be negative."""
    return _lanes(_indexed(array, indices))


def write(array: Array, *indices_then_lanes: Any) -> None:
    """`write(matrix, row, i, lanes)` is `matrix[row, i : i + LANES] = lanes`."""
    _indexed(array, indices_then_lanes[:-1])[:] = indices_then_lanes[-1]


def _indexed(array: Any, indices: tuple[int, ...]) -> Any:
    for index in indices[:-1]:
        array = _span(array, index, 1)[0]
    return _span(array, indices[-1], LANES)


def _infer_read(array: Any, *indices: Any) -> Any:
    dense = isinstance(array, types.Array) and (array.layout, array.dtype) == ("C", types.float64)
    whole = all(isinstance(index, types.Integer) for index in indices)
    return LANES_TYPE if dense and whole and array.ndim == len(indices) else None


def _infer_write(array: Any, *rest: Any) -> Any:
    suits = _infer_read(array, *rest[:-1]) and rest[-1] in (LANES_TYPE, types.float64)
    return types.none if suits and array.mutable else None


def _lower_access(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, values[0])
    pairs = zip(values[1 : 1 + kind.ndim], signature.args[1:], strict=False)
    indices = [context.cast(builder, *pair, types.intp) for pair in pairs]
    if context.enable_boundscheck:
        last = [*indices[:-1], builder.add(indices[-1], indices[-1].type(LANES - 1))]
        cgutils.get_item_pointer(context, builder, kind, array, last, boundscheck=True)
    address, zero = cgutils.get_item_pointer(context, builder, kind, array, indices), _INT32(0)
    if signature.return_type == LANES_TYPE:
        return _emit_load(builder, address, zero)
    _emit_store(builder, address, zero, values[-1])
    return context.get_dummy_value()


extend(read, _infer_read, _lower_access)
extend(write, _infer_write, _lower_access)


def _emit_prefetch(builder: Any, array: Any, index: Any) -> None:
    address = builder.bitcast(builder.gep(array, [index]), cgutils.voidptr_t)
    llvm("prefetch.p0", ir.VoidType())(builder, address, _INT32(0), _INT32(2), _INT32(1))


@instruction(types.none, _emit_prefetch)
def prefetch(array: Array, index: int) -> None:
    """Ask for the cache line, of LANES numbers, at a flat index. It is harmless past the end."""


@instruction(LANES_TYPE, lambda builder, number: number)
def splat(number: float) -> Lanes:
    return _lanes(number)


@instruction(LANES_TYPE, ir.IRBuilder.select)
def where(mask: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    return _lanes(np.where(mask, chosen, otherwise))


def _emit_leading(builder: Any, count: Any) -> Any:
    limit = spread(builder, builder.sitofp(count, _DOUBLE))
    return builder.fcmp_ordered("<", DOUBLES([float(lane) for lane in range(LANES)]), limit)


@instruction(MASK_TYPE, _emit_leading)
def leading(count: int) -> Lanes:
    """A mask of the first `count` lanes, to tell the last rows of a block from its padding."""
    return np.arange(LANES) < count


@instruction(types.boolean, llvm("vector.reduce.or.v8i1", ir.IntType(1)))
def anywhere(mask: Lanes) -> bool:
    return bool(mask.any())


def _emit_total(builder: Any, lanes: Any) -> Any:
    return llvm("vector.reduce.fadd.v8f64", _DOUBLE, ("reassoc",))(builder, _DOUBLE(-0.0), lanes)


@instruction(types.float64, _emit_total)
def total(lanes: Lanes) -> float:
    return np.float64(np.asarray(lanes).sum())


@instruction(types.float64, llvm("vector.reduce.fmax", _DOUBLE, ("nnan",)))
def greatest(lanes: Lanes) -> float:
    """The largest of eight numbers, none of them NaN."""
    return np.float64(np.asarray(lanes).max())


@instruction(None, llvm("minnum", fastmath=("nnan", "nsz")))
def lesser(a: Lanes, b: Lanes) -> Lanes:
    """Of numbers or lanes. Unlike `min` it vectorises, and with a NaN its result is unspecified."""
    return np.minimum(a, b)


@instruction(None, llvm("maxnum", fastmath=("nnan", "nsz")))
def greater(a: Lanes, b: Lanes) -> Lanes:
    return np.maximum(a, b)


@instruction(None, llvm("fma"))
def fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """a·b + c, rounded once, of numbers or lanes."""
    if not any(isinstance(value, np.ndarray) for value in (a, b, c)):
        return np.float64(_fused(float(a), float(b), float(c)))
    return _lanes(list(map(_fused, *(_lanes(value).tolist() for value in (a, b, c)))))


def _fused(a: float, b: float, c: float) -> float:
    try:
        (p, q), (r, s), (t, u) = a.as_integer_ratio(), b.as_integer_ratio(), c.as_integer_ratio()
        return (p * r * u + t * q * s) / (q * s * u) or a * b + c
    except (OverflowError, ValueError):  # an infinity or a NaN
        return a * b + c


def _emit_horner(builder: Any, x: Any, coefficients: Any) -> Any:
    value = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        value = llvm("fma")(builder, value, x, coefficient)
    return value


@instruction(None, _emit_horner)
def horner(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    """A polynomial, from a tuple of its coefficients in rising order."""
    value = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        value = fma(value, x, coefficient)
    return value


@instruction(None, llvm("sqrt"))
def sqrt(x: Lanes) -> Lanes:
    return np.sqrt(x)


@instruction(None, llvm("rint"))
def rint(x: Lanes) -> Lanes:
    return np.rint(x)


def _emit_two_to(builder: Any, k: Any) -> Any:
    biased = builder.bitcast(builder.fadd(k, DOUBLES([2.0**52 + _BIAS] * LANES)), _WORDS)
    return builder.bitcast(builder.shl(biased, _WORDS([_FRACTION_BITS] * LANES)), DOUBLES)


@instruction(LANES_TYPE, _emit_two_to)
def two_to(k: Lanes) -> Lanes:
    """2ᵏ for whole k from -1022 to 1023."""
    return _lanes(np.ldexp(1.0, np.nan_to_num(k).astype(np.int32)))


def _emit_binade(builder: Any, x: Any) -> Any:
    field = builder.lshr(builder.bitcast(x, _WORDS), _WORDS([_FRACTION_BITS] * LANES))
    shifted = builder.or_(field, builder.bitcast(DOUBLES([2.0**52] * LANES), _WORDS))
    return builder.fsub(builder.bitcast(shifted, DOUBLES), DOUBLES([2.0**52 + _BIAS] * LANES))


@instruction(LANES_TYPE, _emit_binade)
def binade(x: Lanes) -> Lanes:
    """⌊log₂ x⌋ of a positive normal number."""
    return _lanes(np.frexp(x)[1] - 1)


def _emit_significand(builder: Any, x: Any) -> Any:
    fraction = builder.and_(builder.bitcast(x, _WORDS), _WORDS([2**_FRACTION_BITS - 1] * LANES))
    one = builder.bitcast(DOUBLES([1.0] * LANES), _WORDS)
    return builder.bitcast(builder.or_(fraction, one), DOUBLES)


@instruction(LANES_TYPE, _emit_significand)
def significand(x: Lanes) -> Lanes:
    """x / 2^binade(x), from 1 up to 2."""
    return _lanes(2.0 * np.frexp(x)[0])


@subroutine(forceinline=True)
def padded(count: int) -> int:
    """`count` rounded up to whole lanes."""
    return (count + LANES - 1) & -LANES


@subroutine(allocates=True)
def aligned(rows: int, width: int) -> Array:
    """An empty matrix that starts on a cache line, so that no load straddles two."""
    memory = np.empty(rows * width + LANES)
    skip = -(np.int64(memory.ctypes.data) >> 3) & (LANES - 1)
    return memory[skip : skip + rows * width].reshape(rows, width)
