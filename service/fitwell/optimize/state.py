"""Everything that a fit in progress knows.

The *point* is the best place so far, and the *trial* is the place that the next pass evaluates.
r is a weighted residual, y − f times the root of its weight, and J the weighted Jacobian of f.
ψ is half the derivative of a row's cost by r, which for least squares is r itself.
"""

from enum import IntEnum
from typing import NamedTuple

import numba
import numpy as np

from fitwell.arrays import Array
from fitwell.optimize.records import Records, dtype_of, jitable


class Stop(IntEnum):
    """Why a run ended. Those before MAX_ITERATIONS have converged."""

    SMALL_STEP = 0
    PRECISION_LIMIT = 1
    NO_IMPROVEMENT = 2
    NOTHING_TO_FIT = 3
    NEGLIGIBLE_GAIN = 4
    MAX_ITERATIONS = 5
    STALLED = 6
    NOT_FINITE = 7
    RUNNING = 8


class Status(IntEnum):
    FREE = 0
    AT_BOUND = 1
    UNIDENTIFIABLE = 2


class Parameter:
    """One of the values that are fitted."""

    index: int  # among all the model's values
    lower: float
    upper: float
    value: float  # at the point
    trial: float
    step: float
    shift: float  # trial − value: the step as the bounds let it be taken
    descent: float  # Jᵀr, which is half the cost's gradient, negated
    norm: float  # of its column of J
    scale: float  # the largest `norm` so far: the metric of the trust region
    newton: float  # the Gauss-Newton step
    last_newton: float
    reach: float  # the size that it may be expected to have, if that is known
    status: int
    diverging: bool  # it runs off towards a limit, if that is why the run stopped


class Progress:
    stop: int
    restarting: bool  # the trial is no step, but the start or the point under new weights
    accepted: bool  # the last trial became the point
    passes: int
    iterations: int
    idle_passes: int  # since the last iteration
    restarted_until: int  # a stall up to this iteration earns no further restart

    # The linear model at the point.
    remaining: float  # ‖J·newton‖
    last_remaining: float
    rounding: float  # the norm of the residuals' rounding errors
    rank_tolerance: float
    decomposed: bool  # its SVD is up to date

    # The step under trial.
    radius: float  # of the trust region
    length: float
    predicted: float  # the fall in cost that the linear model promises
    full_step: bool  # it is the Gauss-Newton step, whole
    extrapolated: bool
    rate: float  # of the gradient methods

    # Signs that the run leads nowhere.
    idle_steps: int  # in a row, that came no closer
    closest: float
    short_steps: int  # in a row, that together gained next to nothing
    short_gain: float
    window_steps: int  # since `is_diverging` last looked
    window_gain: float
    last_window_gain: float
    confirming: bool  # this window is to confirm a divergence
    volume: float  # the logarithm of that of J, when the window began


class Weighting:
    """The part of the objective that changes during a fit."""

    noise: int
    loss: int  # in force now: another may stand in while sigma is estimated
    cutoff: float  # the scale of the loss
    last_cutoff: float  # the one under which the point's cost was found
    sigma: float  # the robust estimate of the noise, 0 until there is one
    estimating: bool  # sigma follows the residuals
    guarded: bool  # weights come from the larger of y and the curve
    floor: float  # of the variance of a count, while guarded
    slack: float  # unless 0, how far a curve of counts may dip below 0 at little cost
    frozen: bool  # weights stay those of the `anchor`
    describing: bool  # the next pass also describes the rows


class Sums:
    """Over rows, at one place."""

    rows: float
    cost: float
    comparable_cost: float  # under the point's weights and cutoff
    rss: float
    psi_squares: float  # Σψ²
    psi_slopes: float  # Σψ′
    robust_weights: float  # Σψ/r
    fitted: float  # Σw·f
    fitted_squares: float  # Σw·f²
    chi: float  # Σχ, a smooth count of the residuals that are larger than sigma
    chi_slopes: float  # −∂Σχ/∂log(sigma²)
    nonpositive: float  # the rows on which a curve that gives the weights is not positive
    floored: float  # the rows on which a curve of counts is below its floor, or may soon be

    # Only a pass that describes the rows changes these.
    weight: float
    log_weight: float
    y_mean: float
    tss: float
    y_min: float
    y_max: float


PARAMETER, PROGRESS, WEIGHTING, SUMS = map(dtype_of, (Parameter, Progress, Weighting, Sums))


class Trial(NamedTuple):
    """All that a pass needs to know of a run."""

    values: Array
    """All the model's values."""
    anchor: Array
    """The same at the point, for weights that come from the curve."""
    weighting: Records[Weighting]


class Summary(NamedTuple):
    """All that the loop needs to know of the rows. Those of several partitions can be merged."""

    sums: Records[Sums]
    factor: Array
    """R of the QR decomposition of [J r], with column j in `factor[j, :j + 1]`."""
    x_range: Array
    """The least of each feature, and the greatest."""


class LinearModel(NamedTuple):
    """‖r − J·step‖² about the point, and the SVD of J with each column divided by its `scale`."""

    factor: Array
    left: Array
    """Row k is σₖuₖ."""
    right: Array
    singular: Array
    """σₖ, or 0 for a direction that the data do not determine."""
    along: Array
    """σₖuₖᵀr."""


class State(NamedTuple):
    progress: Records[Progress]
    parameters: Records[Parameter]
    sums: Records[Sums]
    """At the point."""
    linear: LinearModel
    trial: Trial
    summary: Summary
    """At the trial."""


@jitable
def new_summary(size: int, features: int) -> Summary:
    return Summary(np.empty(1, SUMS), np.empty((size + 1, size + 1)), np.empty((2, features)))


@jitable
def new_state(size: int, values: int, features: int) -> State:
    """Room for a run that fits `size` of so many values. `loop.begin` fills it in."""
    square = size + 1, size + 1
    return State(
        np.empty(1, PROGRESS),
        np.empty(size, PARAMETER),
        np.empty(1, SUMS),
        LinearModel(
            np.empty(square), np.empty(square), np.empty(square), np.empty(size), np.empty(size)
        ),
        Trial(np.empty(values), np.empty(values), np.empty(1, WEIGHTING)),
        new_summary(size, features),
    )


# Their types, for the signatures of kernels.
STATE = numba.typeof(new_state(0, 0, 0))
TRIAL, SUMMARY = STATE[4], STATE[5]
