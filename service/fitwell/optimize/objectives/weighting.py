"""From residuals to a cost and working weights, and how an objective adapts during a fit.

Every objective is minimised as weighted least squares with weights that follow the fit. Two need
a first stage:

- Weights from the curve mean nothing until it is roughly in place. Until then they are *guarded*:
  taken from the larger of y and the curve. `counts` has a guard of its own.
- Sigma is estimated together with a first fit, and the loss follows on with sigma held. For the
  bisquare that is an S-estimate, which makes it an MM-estimator (Yohai, 1987). For the others it
  is under Cauchy's loss: under Huber's, outliers on one side drag the curve, that raises sigma,
  and the two run away together.
"""

import math

from fitwell.arrays import Array
from fitwell.numerics.jit import REORDER, subroutine
from fitwell.numerics.vectors import dot
from fitwell.optimize.objectives.counts import FIRST_FLOOR, lower_floor, score_counts
from fitwell.optimize.objectives.losses import CUTOFF_SIGMAS, next_sigma, reweight, total_loss
from fitwell.optimize.problem import Loss, Noise, Objective
from fitwell.optimize.state import Progress, Sums, Weighting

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
