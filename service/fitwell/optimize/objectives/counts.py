"""The cost of counts: Poisson's deviance, 2Σ(f − y − y·log(f/y)).

It is minimised by Fisher scoring, which is least squares with the weights 1/f. That needs f > 0,
yet the best curve may touch 0 where nothing was counted. So below a floor the weight stays
1/floor, and the deviance goes on as the parabola that this implies. For an empty bin the parabola
has its vertex at f = 0: a wall that the optimiser can see, and so slide along.

The floor is lowered by stages, as in a penalty method. A curve that met the last one too early
would be slow to leave it, since a step changes f only in proportion to f.

Profiles need the true cost wherever f > 0. So with a `slack`, an empty bin keeps its deviance 2f,
and a curve below 0 pays the quadratic penalty f²/slack as well.
"""

import math

from fitwell.arrays import Array
from fitwell.numerics.jit import subroutine
from fitwell.optimize.state import Progress, Sums, Weighting

# In counts. The guard's floors hold for all rows, so that a fit can start from a curve that is
# negative. The last is only for empty bins.
FIRST_FLOOR, _LOWERING, FLOOR = 0.05, 1e-3, 1e-12
_NEAR_FLOOR = 1e-3

# Above this count the deviance would lose digits without log1p, which is four times slower.
_LARGE = 1e3

# Where a count is over this many times the curve, 1/f says nothing of the cost's curvature, y/f².
_MOST_SURPRISE = 1e6


@subroutine(forceinline=True)
def _deviance(y: float, f: float) -> float:
    if y == 0.0:
        return 2.0 * f
    excess = f - y
    near = y > _LARGE and abs(excess) < 0.5 * y
    return 2.0 * (excess - y * (math.log1p(excess / y) if near else math.log(f / y)))


@subroutine()
def score_counts(
    weighting: Weighting, sums: Sums, y: Array, curve: Array, residuals: Array, roots: Array
) -> float:
    """The deviance of a block, whose `residuals` and `roots` then take on the working weights."""
    total = squares = 0.0
    for i in range(len(y)):
        weight, f = roots[i] * roots[i], curve[i]
        if weighting.slack and not y[i]:
            slack = weighting.slack / weight
            below, spread = min(f, 0.0), math.sqrt(max(f, slack))
            sums.floored += f < 0.0
            total += weight * (2.0 * f + below * below / slack)
            residuals[i], roots[i] = -roots[i] * spread * (1.0 + below / slack), roots[i] / spread
            squares += residuals[i] * residuals[i]
            continue
        floor = weighting.floor if weighting.guarded else 0.0 if y[i] else FLOOR
        variance = max(f, floor / weight if weight > 1.0 else floor)
        if not variance > 0.0:
            return math.nan
        sums.floored += f < (variance if weighting.guarded or weighting.slack else _NEAR_FLOOR)
        below = (variance - f) * (2.0 * y[i] - f - variance) / variance if f < variance else 0.0
        total += weight * (_deviance(y[i], variance) + below)
        # However the two share the weight, their product is the gradient.
        spread = math.sqrt(max(variance, y[i] * (1.0 / _MOST_SURPRISE)))
        residuals[i] /= spread
        roots[i] *= spread / variance
        squares += residuals[i] * residuals[i]
    sums.psi_squares += squares
    sums.psi_slopes += len(y)
    sums.robust_weights += len(y)
    return total


@subroutine()
def lower_floor(weighting: Weighting, run: Progress, sums: Sums, ended: bool) -> bool:
    """Once the fit is as close as this floor lets it come. Returns whether the cost changed."""
    if not (ended or run.remaining**2 < weighting.floor):
        return False
    weighting.floor *= _LOWERING
    weighting.guarded = sums.floored > 0.0 and weighting.floor > FLOOR
    return sums.floored > 0.0
