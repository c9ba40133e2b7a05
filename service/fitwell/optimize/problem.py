"""What to minimise, and how. A problem never changes, so threads and series share it."""

from enum import IntEnum
from typing import Any, NamedTuple

import numba
import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.errors import InvalidRequest
from fitwell.numerics.jit import (
    BOOL,
    CALLBACK,
    INT,
    INTS,
    MATRIX,
    MATRIX_OUT,
    VECTOR,
    Callback,
    callback,
    kernel_at,
    prototype,
    tuple_of,
)
from fitwell.optimize.records import jitable

# Rows in a block: enough to hide the cost of a call, few enough to stay in the first cache.
BLOCK = 256

MODEL_SIGNATURE = INTS, VECTOR, MATRIX, INT, INT, BOOL, MATRIX_OUT
call_model = prototype(BOOL, *MODEL_SIGNATURE)

_NO_PROGRAM = np.empty(0, np.int64)


class Model(NamedTuple):
    """A kernel that predicts `y` for a block of rows. The residuals are `y` less that.

        @kernel(*MODEL_SIGNATURE)
        def predict(program, values, x, start, count, derivatives, out) -> bool

    For `count` rows of `x` from `start`, it writes the predictions to out[0] and, if asked, their
    derivatives by the jth free parameter to out[1 + j]. It returns whether the predictions are
    finite. An implicit model, such as a shape, predicts a distance whose observed value is 0.

    It is called through its address, so the loop is compiled once for all models.
    """

    address: Callback
    registers: int
    """The rows of `out` that it uses, for results and for scratch."""
    cost: int
    """Roughly the arithmetic operations for one row, with the derivatives."""
    program: Indices
    """Whatever else it needs to know, such as a formula's tape."""
    components: int = 1
    """Of a row's offset from the model, as a point has two from a line in space. The first is the
    residual. Component c > 0 lies across it, so it is 0. Its derivatives are out[1 + c·size + j].
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return model_of, (kernel_at(self.address), *self[1:])


def model_of(
    kernel: Any, registers: int, cost: int, program: Indices = _NO_PROGRAM, components: int = 1
) -> Model:
    return Model(callback(kernel, call_model), registers, cost, program, components)


class Loss(IntEnum):
    SQUARED = 0
    HUBER = 1
    CAUCHY = 2
    BISQUARE = 3
    LEAST_SCALE = 4  # the narrower bisquare whose minimum is that of sigma: an S-estimate


class Noise(IntEnum):
    """How the variance of a row depends on the curve f, beside the row's own weight."""

    CONSTANT = 0
    PROPORTIONAL = 1  # f
    RELATIVE = 2  # f²
    POISSON = 3  # f, and the cost is the deviance


class Method(IntEnum):
    LEVENBERG_MARQUARDT = 0
    GAUSS_NEWTON = 1
    GRADIENT_DESCENT = 2
    STOCHASTIC_GRADIENT_DESCENT = 3


# The tuples hold these enums' plain values: Numba is slow to recognise an enum in a call.


class Objective(NamedTuple):
    loss: int = Loss.SQUARED.value
    loss_scale: float = 0.0
    """0 to have it estimated."""
    noise: int = Noise.CONSTANT.value
    sigma: float = 0.0
    """The robust estimate of the noise that sets the scale, if it was made beforehand."""


class Options(NamedTuple):
    method: int = Method.LEVENBERG_MARQUARDT.value
    tolerance: float = 1e-11
    """On the relative change of any parameter: all the digits that float64 data usually hold."""
    max_iterations: int = 10_000
    limit_is_given: bool = False
    """If not, `max_iterations` is lowered where steps are costly, and a stall is looked into."""
    learning_rate: float = 0.0
    """0 for automatic, as for `batch_size`."""
    batch_size: int = 0
    seed: int = 0


class Problem(NamedTuple):
    model: Model
    objective: Objective
    options: Options
    free: Indices
    """Which of the model's values are fitted. The others stay as the start has them."""
    lower: Array
    """Of every value, as is `upper`."""
    upper: Array


@jitable
def row_work(problem: Problem) -> int:
    """Roughly the nanoseconds that a pass spends on a row. Work is counted, never timed."""
    return 2 + problem.model.cost // 4 + (len(problem.free) + 1) ** 2 // 16


@jitable
def pass_work(problem: Problem, rows: int) -> int:
    """The same for a whole pass, and the step that follows it."""
    return rows * row_work(problem) + 500 + 4 * len(problem.free) ** 3


def flattened(problem: Problem) -> tuple[Any, ...]:
    """As plain tuples, which enter a kernel 4 µs sooner: a fifth of a small fit."""
    model, objective, options, free, lower, upper = problem
    return (*model,), (*objective,), (*options,), free, lower, upper


@jitable
def unflattened(flat: Any) -> Problem:
    model, objective, options, free, lower, upper = flat
    return Problem(Model(*model), Objective(*objective), Options(*options), free, lower, upper)


# Their types, for the signatures of kernels.
OBJECTIVE, OPTIONS = numba.typeof(Objective()), numba.typeof(Options())
PROBLEM = tuple_of(
    Problem,
    tuple_of(Model, CALLBACK, INT, INT, INTS, INT),
    OBJECTIVE,
    OPTIONS,
    INTS,
    VECTOR,
    VECTOR,
)
FLAT_PROBLEM = numba.types.Tuple([*[numba.types.Tuple(t.types) for t in PROBLEM[:3]], *PROBLEM[3:]])


# For each method: its default tolerance and most iterations.
_DEFAULTS = {
    Method.LEVENBERG_MARQUARDT: (1e-11, 10_000),
    Method.GAUSS_NEWTON: (1e-11, 10_000),
    Method.GRADIENT_DESCENT: (1e-9, 100_000),
    Method.STOCHASTIC_GRADIENT_DESCENT: (1e-4, 10_000),
}

# Past these, the square of a loss's scale leaves float64.
_LEAST_SCALE, _MOST_SCALE = 1e-150, 1e150

_LARGEST_COUNT = 2**62


def objective_for(loss: str, loss_scale: float | None, noise: Noise = Noise.CONSTANT) -> Objective:
    if loss_scale is not None:
        if loss == "squared":
            raise InvalidRequest(
                "`loss_scale` needs a robust `loss`, such as `huber` or `cauchy`.", "/loss_scale"
            )
        if not _LEAST_SCALE <= loss_scale <= _MOST_SCALE:
            raise InvalidRequest(
                "`loss_scale` is so large or so small that its square leaves float64. Leave it "
                "out to have it estimated.",
                "/loss_scale",
            )
    return Objective(Loss[loss.upper()].value, float(loss_scale or 0.0), noise.value)


def options_for(
    method: str,
    tolerance: float | None,
    max_iterations: int | None,
    learning_rate: float | None,
    batch_size: int | None,
    seed: int,
) -> Options:
    chosen = Method[method.upper().replace("-", "_")]
    if learning_rate is not None and chosen < Method.GRADIENT_DESCENT:
        raise InvalidRequest(
            "`learning_rate` needs `method` to be `gradient-descent` or "
            "`stochastic-gradient-descent`.",
            "/learning_rate",
        )
    if batch_size is not None and chosen != Method.STOCHASTIC_GRADIENT_DESCENT:
        raise InvalidRequest(
            "`batch_size` needs `method` to be `stochastic-gradient-descent`.", "/batch_size"
        )
    usual_tolerance, usual_limit = _DEFAULTS[chosen]
    return Options(
        chosen.value,
        float(tolerance or usual_tolerance),
        usual_limit if max_iterations is None else min(max_iterations, _LARGEST_COUNT),
        max_iterations is not None,
        float(learning_rate or 0.0),
        min(batch_size or 0, _LARGEST_COUNT),
        seed % _LARGEST_COUNT,
    )
