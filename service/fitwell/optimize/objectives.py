"""From residuals to a cost and working weights, and how an objective adapts during a fit.

Every objective is minimised as weighted least squares with weights that follow the fit. Two need
a first stage:

- Weights from the curve mean nothing until it is roughly in place. Until then they are *guarded*:
  taken from the larger of y and the curve. Counts have a guard of their own.
- Sigma is estimated together with a first fit, and the loss follows on with sigma held. For the
  bisquare that is an S-estimate, which makes it an MM-estimator (Yohai, 1987). For the others it
  is under Cauchy's loss: under Huber's, outliers on one side drag the curve, that raises sigma,
  and the two run away together.
"""

import math

from fitwell.arrays import Array
from fitwell.numerics.jit import REORDER, subroutine
from fitwell.numerics.vectors import dot
from fitwell.optimize.problem import Loss, Noise, Objective
from fitwell.optimize.state import Progress, Sums, Weighting

# Robust losses, and the estimate of their scale.
#
# With u = r/cutoff, a row costs cutoff² times
#
# Huber u² up to |u| = 1, and 2|u| − 1 beyond Cauchy log(1 + u²) bisquare (1 − (1 − u²)³)/3 up to
# |u| = 1, and 1/3 beyond
#
# The noise is estimated as the sigma at which half of the residuals count as large, where each
# counts χ. Like a median, that withstands outliers in up to half of the rows. Unlike a median, it
# is a sum, which partitions can share. In an S-estimate χ is the bisquare itself, 1 − (1 − u²)³, so
# that the fit minimises sigma. Otherwise it is r²/(r² + (0.612·sigma)²).

# The mean of χ is 1/2 on normal noise of standard deviation sigma.
_HALF_WAY = 0.612003

# Cutoffs, in sigmas, at which each `Loss` has 95% of the efficiency of least squares on normal
# noise. At the last, the bisquare's mean is half of its greatest value.
CUTOFF_SIGMAS = (math.inf, 1.345, 2.385, 4.685, 1.547645)

# Squares and products that stay below this cannot overflow when multiplied once more.
_ROOMY = 1e100

# The most that sigma² changes by in one pass, where the sums no longer tell how far to go.
_LONGEST_LEAP = 1e16


@subroutine(fastmath=REORDER)
def total_loss(loss: int, residuals: Array, count: int, cutoff: float) -> float:
    total = 0.0
    if loss == Loss.HUBER:
        for i in range(count):
            inner = min(abs(residuals[i]), cutoff)
            total += inner * (2.0 * abs(residuals[i]) - inner)
        return total
    if loss >= Loss.BISQUARE:
        for i in range(count):
            inner = min(abs(residuals[i]), cutoff)
            square = (inner / cutoff) ** 2
            total += inner * inner * (1.0 - square * (1.0 - square / 3.0))
        return total
    # One logarithm serves many rows: `excess` is the product of their 1 + u², less 1.
    excess = 0.0
    for i in range(count):
        square = min(abs(residuals[i]) / cutoff, _ROOMY) ** 2
        excess = excess * (1.0 + square) + square
        if excess > _ROOMY:
            total += math.log1p(excess)
            excess = 0.0
    return (total + math.log1p(excess)) * cutoff * cutoff


@subroutine(fastmath=REORDER, forceinline=True)
def weight_and_slope(loss: int, u: float) -> tuple[float, float]:
    """ψ/r and ψ′ at u ≥ 0."""
    if loss == Loss.HUBER:
        return 1.0 / max(u, 1.0), 1.0 if u <= 1.0 else 0.0
    if loss >= Loss.BISQUARE:
        rest = max(1.0 - u * u, 0.0)
        return rest * rest, rest * (5.0 * rest - 4.0)
    weight = 1.0 / (1.0 + u * u)
    return weight, weight * (2.0 * weight - 1.0)


@subroutine(fastmath=REORDER)
def reweight(weighting: Weighting, sums: Sums, residuals: Array, roots: Array, count: int) -> None:
    """Weigh rows by ψ/r, so that least squares on them has the gradient of the loss (IRLS)."""
    loss, cutoff, half_way = weighting.loss, weighting.cutoff, (_HALF_WAY * weighting.sigma) ** 2
    weights = squares = slopes = chi = chi_slopes = 0.0
    for i in range(count):
        r = residuals[i]
        u = min(abs(r) / cutoff, _ROOMY)
        weight, slope = weight_and_slope(loss, u)
        root = math.sqrt(weight)
        weights += weight
        squares += (weight * r) ** 2
        slopes += slope
        if loss == Loss.LEAST_SCALE:
            chi += 1.0 - weight * root
            chi_slopes += 3.0 * u * u * weight
        else:
            share = 1.0 / (r * r + half_way)
            chi += r * r * share
            chi_slopes += (r * r * share) * (half_way * share)
        residuals[i] = r * root
        roots[i] *= root
    sums.robust_weights += weights
    sums.psi_squares += squares
    sums.psi_slopes += slopes
    sums.chi += chi
    sums.chi_slopes += chi_slopes


@subroutine()
def next_sigma(sigma: float, sums: Sums, size: int) -> float:
    """Newton's step towards Σχ = dof/2: in sigma² upwards and in 1/sigma² downwards.

    Σχ is concave in the second, and but for the bisquare's convex in the first, so that a step
    seldom overshoots.
    """
    excess = sums.chi - 0.5 * max(sums.rows - size, 1.0)
    leap = math.sqrt(min(1.0 + abs(excess) / max(sums.chi_slopes, 1e-300), _LONGEST_LEAP))
    return sigma * leap if excess > 0.0 else sigma / leap


# The cost of counts: Poisson's deviance, 2Σ(f − y − y·log(f/y)).
#
# It is minimised by Fisher scoring, which is least squares with the weights 1/f. That needs f > 0,
# yet the best curve may touch 0 where nothing was counted. So below a floor the weight stays
# 1/floor, and the deviance goes on as the parabola that this implies. For an empty bin the parabola
# has its vertex at f = 0: a wall that the optimiser can see, and so slide along.
#
# The floor is lowered by stages, as in a penalty method. A curve that met the last one too early
# would be slow to leave it, since a step changes f only in proportion to f.
#
# Profiles need the true cost wherever f > 0. So with a `slack`, an empty bin keeps its deviance 2f,
# and a curve below 0 pays the quadratic penalty f²/slack as well.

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


# A length that nothing reaches, and whose square is finite.
ENDLESS = 1e150

# The curve is in place once a step promises less than this share, or after this many steps.
_IN_PLACE, _LONGEST_GUARD = 0.1, 50


@subroutine()
def weigh(noise: int, guarded: bool, y: Array, weights: Array, curve: Array, roots: Array) -> None:
    """Write the square roots of the rows' weights. Empty `weights` stand for ones."""
    if len(weights):
        for i in range(len(y)):
            roots[i] = math.sqrt(weights[i])
    else:
        for i in range(len(y)):
            roots[i] = 1.0
    if noise == Noise.PROPORTIONAL or noise == Noise.RELATIVE:
        guard, relative = 1.0 if guarded else 0.0, noise == Noise.RELATIVE
        for i in range(len(y)):
            level = max(abs(curve[i]), guard * abs(y[i]))
            deviation = level if relative else math.sqrt(level)
            roots[i] = roots[i] / deviation if level > 1e-300 else 0.0


@subroutine()
def follows_curve(weighting: Weighting) -> bool:
    """Whether the cost itself, and not only the working weights, changes with the point."""
    return weighting.noise == Noise.PROPORTIONAL or weighting.noise == Noise.RELATIVE


@subroutine()
def residual_cost(loss: int, residuals: Array, count: int, cutoff: float) -> float:
    if loss == Loss.SQUARED:
        return dot(residuals[:count], residuals)
    return total_loss(loss, residuals, count, cutoff)


@subroutine(fastmath=REORDER)
def score(
    weighting: Weighting,
    sums: Sums,
    y: Array,
    curve: Array,
    residuals: Array,
    roots: Array,
) -> float:
    """The cost of a block. `residuals` and `roots` then take on the working weights."""
    count = len(y)
    cost = rss = dot(residuals[:count], residuals)
    sums.rss += rss
    if weighting.noise == Noise.POISSON:
        return score_counts(weighting, sums, y, curve, residuals, roots)
    if follows_curve(weighting):
        nonpositive = 0
        for i in range(count):
            nonpositive += curve[i] <= 0.0
        sums.nonpositive += nonpositive
    if weighting.loss == Loss.SQUARED:
        sums.psi_squares += rss
        sums.psi_slopes += count
        sums.robust_weights += count
    else:
        cost = total_loss(weighting.loss, residuals, count, weighting.cutoff)
        reweight(weighting, sums, residuals, roots, count)
    return cost


@subroutine()
def scatter(weighting: Weighting, sums: Sums) -> float:
    """What stands for the RSS in the covariance: for an M-estimate, as in Huber (1981).

    The last factor is there because the rows of J are weighed by ψ/r.
    """
    if weighting.loss == Loss.SQUARED:
        return sums.psi_squares if weighting.noise == Noise.POISSON else sums.rss
    if not sums.psi_slopes > 0.0:
        return math.nan
    return sums.psi_squares * (sums.rows / sums.psi_slopes) * sums.robust_weights / sums.psi_slopes


@subroutine()
def first_stage(objective: Objective, weighting: Weighting, sigma: float) -> None:
    """`sigma` is that of an earlier fit, or 0."""
    weighting.noise, weighting.sigma = objective.noise, objective.sigma or sigma
    weighting.guarded, weighting.frozen = objective.noise != Noise.CONSTANT, False
    weighting.floor, weighting.slack = FIRST_FLOOR, 0.0
    loss, known = objective.loss, objective.loss_scale or objective.sigma
    weighting.estimating = loss != Loss.SQUARED and not known
    if weighting.estimating:
        loss = Loss.LEAST_SCALE.value if loss >= Loss.BISQUARE else Loss.CAUCHY.value
    cutoff = CUTOFF_SIGMAS[loss] * weighting.sigma if weighting.sigma else ENDLESS
    weighting.loss = loss
    weighting.cutoff = weighting.last_cutoff = objective.loss_scale or cutoff
    weighting.describing = True


@subroutine()
def freeze(objective: Objective, weighting: Weighting, loss_scale: float) -> None:
    """Keep the weights of the anchor and this scale, so that refits have comparable costs."""
    weighting.guarded, weighting.estimating, weighting.frozen = False, False, True
    weighting.loss = objective.loss
    weighting.cutoff = weighting.last_cutoff = loss_scale


@subroutine()
def adapt(weighting: Weighting, run: Progress, sums: Sums, size: int) -> float:
    """Follow the fit to a new point. Returns by how much sigma moved."""
    weighting.last_cutoff = weighting.cutoff
    weighting.describing = follows_curve(weighting) and not weighting.frozen
    if not weighting.estimating:
        return 0.0
    old = weighting.sigma
    floor = 16.0 * run.rounding / math.sqrt(sums.rows)  # where most rows fit exactly
    sigma = next_sigma(old, sums, size) if old else math.sqrt(sums.rss / sums.rows)
    weighting.sigma = min(max(sigma, floor), ENDLESS)
    weighting.cutoff = CUTOFF_SIGMAS[weighting.loss] * weighting.sigma
    return abs(weighting.sigma - old)


@subroutine()
def next_stage(
    objective: Objective, weighting: Weighting, run: Progress, sums: Sums, ended: bool
) -> bool:
    """Go on to the next stage, if there is one and it is time. `ended` is said of this one."""
    if weighting.noise == Noise.POISSON:
        return weighting.guarded and lower_floor(weighting, run, sums, ended)
    in_place = run.remaining**2 < _IN_PLACE * sums.psi_squares or run.iterations >= _LONGEST_GUARD
    if weighting.guarded and (in_place or ended):
        weighting.guarded = False
        return True
    if weighting.loss != objective.loss and ended:
        weighting.loss, weighting.estimating = objective.loss, False
        weighting.cutoff = CUTOFF_SIGMAS[objective.loss] * weighting.sigma
        return True
    return False
