"""The table of operations. A new function is one more entry here, and nothing else."""

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, Self

import numpy as np
import scipy.special

from fitwell.formula import special


class Hint(Enum):
    """What kind of function this is, from which the search for a start draws its argument."""

    ARITHMETIC = auto()
    """Not a function: a leaf, a sum, a product or a power."""
    TRANSITION = auto()
    """It changes most where its argument is within about 1 of 0."""
    EXPONENTIAL = auto()
    PERIODIC = auto()
    """Its period divides 2π."""
    OSCILLATING = auto()
    LOGARITHMIC = auto()
    POSITIVE = auto()
    """It wants a positive argument of order 1."""
    CORNER = auto()
    STEP = auto()
    """It jumps where its first operand, in any units, crosses 0."""
    PEAK = auto()
    """Its first operand is the distance from a peak, and the others are widths."""
    ANGLE = auto()


OPERATIONS: list["Operation"] = []
"""Every operation, at the index that is its opcode."""
FUNCTIONS: dict[str, "Operation"] = {}
"""The functions that a formula can call, by each of their spellings."""


class Operation(int):
    """An opcode, which is all that compiled code sees, and what it means.

    spellings    its names, the usual one first. One that begins with `_` is for this table only.
    slopes       its derivative by each operand, as a formula in the operands `u`, `v` and `w`
                 and its own value `f`
    value        a function of numbers: a ufunc of NumPy or SciPy, or a `subroutine`
    vectorised   a function of lanes. If there is a `value` too, that takes over where this is NaN.
    definition   instead of all three, a formula that it is short for
    default      its last operand, where a formula may leave that out
    """

    name: str
    arity: int
    hint: Hint
    slopes: tuple[str, ...]
    value: Callable[..., Any] | None
    vectorised: Callable[..., Any] | None
    definition: str
    default: float | None

    def __new__(
        cls,
        spellings: str,
        hint: Hint = Hint.ARITHMETIC,
        *slopes: str,
        arity: int | None = None,
        value: Callable[..., Any] | None = None,
        vectorised: Callable[..., Any] | None = None,
        definition: str = "",
        default: float | None = None,
    ) -> Self:
        self = super().__new__(cls, len(OPERATIONS))
        self.name, self.hint, self.slopes = spellings.split()[0], hint, slopes
        self.arity = len(slopes) if arity is None else arity
        self.value, self.vectorised = value, vectorised
        self.definition, self.default = definition, default
        if self.name[0].isalpha():
            if not (definition or ((value or vectorised) and 0 < len(slopes) == self.arity)):
                raise TypeError(f"{self.name} needs a value, and a derivative by each operand")
            FUNCTIONS.update(dict.fromkeys(spellings.split(), self))
        OPERATIONS.append(self)
        return self


def _short_for(spellings: str, definition: str, arity: int = 1) -> Operation:
    return Operation(spellings, arity=arity, definition=definition)


# Leaves hold the number itself, or the index of the parameter or feature.
CONSTANT, PARAMETER, FEATURE = (
    Operation("_constant"),
    Operation("_parameter"),
    Operation("_feature"),
)

# The evaluator does arithmetic itself.
COPY = Operation("_copy", Hint.ARITHMETIC, "1")
NEGATE = Operation("_negate", Hint.ARITHMETIC, "-1")
ADD = Operation("+", Hint.ARITHMETIC, "1", "1")
SUBTRACT = Operation("-", Hint.ARITHMETIC, "1", "-1")
MULTIPLY = Operation("*", Hint.ARITHMETIC, "v", "u")
DIVIDE = Operation("/", Hint.ARITHMETIC, "1/v", "-f/v")
# Its small whole exponent stands in the place of a second operand.
INTEGER_POWER = Operation("_integer_power", arity=1)
# In these, zero beats infinity and NaN: what does not move, or has no effect, has derivative 0.
CHAIN = Operation("_chain", Hint.ARITHMETIC, "v", "u")
CHAIN_DIVIDE = Operation("_chain_divide", arity=2)
PRODUCTS = MULTIPLY, CHAIN

_BELL = f"{2.0 / math.sqrt(math.pi)}*exp(-u^2)"

POWER = Operation(
    "pow power", Hint.ARITHMETIC, "_power_slope(u, v, f)", "f*log(u)", vectorised=special.power
)
POWER_SLOPE = Operation("_power_slope", arity=3, vectorised=special.power_slope)
SQRT = Operation("sqrt", Hint.ARITHMETIC, "0.5/f", vectorised=special.root)
_short_for("square", "u^2")
_short_for("hypot", "sqrt(u^2 + v^2)", 2)

EXP = Operation("exp", Hint.EXPONENTIAL, "f", vectorised=special.exp)
EXPM1 = Operation("expm1", Hint.EXPONENTIAL, "exp(u)", value=np.expm1)
LOG = Operation("log ln", Hint.LOGARITHMIC, "1/u", vectorised=special.log)
LOG10 = Operation("log10", Hint.LOGARITHMIC, f"{1 / math.log(10)}/u", vectorised=special.log10)
LOG2 = Operation("log2", Hint.LOGARITHMIC, f"{1 / math.log(2)}/u", vectorised=special.log2)
LOG1P = Operation("log1p", Hint.POSITIVE, "1/(1 + u)", value=np.log1p)
_short_for("expit sigmoid", "1/(1 + exp(-u))")

Operation("sin", Hint.PERIODIC, "cos(u)", value=np.sin, vectorised=special.sin)
Operation("cos", Hint.PERIODIC, "-sin(u)", value=np.cos, vectorised=special.cos)
Operation("tan", Hint.PERIODIC, "1 + f^2", value=np.tan)
_short_for("cot", "1/tan(u)")
Operation("asin arcsin", Hint.TRANSITION, "1/sqrt((1 - u)*(1 + u))", value=np.arcsin)
Operation("acos arccos", Hint.TRANSITION, "-1/sqrt((1 - u)*(1 + u))", value=np.arccos)
Operation("atan arctan", Hint.TRANSITION, "1/(1 + u^2)", value=np.arctan)
Operation("atan2 arctan2", Hint.ANGLE, "v/(u^2 + v^2)", "-u/(u^2 + v^2)", value=np.arctan2)

SINH = Operation("sinh", Hint.EXPONENTIAL, "cosh(u)", value=np.sinh)
COSH = Operation("cosh", Hint.EXPONENTIAL, "sinh(u)", value=np.cosh)
Operation(  # 1 - f² would cancel in the tails
    "tanh", Hint.TRANSITION, "4*exp(-2*abs(u))/(1 + exp(-2*abs(u)))^2", vectorised=special.tanh
)
_short_for("coth", "1/tanh(u)")
_short_for("sech", "1/cosh(u)")
Operation("asinh arcsinh arsinh", Hint.TRANSITION, "1/sqrt(1 + u^2)", value=np.arcsinh)
Operation("acosh arccosh arcosh", Hint.POSITIVE, "1/sqrt((u - 1)*(u + 1))", value=np.arccosh)
Operation("atanh arctanh artanh", Hint.TRANSITION, "1/((1 - u)*(1 + u))", value=np.arctanh)

ERF = Operation("erf", Hint.TRANSITION, _BELL, vectorised=special.erf)
ERFC = Operation("erfc", Hint.TRANSITION, f"-{_BELL}", vectorised=special.erfc)
ERFCX = Operation("erfcx", Hint.TRANSITION, "_erfcx_slope(u, f)", vectorised=special.erfcx)
Operation("_erfcx_slope", arity=2, vectorised=special.erfcx_slope)
# exp(u)*erfc(v), which is moderate over a wide range in which its factors are not.
EXP_ERFC = Operation(
    "_exp_erfc",
    Hint.TRANSITION,
    "f",
    f"{-2.0 / math.sqrt(math.pi)}*exp(u - v^2)",
    vectorised=special.exp_erfc,
)
Operation(
    "voigt voigt_profile",
    Hint.PEAK,
    *(f"_voigt_slope_{by}(u, v, w)" for by in "uvw"),
    value=scipy.special.voigt_profile,
    vectorised=special.voigt,
)
Operation("_voigt_slope_u", arity=3, vectorised=special.voigt_by_x)
Operation("_voigt_slope_v", arity=3, vectorised=special.voigt_by_sigma)
Operation("_voigt_slope_w", arity=3, vectorised=special.voigt_by_gamma)

GAMMA = Operation("gamma", Hint.POSITIVE, "f*_digamma(u)", value=scipy.special.gamma)
LGAMMA = Operation("lgamma gammaln", Hint.POSITIVE, "_digamma(u)", value=scipy.special.gammaln)
Operation("_digamma", arity=1, value=scipy.special.psi)
Operation("j0 besj0", Hint.OSCILLATING, "-j1(u)", value=scipy.special.j0)
Operation("j1 besj1", Hint.OSCILLATING, "if(abs(u) > 0, j0(u) - f/u, 0.5)", value=scipy.special.j1)
I0 = Operation("i0 besi0", Hint.EXPONENTIAL, "_i1(u)", value=scipy.special.i0)
I1 = Operation("_i1", Hint.EXPONENTIAL, arity=1, value=scipy.special.i1)
I0E = Operation("_i0e", arity=1, value=scipy.special.i0e)
I1E = Operation("_i1e", arity=1, value=scipy.special.i1e)
LAMBERTW = Operation("lambertw", Hint.POSITIVE, "1/(exp(f) + u)", value=special.lambertw)

# At a corner the slope is that of one side and not 0, so that a fit can leave it.
ABS = Operation("abs fabs absolute", Hint.CORNER, "2*heaviside(u, 1) - 1", vectorised=special.size)
MIN = Operation(
    "min minimum pmin",
    Hint.CORNER,
    "heaviside(v - u, 1)",
    "1 - heaviside(v - u, 1)",
    vectorised=special.lesser,
)
MAX = Operation(
    "max maximum pmax",
    Hint.CORNER,
    "heaviside(u - v, 1)",
    "1 - heaviside(u - v, 1)",
    vectorised=special.greater,
)
SIGN = Operation("sign sgn", Hint.STEP, "0", vectorised=special.sign)
STEP = Operation(
    "heaviside", Hint.STEP, "0", "1 - abs(sign(u))", vectorised=special.step, default=0.5
)
Operation("floor", Hint.TRANSITION, "0", value=np.floor)
Operation("mod", Hint.CORNER, "1", "(f - u)/v", value=np.mod)
IS_ZERO = Operation("_is_zero", Hint.STEP, "0", vectorised=special.is_zero)
# As in `if`, a condition that settles the matter beats one that is undefined.
AND = _short_for("_and", "_chain(u, v)", 2)
OR = _short_for("_or", "1 - _chain(1 - u, 1 - v)", 2)
IF = _short_for("if ifelse where", "_chain(u, v) + _chain(1 - u, w)", 3)

# A tape is a vector of integers: this header, then instructions (operation, target, a, b, c).
# A register from 0 up is a row of the workspace. One below 0 holds a value that no feature
# affects, computed once for a block; these are packed at the workspace's end.
ROW_REGISTERS, SCALAR_REGISTERS, VALUES_END, OUTPUTS = range(4)
HEADER = 4
INSTRUCTION = 5
