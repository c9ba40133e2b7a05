"""How good a fit is: its errors, information criteria, χ², and lack of fit.

Lack of fit is tested against pure error: the scatter of `y` among rows with the same `x`, which no
curve can explain.
"""

import math
from typing import Any, NotRequired

import numba
import numpy as np
from scipy import special
from typing_extensions import TypedDict

from fitwell.arrays import Array
from fitwell.numerics.distributions import chi2_tail, f_tail
from fitwell.numerics.jit import MATRIX, VECTOR, jitable, kernel, subroutine
from fitwell.numerics.vectors import set_multiple, vector
from fitwell.optimize.records import dtype_of
from fitwell.specs.results import FitWarning, Maybe


class FTest(TypedDict):
    """A small `p_value` speaks against the simpler of two models."""

    f: Maybe
    p_value: Maybe


class Goodness(TypedDict):
    dof: int
    """The residual degrees of freedom: rows less fitted parameters."""
    aic: Maybe
    """Akaike's information criterion. Null for an exact fit, and under a robust `loss`."""
    aicc: Maybe
    """`aic`, corrected for few rows. Null where they are too few even for that."""
    bic: Maybe
    """The Bayesian information criterion. Null where `aic` is."""
    chi2: NotRequired[Maybe]
    """With `sigma`: the sum of the squared residuals, each in units of its `sigma`."""
    reduced_chi2: NotRequired[Maybe]
    """With `sigma`: `chi2` over `dof`. Near 1 if the model and `sigma` are right."""
    chi2_p_value: NotRequired[Maybe]
    """With `sigma`: the chance of a `chi2` this large, were the model and `sigma` right."""
    deviance: NotRequired[Maybe]
    """With `noise: poisson`: twice the log likelihood by which the curve falls short of one
    through every count."""
    lack_of_fit: NotRequired[FTest]
    """Where `x` repeats: tests the curve against the scatter of those replicates."""


def p_values(t: Array, dof: Array | float) -> Array:
    """Two-sided, of estimates over their standard errors. Known noise has an infinite `dof`."""
    tail: Array = special.stdtr(dof, -np.abs(t))
    return 2.0 * tail


@jitable
def r_squared(rss: float, tss: float) -> float:
    """1 − RSS/TSS. NaN where `y` does not vary, for which TSS must be exactly 0."""
    return 1.0 - rss / tss if tss > 0.0 else math.nan


class Statistics:
    """What is said of every fit. A kernel fills a record of these for each series."""

    n: int
    rank: int  # the parameters that the data determine
    dof: int
    rss: float
    mse: float
    rmse: float
    r2: float
    variance: float  # of a row of weight 1, or NaN if nothing estimates it
    noise_dof: float  # of that variance: `dof`, or infinite if it is known
    deviance: float  # −2 log likelihood, give or take a constant
    aic: float
    aicc: float
    bic: float
    reduced_chi2: float  # RSS over `dof`
    chi2_p_value: float
    lack_of_fit: float  # its F, which is NaN if it was not tested
    lack_of_fit_p_value: float
    pure_error_dof: int  # 0 unless there is a test of lack of fit


STATISTICS = dtype_of(Statistics)
STATISTICS_OUT = numba.typeof(np.empty(0, STATISTICS))
"""Its type in the signature of a kernel."""

POOR_FIT = 1e-3
"""Scatter is too large for the model and its noise both to be right under this p-value."""

_LOG_TWO_PI_E = math.log(2.0 * math.pi) + 1.0


@jitable
def measure_fit(out: Statistics, n: int, rank: int, rss: float, tss: float, weight: float) -> None:
    """Fill a record with what needs no model of the noise. `weight` is the sum of the weights."""
    out.n, out.rank, out.dof, out.pure_error_dof = n, rank, max(n - rank, 0), 0
    out.rss, out.mse, out.rmse = rss, rss / weight, math.sqrt(rss) / math.sqrt(weight)
    out.reduced_chi2 = rss / out.dof if out.dof else math.nan
    out.r2 = r_squared(rss, tss)
    out.variance = out.noise_dof = out.deviance = out.aic = out.aicc = out.bic = math.nan
    out.chi2_p_value = out.lack_of_fit = out.lack_of_fit_p_value = math.nan


@jitable
def estimate_noise(out: Statistics, scatter: float, known: bool) -> None:
    """`scatter` is the RSS, or what stands for it under a robust loss."""
    if known:
        out.variance, out.noise_dof = 1.0, math.inf
    else:
        out.variance, out.noise_dof = scatter / out.dof if out.dof else math.nan, out.dof


@jitable
def score_gaussian_fit(out: Statistics, log_weight_sum: float) -> None:
    """Noise that is not known is taken at its likeliest variance, as in statsmodels."""
    if out.noise_dof == math.inf:
        score_likelihood(out, out.rss)
        out.chi2_p_value = chi2_tail(out.rss, out.dof) if out.dof else math.nan
    elif out.dof and out.rss > 0.0:
        mean_square = math.log(out.rss) - math.log(out.n)
        score_likelihood(out, out.n * (mean_square + _LOG_TWO_PI_E) - log_weight_sum)


@jitable
def score_likelihood(out: Statistics, deviance: float) -> None:
    """The information criteria. AICc is Hurvich and Tsai's correction, which counts the noise."""
    counted = out.rank + (out.noise_dof < math.inf)
    spare = out.n - counted - 1
    out.deviance, out.aic = deviance, deviance + 2.0 * out.rank
    out.aicc = out.aic + 2.0 * counted * (counted + 1) / spare if spare > 0 else math.nan
    out.bic = deviance + math.log(out.n) * out.rank


@jitable
def extra_sum_of_squares(
    rss: float, dof: int, full_rss: float, full_dof: int
) -> tuple[float, float]:
    """F and its p-value, for a model against a fuller one that contains it."""
    extra = dof - full_dof
    if extra <= 0 or full_dof <= 0 or not full_rss > 0.0:
        return math.nan, math.nan
    f = max(rss - full_rss, 0.0) / full_rss * (full_dof / extra)
    return f, f_tail(f, extra, full_dof)


def deviance_test(
    deviance: float, dof: int, full_deviance: float, full_dof: int
) -> tuple[float, float]:
    """The same for counts. They have no scale to estimate, so theirs is a χ² test."""
    extra, gain = dof - full_dof, max(deviance - full_deviance, 0.0)
    return (gain / extra, chi2_tail(gain, extra)) if extra > 0 else (math.nan, math.nan)


@jitable
def check_lack_of_fit(out: Statistics, pure_error: float, pure_error_dof: int) -> None:
    """Test the curve against the scatter among rows that have the same x."""
    if 0 < pure_error_dof < out.dof:
        out.pure_error_dof = pure_error_dof
        out.lack_of_fit, out.lack_of_fit_p_value = extra_sum_of_squares(
            out.rss, out.dof, pure_error, pure_error_dof
        )


def goodness_of(numbers: dict[str, Any], weighted_by: str | None) -> dict[str, Any]:
    """The members of `Goodness`, from the `Statistics` of one series or the columns of many."""
    members = {name: numbers[name] for name in ("dof", "aic", "aicc", "bic")}
    if weighted_by == "sigma":
        members["chi2"], members["reduced_chi2"] = numbers["rss"], numbers["reduced_chi2"]
        members["chi2_p_value"] = numbers["chi2_p_value"]
    if type(tested := numbers["pure_error_dof"]) is int and tested:  # no table shows this test
        f, p_value = numbers["lack_of_fit"], numbers["lack_of_fit_p_value"]
        members["lack_of_fit"] = {"f": f, "p_value": p_value}
    return members


def chi2_too_large(chi2: float, dof: int) -> FitWarning:
    message = (
        f"χ² is {chi2:,.5g} on {dof:,} degrees of freedom, far more than `sigma` "
        "explains. Either the model misses something or `sigma` is too small, and the standard "
        "errors are then too small as well. Look at the residuals. If `sigma` is only relative, "
        "send 1/sigma² as `sample_weight` instead."
    )
    return {"code": "poor_fit", "message": message}


# More rows than this are grouped only if a sample of them shows that `x` repeats.
ALWAYS_GROUPED = 2_000
# A sample of 8√n rows holds 32 pairs on average, if each row has one replicate.
_SAMPLE_PER_ROOT = 8
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@kernel(MATRIX)
def may_repeat(x: Array) -> bool:
    """Whether the rows are worth grouping: not if they ascend, nor if a sample shows no repeats."""
    count, row = len(x), 1
    if count <= ALWAYS_GROUPED:
        while row < count and x[row, 0] > x[row - 1, 0]:
            row += 1
        return row < count
    chosen, size, key = np.empty((2 * _sample_size(count), x.shape[1])), 0, _GOLDEN_RATIO
    while row < count and size < len(chosen):
        set_multiple(chosen[size], 1.0, x[row])
        # Geometric gaps take each row by the same chance, so that neighbours are paired too.
        key = (key ^ (key >> np.uint64(29))) * _GOLDEN_RATIO
        gap = -math.log((float(key >> np.uint64(11)) + 1.0) / 2.0**53) * count / _sample_size(count)
        row, size = row + 1 + int(gap), size + 1
    return within_groups(chosen[:size], vector(size), vector(0))[1] > 0


@subroutine()
def _sample_size(count: int) -> int:
    return _SAMPLE_PER_ROOT * int(math.sqrt(count))


@kernel(MATRIX, VECTOR, VECTOR)
def within_groups(x: Array, y: Array, weights: Array) -> tuple[float, int]:
    """The weighted sum of squares about the mean of each group of equal rows, and its dof.

    Groups are found in a table by multiplicative hashing and linear probing. Their means follow
    Welford's update.
    """
    count, features = x.shape
    bits, width = x.view(np.uint64), 1
    while 1 << width < 2 * count:
        width += 1
    table, firsts = np.zeros(1 << width, np.int32), np.empty(count, np.int64)
    means, totals = np.empty(count), np.empty(count)
    multipliers, key = np.empty(features, np.uint64), _GOLDEN_RATIO
    for feature in range(features):
        key = (key ^ (key >> np.uint64(29))) * _GOLDEN_RATIO
        multipliers[feature] = key | np.uint64(1)
    rss, groups = 0.0, 0
    for row in range(count):
        key = np.uint64(0)
        for feature in range(features):
            value = bits[row, feature] if x[row, feature] != 0.0 else np.uint64(0)  # −0 is 0
            key += (value ^ (value >> np.uint64(32))) * multipliers[feature]
        slot = np.int64(key >> np.uint64(64 - width))
        weight = weights[row] if len(weights) else 1.0
        while table[slot]:
            first, feature = firsts[table[slot] - 1], 0
            while feature < features and x[first, feature] == x[row, feature]:
                feature += 1
            if feature == features:
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot]:
            group = table[slot] - 1
            step, share = y[row] - means[group], weight / (totals[group] + weight)
            rss += totals[group] * share * step * step
            means[group] += share * step
            totals[group] += weight
        else:
            firsts[groups], means[groups], totals[groups] = row, y[row], weight
            groups += 1
            table[slot] = groups
    return rss, count - groups
