"""What linear fits and sweeps return."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from fitwell.arrays import GappedVector, Vector
from fitwell.inference.statistics import Goodness
from fitwell.specs.results import ConditionNumbers, CurveFit, FitWarning, Interval, Maybe, TraceStep
from fitwell.specs.tables import FromTable


class LinearFit(CurveFit):
    intercept: float
    """0 when not fitted."""
    weights: Vector
    """One for each term, in the units of the data."""
    terms: list[str]
    """The name of each weight, such as `x`, `x^2`, `x1*x2` or `cut[Good]`."""
    rss: Maybe
    """The weighted sum of the squared residuals."""


class OlsFit(Goodness, LinearFit):
    """An ordinary least-squares fit with its statistics."""

    kind: Literal["ols"]
    rank: int
    """The rank of the design matrix, its column of ones included."""
    std_errors: GappedVector
    """One for each weight. Null for a dependent term, or one that rests on a bound."""
    t_values: GappedVector
    """Each weight over its standard error."""
    p_values: GappedVector
    """Two-sided, of the hypothesis that the weight is 0."""
    confidence_intervals: list[Interval]
    """One for each weight, at `level`."""
    intercept_std_error: Maybe
    intercept_p_value: Maybe
    intercept_confidence_interval: Interval
    adjusted_r2: Maybe
    f_statistic: Maybe
    """Tests whether the terms explain any more than a constant, under `covariance_type`."""
    f_p_value: Maybe
    loss_scale: NotRequired[float]
    """With a robust `loss`: the scale used, given or estimated."""
    outliers: NotRequired[list[int]]
    """With a robust `loss`: the indices of the rows that lie beyond 3 robust σ."""
    leverage: NotRequired[GappedVector]
    """With `include`: for each row, the share of its fitted value that its own `y` decides."""
    studentized_residuals: NotRequired[GappedVector]
    """With `include`: each residual over its standard error, estimated without that row."""
    cooks_distance: NotRequired[GappedVector]
    """With `include`: how far the fit would move without each row."""
    vif: NotRequired[GappedVector]
    """With `include`: for each term, how many times the others inflate its weight's variance."""


class PenalisedFit(LinearFit):
    tau: float
    """The penalty on the squared weights: the one given, or chosen. 0 for the lasso."""
    validation_mse: NotRequired[Maybe]
    """If the fit chose a penalty: the weighted mean squared error on held-out rows."""
    validation_std_error: NotRequired[Maybe]
    """The standard error of `validation_mse`."""


class RidgeFit(PenalisedFit):
    """A fit with a penalty on the squared weights."""

    kind: Literal["ridge"]


class SparseFit(PenalisedFit):
    """A lasso or elastic-net fit. A weight that is off is exactly 0."""

    kind: Literal["lasso", "elastic-net"]
    mu: float
    """The penalty on the absolute weights: the one given, or chosen by cross-validation."""
    l1_ratio: NotRequired[Maybe]
    """Of an elastic net: μ/(μ + 2τ). Null if both are 0."""
    converged: bool
    iterations: int
    """Rounds of coordinate descent, and changes that the exact solver made to its set of terms."""
    duality_gap: Maybe
    """A bound on how far the objective is above its minimum."""
    trace: NotRequired[list[TraceStep]]


class SweepStep(TypedDict):
    """The fit of all the rows at one value, and its held-out error."""

    value: float
    mse: Maybe
    """On the rows that were fitted."""
    validation_mse: Maybe
    """The weighted mean over all held-out rows. Null for a fit that interpolates."""
    validation_std_error: Maybe
    """The standard error of `validation_mse`."""
    intercept: Maybe
    weights: GappedVector
    max_abs_weight: Maybe
    nonzero: int
    """How many weights are not 0."""
    condition_numbers: ConditionNumbers


class Sweep(FromTable):
    steps: list[SweepStep]
    """In the order of `values`."""
    best_value: float
    """The value that `rule` chose by held-out error."""
    terms: list[str]
    """The names of the steps' weights. A lower degree has the first few of them."""
    warnings: list[FitWarning]
    """About the choice. Those about the chosen fit are in `best`."""


class DegreeSweep(Sweep):
    """Fits of rising polynomial degree."""

    best: OlsFit | RidgeFit
    """The full fit at `best_value`: a ridge fit if `tau` was given."""


class RidgeSweep(Sweep):
    """Ridge fits along τ."""

    best: RidgeFit
    """The full fit at `best_value`."""


class LassoSweep(Sweep):
    """Lasso or elastic-net fits along μ."""

    best: SparseFit
    """The full fit at `best_value`."""
    ranking: list[str]
    """The terms, from the last to be zeroed as μ grows to the first."""
