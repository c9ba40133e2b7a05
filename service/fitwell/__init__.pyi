"""Generated from the OpenAPI document by `make openapi`. Do not edit."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, Required, Self, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitwell.errors import FitwellError as FitwellError
from fitwell.library import results
from fitwell.library.results import Fit as Fit
from fitwell.library.results import Members
from fitwell.library.results import Result as Result

class OlsRequest(TypedDict, total=False):
    """Minimises RSS over linear terms, with standard errors, tests and diagnostics."""

    x: ArrayLike | None
    """A list of numbers (one feature) or a list of rows of equal length."""
    y: ArrayLike | None
    """One number for each row of `x`."""
    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    feature_names: Sequence[str] | None
    """By default `x` for one feature, and `x1`, `x2`, … for several."""
    cluster: Sequence[str] | ArrayLike | None
    """A label for each row. Rows of one label may have correlated errors."""
    include: (
        Sequence[
            Literal[
                "residuals",
                "covariance",
                "leverage",
                "studentized_residuals",
                "cooks_distance",
                "vif",
            ]
        ]
        | None
    )
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    level: float | None
    """The confidence level. Default 0.95."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    covariance_type: Literal["classical", "hc1", "hc3", "cluster", "hac"] | None
    """What the standard errors allow for: `classical` (default) equal, independent noise;
    `hc1` and `hc3` unequal noise; `cluster` noise shared within each `cluster`; `hac`
    noise that is correlated between rows up to `lags` apart."""
    lags: int | None
    """For `hac`: how many rows apart the noise may be correlated."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""

class Bound(TypedDict, total=False):
    """The range of one parameter or weight."""

    min: float | None
    """The least value. Default none."""
    max: float | None
    """The greatest value. Default none."""

class ColumnChoice(TypedDict, total=False):
    """The columns to fit, by name. Letter case and surrounding spaces do not matter."""

    x: Sequence[str] | str | None
    """The features, or a shape's coordinates. By default, the columns that `terms` or the
    formula name, or else all the others."""
    y: str | None
    """What to predict. By default the column named `y`, the second of two columns of
    numbers, or the only one that is left."""
    sample_weight: str | None
    """The column of relative weights."""
    sigma: str | None
    """The column of known standard deviations of `y`."""
    sigma_x: Sequence[str] | str | None
    """For each feature, the column of its known standard deviations."""
    cluster: str | None
    """The column of labels. Rows of one label may have correlated errors."""
    replicates: Sequence[str] | None
    """Instead of `y`: several columns of readings at each `x`. Empty cells are left out."""
    categories: Sequence[str] | str | None
    """Columns whose values are levels just as they stand, be they numbers, text that spells
    numbers, or labels that differ only in letter case."""
    reference: Mapping[str, str | float | bool | None] | None
    """For a category, the level that the others are compared with. By default it is the
    first that a categorical column declares, or else the first in sorted order."""
    group: str | None
    """One series for each value of this column, in order of first appearance."""
    series: Mapping[str, Sequence[str] | None] | None
    """Series from a wide table: the columns of readings for each `id`."""

class OlsFit(Fit):
    """An ordinary least-squares fit with its statistics."""

    dof: int
    aic: float | None
    aicc: float | None
    bic: float | None
    chi2: float | None
    reduced_chi2: float | None
    chi2_p_value: float | None
    deviance: float | None
    lack_of_fit: FTest
    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    n: int
    mse: float
    rmse: float
    condition_numbers: ConditionNumbers
    solver: str
    warnings: list[FitWarning]
    residuals: NDArray[np.float64]
    covariance: Covariance
    r2: float | None
    model: dict[str, Any]
    predictions: NDArray[np.float64]
    intercept: float
    weights: NDArray[np.float64]
    terms: list[str]
    rss: float | None
    kind: Literal["ols"]
    rank: int
    """The rank of the design matrix, its column of ones included."""
    std_errors: NDArray[np.float64]
    """One for each weight. Null for a dependent term, or one that rests on a bound."""
    t_values: NDArray[np.float64]
    """Each weight over its standard error."""
    p_values: NDArray[np.float64]
    """Two-sided, of the hypothesis that the weight is 0."""
    confidence_intervals: list[Interval]
    """One for each weight, at `level`."""
    intercept_std_error: float | None
    intercept_p_value: float | None
    intercept_confidence_interval: Interval
    adjusted_r2: float | None
    f_statistic: float | None
    """Tests whether the terms explain any more than a constant, under `covariance_type`."""
    f_p_value: float | None
    loss_scale: float
    """With a robust `loss`: the scale used, given or estimated."""
    outliers: list[int]
    """With a robust `loss`: the indices of the rows that lie beyond 3 robust σ."""
    leverage: NDArray[np.float64]
    """With `include`: for each row, the share of its fitted value that its own `y` decides."""
    studentized_residuals: NDArray[np.float64]
    """With `include`: each residual over its standard error, estimated without that row."""
    cooks_distance: NDArray[np.float64]
    """With `include`: how far the fit would move without each row."""
    vif: NDArray[np.float64]
    """With `include`: for each term, how many times the others inflate its weight's
    variance."""

class FTest(Members):
    """A small `p_value` speaks against the simpler of two models."""

    f: float | None
    p_value: float | None

class ColumnsUsed(Members):
    """What became of a table's columns."""

    y: str | list[str] | None
    """A list for `replicates` or `series`, and null where there is no `y`."""
    x: list[str]
    ignored: list[str]
    """The columns that were not used."""

class RowsRead(Members):
    """Where a table lies in a text file or workbook. Rows count from 1, as in a spreadsheet."""

    sheet: str
    header_row: int | None
    """Null if the table has no header."""
    first_row: int
    last_row: int
    """Every row from `first_row` to this one was read, but for blank rows, `#` comments and
    `skip_rows`."""

class ConditionNumbers(Members):
    """How much the problem amplifies errors. Null for a singular matrix."""

    design: float | None
    """σmax/σmin of the weighted design matrix, or of the Jacobian at the solution."""
    gram: float | None
    """The square of `design`: the condition number of the normal equations."""
    regularized: float | None
    """Linear fits: √((λmax+τ)/(λmin+τ)) of the terms as the penalty sees them."""

class FitWarning(Members):
    """Something to know before relying on the answer."""

    code: str
    """Such as `rank_deficient`. Later releases may add codes."""
    message: str
    """Names the terms or parameters concerned, and says what to do."""

class Covariance(Members):
    """The covariance of the estimates."""

    names: list[str]
    """The rows and columns of `matrix`, an intercept first."""
    matrix: NDArray[np.float64]

class Interval(Members):
    """A confidence interval at the requested `level`."""

    lower: float | None
    upper: float | None

class RidgeRequest(TypedDict, total=False):
    """Minimises RSS + τ‖w‖². Without `tau`, leave-one-out cross-validation chooses it."""

    x: ArrayLike | None
    """A list of numbers (one feature) or a list of rows of equal length."""
    y: ArrayLike | None
    """One number for each row of `x`."""
    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    feature_names: Sequence[str] | None
    """By default `x` for one feature, and `x1`, `x2`, … for several."""
    include: Sequence[Literal["residuals"]] | None
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    folds: int | None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5
    folds."""
    seed: int | None
    """Shuffles the rows into folds. Default 0."""
    fold_ids: ArrayLike | None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] | None
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] | None
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""
    standardize: bool | None
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Mapping[str, float | None] | None
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""
    tau: float | None
    """τ in RSS + τ‖w‖². Left out, cross-validation chooses it."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""

class RidgeFit(Fit):
    """A fit with a penalty on the squared weights."""

    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    n: int
    mse: float
    rmse: float
    condition_numbers: ConditionNumbers
    solver: str
    warnings: list[FitWarning]
    residuals: NDArray[np.float64]
    covariance: Covariance
    r2: float | None
    model: dict[str, Any]
    predictions: NDArray[np.float64]
    intercept: float
    weights: NDArray[np.float64]
    terms: list[str]
    rss: float | None
    tau: float
    validation_mse: float | None
    validation_std_error: float | None
    kind: Literal["ridge"]

class LassoRequest(TypedDict, total=False):
    """Minimises RSS + μ‖w‖₁. Without `mu`, 5-fold cross-validation chooses it."""

    x: ArrayLike | None
    """A list of numbers (one feature) or a list of rows of equal length."""
    y: ArrayLike | None
    """One number for each row of `x`."""
    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    feature_names: Sequence[str] | None
    """By default `x` for one feature, and `x1`, `x2`, … for several."""
    include: Sequence[Literal["residuals", "trace"]] | None
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    folds: int | None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5
    folds."""
    seed: int | None
    """Shuffles the rows into folds. Default 0."""
    fold_ids: ArrayLike | None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] | None
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] | None
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""
    standardize: bool | None
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Mapping[str, float | None] | None
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""
    mu: float | None
    """μ in RSS + μ‖w‖₁. Left out, cross-validation chooses it."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""

class SparseFit(Fit):
    """A lasso or elastic-net fit. A weight that is off is exactly 0."""

    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    n: int
    mse: float
    rmse: float
    condition_numbers: ConditionNumbers
    solver: str
    warnings: list[FitWarning]
    residuals: NDArray[np.float64]
    covariance: Covariance
    r2: float | None
    model: dict[str, Any]
    predictions: NDArray[np.float64]
    intercept: float
    weights: NDArray[np.float64]
    terms: list[str]
    rss: float | None
    tau: float
    validation_mse: float | None
    validation_std_error: float | None
    kind: Literal["lasso", "elastic-net"]
    mu: float
    """The penalty on the absolute weights: the one given, or chosen by cross-validation."""
    l1_ratio: float | None
    """Of an elastic net: μ/(μ + 2τ). Null if both are 0."""
    converged: bool
    iterations: int
    """Rounds of coordinate descent, and changes that the exact solver made to its set of
    terms."""
    duality_gap: float | None
    """A bound on how far the objective is above its minimum."""
    trace: list[TraceStep]

class TraceStep(Members):
    """One step of an iterative fit. Step 0 is the start."""

    iteration: int
    mse: float | None
    parameters: dict[str, float | None]

class ElasticNetRequest(TypedDict, total=False):
    """Minimises RSS + τ‖w‖² + μ‖w‖₁. 5-fold cross-validation chooses μ if `mu` is left out,
    and the mix if both `tau` and `l1_ratio` are."""

    x: ArrayLike | None
    """A list of numbers (one feature) or a list of rows of equal length."""
    y: ArrayLike | None
    """One number for each row of `x`."""
    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    feature_names: Sequence[str] | None
    """By default `x` for one feature, and `x1`, `x2`, … for several."""
    include: Sequence[Literal["residuals", "trace"]] | None
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    folds: int | None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5
    folds."""
    seed: int | None
    """Shuffles the rows into folds. Default 0."""
    fold_ids: ArrayLike | None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] | None
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] | None
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""
    standardize: bool | None
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Mapping[str, float | None] | None
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""
    tau: float | None
    """τ in RSS + τ‖w‖² + μ‖w‖₁."""
    l1_ratio: float | None
    """Instead of `tau`: μ/(μ + 2τ), as in scikit-learn."""
    mu: float | None
    """μ in RSS + τ‖w‖² + μ‖w‖₁. Left out, cross-validation chooses it."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""

class NonlinearRequest(TypedDict, total=False):
    """Fits the parameters of a formula or a preset. It needs no starting values."""

    x: ArrayLike | None
    """A list of numbers (one feature) or a list of rows of equal length."""
    y: ArrayLike | None
    """One number for each row of `x`."""
    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    feature_names: Sequence[str] | None
    """By default `x` for one feature, and `x1`, `x2`, … for several."""
    sigma_x: float | ArrayLike | None
    """Known standard deviations of `x`, beside `sigma`: one number, or shaped like `x`."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    formula: str | None
    """Such as `a*exp(-b*x) + c`. Every name that is not a feature is a parameter."""
    preset: str | None
    """A name from `GET /v1/presets`, instead of `formula`."""
    initial: Mapping[str, float | None] | None
    """Starting values for some, all or none of the parameters. The rest are searched for."""
    bounds: Mapping[str, Bound | None] | None
    """Limits on parameters, by name."""
    fixed: Mapping[str, float | None] | None
    """Parameters that are held at a value instead of fitted."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    level: float | None
    """The confidence level. Default 0.95."""
    intervals: Literal["profile", "linear"] | None
    """Default `profile`: profile-likelihood intervals. `linear`: estimate ± t × standard
    error."""
    derived: Mapping[str, str | None] | None
    """Further quantities to estimate, by name: expressions in the parameters, such as
    `ln(2)/k`."""
    method: (
        Literal[
            "levenberg-marquardt", "gauss-newton", "gradient-descent", "stochastic-gradient-descent"
        ]
        | None
    )
    """Default `levenberg-marquardt`."""
    search: Literal["auto", "always", "never"] | None
    """When to search for a start. Default `auto`: when one is missing, or leads to a poor
    fit."""
    weighting: Literal["1/y", "1/y^2", "1/x", "1/x^2"] | None
    """Weights from `x`, or from the fitted curve until they settle. Not together with
    `sigma`."""
    noise: Literal["gaussian", "poisson"] | None
    """`poisson` fits counts by maximum likelihood. Default `gaussian`."""
    sigma_ratio: float | ArrayLike | None
    """Errors in `x` of which only σx/σy is known: one number, or one for each feature."""
    max_iterations: int | None
    """Stop here and answer with `converged: false`, instead of with an error."""
    tolerance: float | None
    """Stop at this relative change. By default the fit goes as far as float64 allows."""
    seed: int | None
    """Seeds the search and the stochastic method. Default 0."""
    learning_rate: float | None
    """Gradient methods only. By default it adapts."""
    batch_size: int | None
    """Rows in each step of the stochastic method."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""

class NonlinearFit(Fit):
    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    n: int
    mse: float
    rmse: float
    condition_numbers: ConditionNumbers
    solver: str
    warnings: list[FitWarning]
    residuals: NDArray[np.float64]
    covariance: Covariance
    r2: float | None
    model: dict[str, Any]
    predictions: NDArray[np.float64]
    dof: int
    aic: float | None
    aicc: float | None
    bic: float | None
    chi2: float | None
    reduced_chi2: float | None
    chi2_p_value: float | None
    deviance: float | None
    lack_of_fit: FTest
    kind: Literal["nonlinear"]
    parameters: dict[str, float]
    """Every parameter of the formula, the fixed ones included."""
    std_errors: dict[str, float | None]
    """Null for a parameter that is fixed, rests on a bound or is not determined by the data."""
    confidence_intervals: dict[str, Interval]
    """A profile's limit stops at a bound, and is null on a side where the data set none."""
    derived: dict[str, Derived]
    """The request's `derived` quantities, and those of its preset."""
    converged: bool
    """False only in answer to a request that set `max_iterations`."""
    iterations: int
    """The steps taken from the start. For the stochastic method, the passes over the rows."""
    stop_reason: str
    """Converged: `small_step` (the next step is within `tolerance`), `precision_limit`
    (rounding hides any better point), `negligible_gain` (the best curve is a limit, and
    this one is as good), `no_improvement` (the stochastic method), `nothing_to_fit`
    (every parameter is held). Not converged: `max_iterations`, `stalled`, `not_finite`."""
    start: str
    """Where the start of the returned fit came from: `given` or `searched`."""
    rss: float | None
    """The weighted sum of the squared residuals."""
    from_start: AbandonedMinimum
    """With the warning `start_abandoned`: the minimum that `initial` led to."""
    alternatives: list[dict[str, float]]
    """With the warning `not_unique`: other values of the parameters that give the same
    curve."""
    loss_scale: float
    """With a robust `loss`: the scale used, given or estimated."""
    outliers: list[int]
    """With a robust `loss`: the indices of the rows that lie beyond 3 robust σ."""
    trace: list[TraceStep]

class Derived(Members):
    """A quantity derived from the parameters, with its confidence interval."""

    lower: float | None
    upper: float | None
    value: float | None
    std_error: float | None
    """By the delta method. Null if it depends on a parameter that has none."""

class AbandonedMinimum(Members):
    parameters: dict[str, float]
    rss: float

class LineRequest(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a line, in 2-D or 3-D."""

    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    points: ArrayLike | None
    """Rows of `[x, y]` or of `[x, y, z]`."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""

class LineFit(Fit):
    """A straight line. In 2-D a residual is positive to the left of `direction`."""

    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    n: int
    mse: float
    rmse: float
    condition_numbers: ConditionNumbers
    solver: str
    warnings: list[FitWarning]
    residuals: NDArray[np.float64]
    covariance: Covariance
    rss: float | None
    dof: int
    peak_to_valley: float
    converged: bool
    iterations: int
    alternatives: list[dict[str, float | NDArray[np.float64]]]
    loss_scale: float
    outliers: list[int]
    trace: list[TraceStep]
    kind: Literal["line"]
    point: NDArray[np.float64]
    """The nearest on the line to the points' centroid."""
    direction: NDArray[np.float64]
    """Of length 1, with its largest component positive."""
    std_errors: LineErrors

class LineErrors(Members):
    """Standard errors. Null with no degrees of freedom."""

    point: NDArray[np.float64]
    direction: NDArray[np.float64]

class PlaneRequest(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a plane."""

    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    points: ArrayLike | None
    """Rows of `[x, y, z]`."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""

class PlaneFit(Fit):
    """A plane. A residual is positive on the side of `normal`."""

    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    n: int
    mse: float
    rmse: float
    condition_numbers: ConditionNumbers
    solver: str
    warnings: list[FitWarning]
    residuals: NDArray[np.float64]
    covariance: Covariance
    rss: float | None
    dof: int
    peak_to_valley: float
    converged: bool
    iterations: int
    alternatives: list[dict[str, float | NDArray[np.float64]]]
    loss_scale: float
    outliers: list[int]
    trace: list[TraceStep]
    kind: Literal["plane"]
    point: NDArray[np.float64]
    """The nearest on the plane to the points' centroid."""
    normal: NDArray[np.float64]
    """Of length 1, with its largest component positive."""
    std_errors: PlaneErrors

class PlaneErrors(Members):
    """Standard errors. Null with no degrees of freedom."""

    point: NDArray[np.float64]
    normal: NDArray[np.float64]

class CircleRequest(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a circle, in 2-D or 3-D."""

    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    points: ArrayLike | None
    """Rows of `[x, y]` or of `[x, y, z]`."""
    include: Sequence[Literal["residuals", "covariance", "trace", "roundness"]] | None
    """Extra members of the response. `roundness` is for 2-D points."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    radius: float | None
    """Hold the radius at this value, and fit the rest."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""

class CircleFit(Fit):
    """A circle. A residual is positive outside it."""

    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    n: int
    mse: float
    rmse: float
    condition_numbers: ConditionNumbers
    solver: str
    warnings: list[FitWarning]
    residuals: NDArray[np.float64]
    covariance: Covariance
    rss: float | None
    dof: int
    peak_to_valley: float
    converged: bool
    iterations: int
    alternatives: list[dict[str, float | NDArray[np.float64]]]
    loss_scale: float
    outliers: list[int]
    trace: list[TraceStep]
    kind: Literal["circle"]
    center: NDArray[np.float64]
    normal: NDArray[np.float64]
    """In 3-D: that of its plane, of length 1, with its largest component positive."""
    radius: float
    std_errors: CircleErrors
    arc_degrees: float
    """360 less the widest gap between neighbouring points, without the `outliers`."""
    roundness: Roundness

class CircleErrors(Members):
    """Standard errors. Null with no degrees of freedom, and for a radius that was held."""

    center: NDArray[np.float64]
    normal: NDArray[np.float64]
    radius: float | None

class Roundness(Members):
    """Of the points that are no `outliers`, whatever their weights."""

    minimum_zone: float | None
    """The least gap between two concentric circles that hold all the points."""
    inscribed_radius: float | None
    """Of the largest circle inside the points. Null on less than half a turn."""
    circumscribed_radius: float | None
    """Of the smallest circle around the points. Null on less than half a turn."""

class EllipseRequest(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from an ellipse."""

    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    points: ArrayLike | None
    """Rows of `[x, y]`."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""

class EllipseFit(Fit):
    """An ellipse. A residual is positive outside it."""

    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    n: int
    mse: float
    rmse: float
    condition_numbers: ConditionNumbers
    solver: str
    warnings: list[FitWarning]
    residuals: NDArray[np.float64]
    covariance: Covariance
    rss: float | None
    dof: int
    peak_to_valley: float
    converged: bool
    iterations: int
    alternatives: list[dict[str, float | NDArray[np.float64]]]
    loss_scale: float
    outliers: list[int]
    trace: list[TraceStep]
    kind: Literal["ellipse"]
    center: NDArray[np.float64]
    semi_axes: NDArray[np.float64]
    """The major one first."""
    angle: float
    """Of the major axis from the x axis, in radians, above −π/2 and at most π/2."""
    std_errors: EllipseErrors

class EllipseErrors(Members):
    """Standard errors. Null with no degrees of freedom."""

    center: NDArray[np.float64]
    semi_axes: NDArray[np.float64]
    angle: float | None

class SphereRequest(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a sphere."""

    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    points: ArrayLike | None
    """Rows of `[x, y, z]`."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    radius: float | None
    """Hold the radius at this value, and fit the rest."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""

class SphereFit(Fit):
    """A sphere. A residual is positive outside it."""

    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    n: int
    mse: float
    rmse: float
    condition_numbers: ConditionNumbers
    solver: str
    warnings: list[FitWarning]
    residuals: NDArray[np.float64]
    covariance: Covariance
    rss: float | None
    dof: int
    peak_to_valley: float
    converged: bool
    iterations: int
    alternatives: list[dict[str, float | NDArray[np.float64]]]
    loss_scale: float
    outliers: list[int]
    trace: list[TraceStep]
    kind: Literal["sphere"]
    center: NDArray[np.float64]
    radius: float
    std_errors: SphereErrors

class SphereErrors(Members):
    """Standard errors. Null with no degrees of freedom, and for a radius that was held."""

    center: NDArray[np.float64]
    radius: float | None

class CylinderRequest(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a cylinder."""

    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    points: ArrayLike | None
    """Rows of `[x, y, z]`."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    radius: float | None
    """Hold the radius at this value, and fit the rest."""
    direction: ArrayLike | None
    """A nominal axis, as on a drawing. The fit returns the minimum that is nearest to it."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""

class CylinderFit(Fit):
    """A cylinder. A residual is positive outside it."""

    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    n: int
    mse: float
    rmse: float
    condition_numbers: ConditionNumbers
    solver: str
    warnings: list[FitWarning]
    residuals: NDArray[np.float64]
    covariance: Covariance
    rss: float | None
    dof: int
    peak_to_valley: float
    converged: bool
    iterations: int
    alternatives: list[dict[str, float | NDArray[np.float64]]]
    loss_scale: float
    outliers: list[int]
    trace: list[TraceStep]
    kind: Literal["cylinder"]
    point: NDArray[np.float64]
    """The nearest on its axis to the points' centroid."""
    direction: NDArray[np.float64]
    """Of its axis: of length 1, with its largest component positive."""
    radius: float
    std_errors: CylinderErrors
    arc_degrees: float
    """360 less the widest gap between points around the axis, without the `outliers`."""

class CylinderErrors(Members):
    """Standard errors. Null with no degrees of freedom, and for a radius that was held."""

    point: NDArray[np.float64]
    direction: NDArray[np.float64]
    radius: float | None

class DegreeSweepRequest(TypedDict, total=False):
    """Fits each degree, and chooses by held-out error."""

    x: ArrayLike | None
    """A list of numbers (one feature) or a list of rows of equal length."""
    y: ArrayLike | None
    """One number for each row of `x`."""
    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    feature_names: Sequence[str] | None
    """By default `x` for one feature, and `x1`, `x2`, … for several."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    folds: int | None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5
    folds."""
    seed: int | None
    """Shuffles the rows into folds. Default 0."""
    fold_ids: ArrayLike | None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] | None
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] | None
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""
    values: ArrayLike | None
    """The degrees to try. By default, from 1 to as many as the data can bear."""
    validation: Validation | None
    """A held-out set, used instead of cross-validation."""
    level: float | None
    """The confidence level. Default 0.95."""
    include: (
        Sequence[
            Literal[
                "residuals",
                "covariance",
                "leverage",
                "studentized_residuals",
                "cooks_distance",
                "vif",
            ]
        ]
        | None
    )
    """Extra members of the response."""
    standardize: bool | None
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Mapping[str, float | None] | None
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""
    tau: float | None
    """A fixed ridge penalty for every degree."""

class Validation(TypedDict, total=False):
    """A held-out set: `x` and `y`, or `data` if the sweep has a table."""

    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    x: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like the sweep's `x`, or a table with a column for each feature."""
    y: ArrayLike | None
    """One number for each row of `x`."""
    data: Any
    """A table, as columns by name, instead of the arrays."""

class DegreeSweep(Result):
    """Fits of rising polynomial degree."""

    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    steps: list[SweepStep]
    best_value: float
    terms: list[str]
    warnings: list[FitWarning]
    best: OlsFit | RidgeFit
    """The full fit at `best_value`: a ridge fit if `tau` was given."""

class SweepStep(Members):
    """The fit of all the rows at one value, and its held-out error."""

    value: float
    mse: float | None
    """On the rows that were fitted."""
    validation_mse: float | None
    """The weighted mean over all held-out rows. Null for a fit that interpolates."""
    validation_std_error: float | None
    """The standard error of `validation_mse`."""
    intercept: float | None
    weights: NDArray[np.float64]
    max_abs_weight: float | None
    nonzero: int
    """How many weights are not 0."""
    condition_numbers: ConditionNumbers

class RidgeSweepRequest(TypedDict, total=False):
    """Fits ridge at each τ, and chooses by held-out error."""

    x: ArrayLike | None
    """A list of numbers (one feature) or a list of rows of equal length."""
    y: ArrayLike | None
    """One number for each row of `x`."""
    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    feature_names: Sequence[str] | None
    """By default `x` for one feature, and `x1`, `x2`, … for several."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    folds: int | None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5
    folds."""
    seed: int | None
    """Shuffles the rows into folds. Default 0."""
    fold_ids: ArrayLike | None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] | None
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] | None
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""
    values: ArrayLike | None
    """The values of τ to try. By default, 100 that span all that matter for these data."""
    validation: Validation | None
    """A held-out set, used instead of cross-validation."""
    standardize: bool | None
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Mapping[str, float | None] | None
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""
    include: Sequence[Literal["residuals"]] | None
    """Extra members of the response."""

class RidgeSweep(Result):
    """Ridge fits along τ."""

    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    steps: list[SweepStep]
    best_value: float
    terms: list[str]
    warnings: list[FitWarning]
    best: RidgeFit
    """The full fit at `best_value`."""

class LassoSweepRequest(TypedDict, total=False):
    """Fits the lasso at each μ, chooses by held-out error, and ranks the terms. With `tau`
    or `l1_ratio`, each fit is an elastic net."""

    x: ArrayLike | None
    """A list of numbers (one feature) or a list of rows of equal length."""
    y: ArrayLike | None
    """One number for each row of `x`."""
    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    feature_names: Sequence[str] | None
    """By default `x` for one feature, and `x1`, `x2`, … for several."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    folds: int | None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5
    folds."""
    seed: int | None
    """Shuffles the rows into folds. Default 0."""
    fold_ids: ArrayLike | None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] | None
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] | None
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""
    values: ArrayLike | None
    """The values of μ to try. By default, 100 that span all that matter for these data."""
    validation: Validation | None
    """A held-out set, used instead of cross-validation."""
    standardize: bool | None
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Mapping[str, float | None] | None
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""
    include: Sequence[Literal["residuals", "trace"]] | None
    """Extra members of the response."""
    tau: float | None
    """τ in RSS + τ‖w‖² + μ‖w‖₁."""
    l1_ratio: float | None
    """Instead of `tau`: μ/(μ + 2τ), as in scikit-learn."""

class LassoSweep(Result):
    """Lasso or elastic-net fits along μ."""

    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    steps: list[SweepStep]
    best_value: float
    terms: list[str]
    warnings: list[FitWarning]
    best: SparseFit
    """The full fit at `best_value`."""
    ranking: list[str]
    """The terms, from the last to be zeroed as μ grows to the first."""

class CompareRequest(TypedDict, total=False):
    """Fits rival models to one data set, and ranks them by AICc."""

    x: ArrayLike | None
    """A list of numbers (one feature) or a list of rows of equal length."""
    y: ArrayLike | None
    """One number for each row of `x`."""
    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    feature_names: Sequence[str] | None
    """By default `x` for one feature, and `x1`, `x2`, … for several."""
    sigma_x: float | ArrayLike | None
    """Known standard deviations of `x`, beside `sigma`: one number, or shaped like `x`."""
    cluster: Sequence[str] | ArrayLike | None
    """A label for each row. Rows of one label may have correlated errors."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""
    specs: Sequence[OlsSpec | NonlinearSpec] | None
    """The rivals. By default, every preset that the data allow, and polynomials to degree 3."""
    nested: bool | None
    """Each spec contains the one before, so test it against that one. Default false."""

class OlsSpec(TypedDict, total=False):
    """Minimises RSS over linear terms, with standard errors, tests and diagnostics."""

    kind: Required[Literal["ols"]]
    """The kind of fit."""
    include: (
        Sequence[
            Literal[
                "residuals",
                "covariance",
                "leverage",
                "studentized_residuals",
                "cooks_distance",
                "vif",
            ]
        ]
        | None
    )
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    level: float | None
    """The confidence level. Default 0.95."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    covariance_type: Literal["classical", "hc1", "hc3", "cluster", "hac"] | None
    """What the standard errors allow for: `classical` (default) equal, independent noise;
    `hc1` and `hc3` unequal noise; `cluster` noise shared within each `cluster`; `hac`
    noise that is correlated between rows up to `lags` apart."""
    lags: int | None
    """For `hac`: how many rows apart the noise may be correlated."""

class NonlinearSpec(TypedDict, total=False):
    """Fits the parameters of a formula or a preset. It needs no starting values."""

    kind: Required[Literal["nonlinear"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    formula: str | None
    """Such as `a*exp(-b*x) + c`. Every name that is not a feature is a parameter."""
    preset: str | None
    """A name from `GET /v1/presets`, instead of `formula`."""
    initial: Mapping[str, float | None] | None
    """Starting values for some, all or none of the parameters. The rest are searched for."""
    bounds: Mapping[str, Bound | None] | None
    """Limits on parameters, by name."""
    fixed: Mapping[str, float | None] | None
    """Parameters that are held at a value instead of fitted."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    level: float | None
    """The confidence level. Default 0.95."""
    intervals: Literal["profile", "linear"] | None
    """Default `profile`: profile-likelihood intervals. `linear`: estimate ± t × standard
    error."""
    derived: Mapping[str, str | None] | None
    """Further quantities to estimate, by name: expressions in the parameters, such as
    `ln(2)/k`."""
    method: (
        Literal[
            "levenberg-marquardt", "gauss-newton", "gradient-descent", "stochastic-gradient-descent"
        ]
        | None
    )
    """Default `levenberg-marquardt`."""
    search: Literal["auto", "always", "never"] | None
    """When to search for a start. Default `auto`: when one is missing, or leads to a poor
    fit."""
    weighting: Literal["1/y", "1/y^2", "1/x", "1/x^2"] | None
    """Weights from `x`, or from the fitted curve until they settle. Not together with
    `sigma`."""
    noise: Literal["gaussian", "poisson"] | None
    """`poisson` fits counts by maximum likelihood. Default `gaussian`."""
    sigma_ratio: float | ArrayLike | None
    """Errors in `x` of which only σx/σy is known: one number, or one for each feature."""
    max_iterations: int | None
    """Stop here and answer with `converged: false`, instead of with an error."""
    tolerance: float | None
    """Stop at this relative change. By default the fit goes as far as float64 allows."""
    seed: int | None
    """Seeds the search and the stochastic method. Default 0."""
    learning_rate: float | None
    """Gradient methods only. By default it adapts."""
    batch_size: int | None
    """Rows in each step of the stochastic method."""

class Comparison(Result):
    """The fits of rival models."""

    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    results: list[RivalResult]
    """One for each spec, in order."""
    best: int | None
    """The index of the least AICc. Null if no rival has one."""

class RivalResult(Members):
    """One rival: its `fit` and standing, or its `error`."""

    spec: OlsSpecMembers | NonlinearSpecMembers
    fit: OlsFit | NonlinearFit
    """What `/v1/fit/{kind}` returns for this spec."""
    delta_aicc: float | None
    """How far its AICc is above the best. Within 2, the data hardly tell them apart."""
    akaike_weight: float | None
    """Its share of the evidence, among these rivals."""
    f_test: FTest
    """With `nested`: against the rival before. A small `p_value` speaks for the fuller one."""
    error: Problem

class OlsSpecMembers(Members):
    """Minimises RSS over linear terms, with standard errors, tests and diagnostics."""

    kind: Literal["ols"]
    """The kind of fit."""
    include: (
        list[
            Literal[
                "residuals",
                "covariance",
                "leverage",
                "studentized_residuals",
                "cooks_distance",
                "vif",
            ]
        ]
        | None
    )
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: list[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: NDArray[np.float64] | dict[str, NDArray[np.float64]] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: dict[str, BoundMembers | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    level: float | None
    """The confidence level. Default 0.95."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    covariance_type: Literal["classical", "hc1", "hc3", "cluster", "hac"] | None
    """What the standard errors allow for: `classical` (default) equal, independent noise;
    `hc1` and `hc3` unequal noise; `cluster` noise shared within each `cluster`; `hac`
    noise that is correlated between rows up to `lags` apart."""
    lags: int | None
    """For `hac`: how many rows apart the noise may be correlated."""

class BoundMembers(Members):
    """The range of one parameter or weight."""

    min: float | None
    """The least value. Default none."""
    max: float | None
    """The greatest value. Default none."""

class NonlinearSpecMembers(Members):
    """Fits the parameters of a formula or a preset. It needs no starting values."""

    kind: Literal["nonlinear"]
    """The kind of fit."""
    include: list[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    formula: str | None
    """Such as `a*exp(-b*x) + c`. Every name that is not a feature is a parameter."""
    preset: str | None
    """A name from `GET /v1/presets`, instead of `formula`."""
    initial: dict[str, float | None] | None
    """Starting values for some, all or none of the parameters. The rest are searched for."""
    bounds: dict[str, BoundMembers | None] | None
    """Limits on parameters, by name."""
    fixed: dict[str, float | None] | None
    """Parameters that are held at a value instead of fitted."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    predict_at: NDArray[np.float64] | dict[str, NDArray[np.float64]] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    level: float | None
    """The confidence level. Default 0.95."""
    intervals: Literal["profile", "linear"] | None
    """Default `profile`: profile-likelihood intervals. `linear`: estimate ± t × standard
    error."""
    derived: dict[str, str | None] | None
    """Further quantities to estimate, by name: expressions in the parameters, such as
    `ln(2)/k`."""
    method: (
        Literal[
            "levenberg-marquardt", "gauss-newton", "gradient-descent", "stochastic-gradient-descent"
        ]
        | None
    )
    """Default `levenberg-marquardt`."""
    search: Literal["auto", "always", "never"] | None
    """When to search for a start. Default `auto`: when one is missing, or leads to a poor
    fit."""
    weighting: Literal["1/y", "1/y^2", "1/x", "1/x^2"] | None
    """Weights from `x`, or from the fitted curve until they settle. Not together with
    `sigma`."""
    noise: Literal["gaussian", "poisson"] | None
    """`poisson` fits counts by maximum likelihood. Default `gaussian`."""
    sigma_ratio: float | NDArray[np.float64] | None
    """Errors in `x` of which only σx/σy is known: one number, or one for each feature."""
    max_iterations: int | None
    """Stop here and answer with `converged: false`, instead of with an error."""
    tolerance: float | None
    """Stop at this relative change. By default the fit goes as far as float64 allows."""
    seed: int | None
    """Seeds the search and the stochastic method. Default 0."""
    learning_rate: float | None
    """Gradient methods only. By default it adapts."""
    batch_size: int | None
    """Rows in each step of the stochastic method."""

class Problem(Members):
    """An error (RFC 9457). It never repeats the data."""

    type: str
    """A URI for `code`."""
    title: str
    """A summary, the same for every error of this `code`."""
    status: int
    """The HTTP status."""
    detail: str
    """The cause and the remedy."""
    code: str
    """What a program should switch on, such as `invalid_request`. Later releases may add
    codes."""
    errors: list[ProblemCause]
    """The places in the request that are at fault."""
    position: int
    """`invalid_formula`: the offset of the fault in characters, counted from 0."""
    column: str
    """A table with a cell at fault: the name of its column."""
    tables: list[TableFound]
    """A file that holds several tables: those to choose from."""
    sheets: list[str]
    """A workbook in which several sheets hold a table: the names of all its sheets."""
    best: BestPoint
    """`not_converged`, and `deadline_exceeded` in an iterative fit: the best point found."""

class ProblemCause(Members):
    """One thing that is wrong."""

    pointer: str
    """A JSON Pointer into the request, such as `/x/17/2`. Empty for the request as a whole."""
    detail: str

class TableFound(Members):
    """One of several tables in a file."""

    sheet: str
    header_row: int | None
    first_row: int
    last_row: int
    table: int
    """The value of the option `table` that reads it."""
    columns: list[str]

class BestPoint(Members):
    """The best point that a fit had found when it was stopped."""

    parameters: dict[str, float | None]
    mse: float | None
    iterations: int
    stop_reason: str

class PredictRequest(TypedDict, total=False):
    """Evaluates the `model` of an earlier fit, with intervals or its error on new data."""

    x: ArrayLike | None
    """Points shaped like the fit's `x`."""
    y: ArrayLike | None
    """The true values at `x`. The response gains `mse` and `r2`."""
    interval: Literal["confidence", "prediction"] | None
    """For ols and nonlinear models: bound the curve, or one new reading."""
    level: float | None
    """The confidence level. Default 0.95."""
    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""

class Prediction(results.Prediction):
    """A model's values at new points."""

    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    predictions: NDArray[np.float64]
    """One for each point. Null where the curve is undefined, overflows or is undetermined."""
    lower: NDArray[np.float64]
    """With `interval`: its lower end at each point."""
    upper: NDArray[np.float64]
    """With `interval`: its upper end at each point."""
    mse: float | None
    """With `y`: the weighted mean squared error on these points."""
    r2: float | None
    """With `y`: R² on these points."""
    warnings: list[FitWarning]
    """`extrapolation` when a point lies outside the fitted range, and `rank_deficient` when
    the data do not determine the curve at one."""

class InvertRequest(TypedDict, total=False):
    """Finds the x at which a model of one feature takes each y, with its interval."""

    level: float | None
    """The confidence level. Default 0.95."""
    y: ArrayLike | None
    """The readings whose `x` is wanted."""
    samples: Sequence[Sample] | None
    """Instead of `y`: unknowns that were read in replicate, or diluted."""

class Sample(TypedDict, total=False):
    """One unknown."""

    id: str | int | None
    """Returned with the result. By default, the index of the sample."""
    y: Required[float | ArrayLike]
    """Its replicate readings."""
    dilution: float | None
    """How many times it was diluted before it was read. Default 1."""

class Inversion(Result):
    """Readings turned into x."""

    results: list[Reading]
    """One for each `y` or sample, in order."""

class Reading(Members):
    """The x at which the curve takes one y."""

    x: float | None
    """Null when several are in range, or when the curve never gets there."""
    lower: float | None
    """The least x whose prediction band holds the reading. Null when open or unknown."""
    upper: float | None
    """The greatest such x. Null when open or unknown."""
    status: str
    """`ok`, `below_range` or `above_range` of the fitted x, or `ambiguous`."""
    id: str | int
    """With `samples`: the sample's `id`, or else its index."""
    cv: float | None
    """With `samples`: the standard deviation of its readings' own x, as a share of their
    mean."""

class GlobalRequest(TypedDict, total=False):
    """Fits a formula to several series at once, with some of its parameters shared."""

    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""
    spec: Required[NonlinearSpec]
    """A formula fit's request without its data."""
    series: Sequence[Series] | None
    """The data sets to fit, unless `data` holds a table."""
    x: ArrayLike | None
    """Serves each series that has no `x`."""
    y: ArrayLike | None
    """Instead of `series`: a row of readings for each series, all at the same `x`."""
    feature_names: Sequence[str] | None
    """Serves each series that has no `feature_names`."""
    shared: Required[Sequence[str]]
    """The parameters that all series have in common. Each has its own of the others."""

class Series(TypedDict, total=False):
    """The data of one fit."""

    id: str | int | None
    """Returned with the result. By default, the index of the series."""
    sample_weight: ArrayLike | None
    """Relative weights, 0 or more, one for each row. A row of weight 0 counts for nothing."""
    sigma: float | ArrayLike | None
    """Known standard deviations, above 0: one for each row, or one for all. Not together
    with `sample_weight`."""
    points: ArrayLike | None
    """Rows of `[x, y]` or of `[x, y, z]`."""
    radius: float | None
    """Hold the radius at this value, and fit the rest."""
    x: ArrayLike | None
    """A list of numbers (one feature) or a list of rows of equal length."""
    y: ArrayLike | None
    """One number for each row of `x`."""
    feature_names: Sequence[str] | None
    """By default `x` for one feature, and `x1`, `x2`, … for several."""
    sigma_x: float | ArrayLike | None
    """Known standard deviations of `x`, beside `sigma`: one number, or shaped like `x`."""
    initial: Mapping[str, float | None] | None
    """Starting values for some, all or none of the parameters. The rest are searched for."""
    fixed: Mapping[str, float | None] | None
    """Parameters that are held at a value instead of fitted."""
    cluster: Sequence[str] | ArrayLike | None
    """A label for each row. Rows of one label may have correlated errors."""

class GlobalFit(Fit):
    """The fit of all the rows of all the series."""

    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    n: int
    mse: float
    rmse: float
    condition_numbers: ConditionNumbers
    solver: str
    warnings: list[FitWarning]
    residuals: NDArray[np.float64]
    covariance: Covariance
    dof: int
    aic: float | None
    aicc: float | None
    bic: float | None
    chi2: float | None
    reduced_chi2: float | None
    chi2_p_value: float | None
    deviance: float | None
    lack_of_fit: FTest
    kind: Literal["global"]
    parameters: dict[str, float]
    std_errors: dict[str, float | None]
    confidence_intervals: dict[str, Interval]
    derived: dict[str, Derived]
    rss: float | None
    r2: float | None
    converged: bool
    iterations: int
    stop_reason: str
    start: str
    from_start: AbandonedMinimum
    alternatives: list[dict[str, float]]
    loss_scale: float
    outliers: list[int]
    sharing_test: FTest
    series: list[SeriesFit]

class SeriesFit(Fit):
    """One series of a global fit."""

    id: str | int
    kind: Literal["nonlinear"]
    parameters: dict[str, float]
    """Every parameter of the formula, the shared and the fixed ones included."""
    std_errors: dict[str, float | None]
    """They include the uncertainty of the shared parameters."""
    confidence_intervals: dict[str, Interval]
    derived: dict[str, Derived]
    """The preset's quantities, and those of `derived` that name no series."""
    n: int
    mse: float | None
    warnings: list[FitWarning]
    """About its own parameters."""
    model: dict[str, Any]
    """Its curve, for `/v1/predict` and `/v1/invert`."""
    alternatives: list[dict[str, float]]
    """With the warning `not_unique`: other values of its own parameters that give its curve."""
    outliers: list[int]
    """With a robust `loss`: the indices of its rows that lie beyond 3 robust σ."""
    residuals: NDArray[np.float64]
    predictions: NDArray[np.float64]

class BatchRequest(TypedDict, total=False):
    """Fits each series under one spec. One bad series never fails the others."""

    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    data: Any
    """A table, as columns by name, instead of the arrays."""
    spec: Required[
        OlsSpec
        | RidgeSpec
        | LassoSpec
        | ElasticNetSpec
        | NonlinearSpec
        | LineSpec
        | PlaneSpec
        | CircleSpec
        | EllipseSpec
        | SphereSpec
        | CylinderSpec
    ]
    """A fit's request without its data, plus `kind`."""
    series: Sequence[Series] | None
    """The data sets to fit, unless `data` holds a table."""
    x: ArrayLike | None
    """Serves each series that has no `x`."""
    y: ArrayLike | None
    """Instead of `series`: a row of readings for each series, all at the same `x`."""
    feature_names: Sequence[str] | None
    """Serves each series that has no `feature_names`."""

class RidgeSpec(TypedDict, total=False):
    """Minimises RSS + τ‖w‖². Without `tau`, leave-one-out cross-validation chooses it."""

    kind: Required[Literal["ridge"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals"]] | None
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    folds: int | None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5
    folds."""
    seed: int | None
    """Shuffles the rows into folds. Default 0."""
    fold_ids: ArrayLike | None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] | None
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] | None
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""
    standardize: bool | None
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Mapping[str, float | None] | None
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""
    tau: float | None
    """τ in RSS + τ‖w‖². Left out, cross-validation chooses it."""

class LassoSpec(TypedDict, total=False):
    """Minimises RSS + μ‖w‖₁. Without `mu`, 5-fold cross-validation chooses it."""

    kind: Required[Literal["lasso"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "trace"]] | None
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    folds: int | None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5
    folds."""
    seed: int | None
    """Shuffles the rows into folds. Default 0."""
    fold_ids: ArrayLike | None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] | None
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] | None
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""
    standardize: bool | None
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Mapping[str, float | None] | None
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""
    mu: float | None
    """μ in RSS + μ‖w‖₁. Left out, cross-validation chooses it."""

class ElasticNetSpec(TypedDict, total=False):
    """Minimises RSS + τ‖w‖² + μ‖w‖₁. 5-fold cross-validation chooses μ if `mu` is left out,
    and the mix if both `tau` and `l1_ratio` are."""

    kind: Required[Literal["elastic-net"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "trace"]] | None
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    folds: int | None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5
    folds."""
    seed: int | None
    """Shuffles the rows into folds. Default 0."""
    fold_ids: ArrayLike | None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] | None
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] | None
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""
    standardize: bool | None
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Mapping[str, float | None] | None
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""
    tau: float | None
    """τ in RSS + τ‖w‖² + μ‖w‖₁."""
    l1_ratio: float | None
    """Instead of `tau`: μ/(μ + 2τ), as in scikit-learn."""
    mu: float | None
    """μ in RSS + τ‖w‖² + μ‖w‖₁. Left out, cross-validation chooses it."""

class LineSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a line, in 2-D or 3-D."""

    kind: Required[Literal["line"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""

class PlaneSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a plane."""

    kind: Required[Literal["plane"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""

class CircleSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a circle, in 2-D or 3-D."""

    kind: Required[Literal["circle"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace", "roundness"]] | None
    """Extra members of the response. `roundness` is for 2-D points."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    radius: float | None
    """Hold the radius at this value, and fit the rest."""

class EllipseSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from an ellipse."""

    kind: Required[Literal["ellipse"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""

class SphereSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a sphere."""

    kind: Required[Literal["sphere"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    radius: float | None
    """Hold the radius at this value, and fit the rest."""

class CylinderSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a cylinder."""

    kind: Required[Literal["cylinder"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    radius: float | None
    """Hold the radius at this value, and fit the rest."""
    direction: ArrayLike | None
    """A nominal axis, as on a drawing. The fit returns the minimum that is nearest to it."""

class Batch(Result):
    """The fits of many series."""

    columns: ColumnsUsed
    rows_read: RowsRead
    dropped_rows: int
    dropped: list[int]
    results: list[SeriesResult]
    """One for each series, in order."""

class SeriesResult(Members):
    """The outcome of one series: `fit` or `error`."""

    id: str | int
    """The series' `id`, or else its index."""
    fit: (
        OlsFit
        | RidgeFit
        | SparseFit
        | NonlinearFit
        | LineFit
        | PlaneFit
        | CircleFit
        | EllipseFit
        | SphereFit
        | CylinderFit
    )
    """What `/v1/fit/{kind}` returns for this series."""
    error: Problem

class FileParts(TypedDict, total=False):
    """Fits the columns of a text file, a workbook, or a Parquet or Arrow file."""

    file: Required[Any]
    """CSV or other delimited text, gzipped or not, a workbook, Parquet or Arrow."""
    spec: Required[
        OlsFileSpec
        | RidgeFileSpec
        | LassoFileSpec
        | ElasticNetFileSpec
        | NonlinearFileSpec
        | LineFileSpec
        | PlaneFileSpec
        | CircleFileSpec
        | EllipseFileSpec
        | SphereFileSpec
        | CylinderFileSpec
    ]
    """JSON: a fit's request without its data, plus `kind` and how to read the file."""

class OlsFileSpec(TypedDict, total=False):
    """Minimises RSS over linear terms, with standard errors, tests and diagnostics."""

    kind: Required[Literal["ols"]]
    """The kind of fit."""
    include: (
        Sequence[
            Literal[
                "residuals",
                "covariance",
                "leverage",
                "studentized_residuals",
                "cooks_distance",
                "vif",
            ]
        ]
        | None
    )
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    level: float | None
    """The confidence level. Default 0.95."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    covariance_type: Literal["classical", "hc1", "hc3", "cluster", "hac"] | None
    """What the standard errors allow for: `classical` (default) equal, independent noise;
    `hc1` and `hc3` unequal noise; `cluster` noise shared within each `cluster`; `hac`
    noise that is correlated between rows up to `lags` apart."""
    lags: int | None
    """For `hac`: how many rows apart the noise may be correlated."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class RidgeFileSpec(TypedDict, total=False):
    """Minimises RSS + τ‖w‖². Without `tau`, leave-one-out cross-validation chooses it."""

    kind: Required[Literal["ridge"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals"]] | None
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    folds: int | None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5
    folds."""
    seed: int | None
    """Shuffles the rows into folds. Default 0."""
    fold_ids: ArrayLike | None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] | None
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] | None
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""
    standardize: bool | None
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Mapping[str, float | None] | None
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""
    tau: float | None
    """τ in RSS + τ‖w‖². Left out, cross-validation chooses it."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class LassoFileSpec(TypedDict, total=False):
    """Minimises RSS + μ‖w‖₁. Without `mu`, 5-fold cross-validation chooses it."""

    kind: Required[Literal["lasso"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "trace"]] | None
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    folds: int | None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5
    folds."""
    seed: int | None
    """Shuffles the rows into folds. Default 0."""
    fold_ids: ArrayLike | None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] | None
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] | None
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""
    standardize: bool | None
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Mapping[str, float | None] | None
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""
    mu: float | None
    """μ in RSS + μ‖w‖₁. Left out, cross-validation chooses it."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class ElasticNetFileSpec(TypedDict, total=False):
    """Minimises RSS + τ‖w‖² + μ‖w‖₁. 5-fold cross-validation chooses μ if `mu` is left out,
    and the mix if both `tau` and `l1_ratio` are."""

    kind: Required[Literal["elastic-net"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "trace"]] | None
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    folds: int | None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5
    folds."""
    seed: int | None
    """Shuffles the rows into folds. Default 0."""
    fold_ids: ArrayLike | None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] | None
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] | None
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""
    standardize: bool | None
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Mapping[str, float | None] | None
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""
    tau: float | None
    """τ in RSS + τ‖w‖² + μ‖w‖₁."""
    l1_ratio: float | None
    """Instead of `tau`: μ/(μ + 2τ), as in scikit-learn."""
    mu: float | None
    """μ in RSS + τ‖w‖² + μ‖w‖₁. Left out, cross-validation chooses it."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class NonlinearFileSpec(TypedDict, total=False):
    """Fits the parameters of a formula or a preset. It needs no starting values."""

    kind: Required[Literal["nonlinear"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    formula: str | None
    """Such as `a*exp(-b*x) + c`. Every name that is not a feature is a parameter."""
    preset: str | None
    """A name from `GET /v1/presets`, instead of `formula`."""
    initial: Mapping[str, float | None] | None
    """Starting values for some, all or none of the parameters. The rest are searched for."""
    bounds: Mapping[str, Bound | None] | None
    """Limits on parameters, by name."""
    fixed: Mapping[str, float | None] | None
    """Parameters that are held at a value instead of fitted."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    level: float | None
    """The confidence level. Default 0.95."""
    intervals: Literal["profile", "linear"] | None
    """Default `profile`: profile-likelihood intervals. `linear`: estimate ± t × standard
    error."""
    derived: Mapping[str, str | None] | None
    """Further quantities to estimate, by name: expressions in the parameters, such as
    `ln(2)/k`."""
    method: (
        Literal[
            "levenberg-marquardt", "gauss-newton", "gradient-descent", "stochastic-gradient-descent"
        ]
        | None
    )
    """Default `levenberg-marquardt`."""
    search: Literal["auto", "always", "never"] | None
    """When to search for a start. Default `auto`: when one is missing, or leads to a poor
    fit."""
    weighting: Literal["1/y", "1/y^2", "1/x", "1/x^2"] | None
    """Weights from `x`, or from the fitted curve until they settle. Not together with
    `sigma`."""
    noise: Literal["gaussian", "poisson"] | None
    """`poisson` fits counts by maximum likelihood. Default `gaussian`."""
    sigma_ratio: float | ArrayLike | None
    """Errors in `x` of which only σx/σy is known: one number, or one for each feature."""
    max_iterations: int | None
    """Stop here and answer with `converged: false`, instead of with an error."""
    tolerance: float | None
    """Stop at this relative change. By default the fit goes as far as float64 allows."""
    seed: int | None
    """Seeds the search and the stochastic method. Default 0."""
    learning_rate: float | None
    """Gradient methods only. By default it adapts."""
    batch_size: int | None
    """Rows in each step of the stochastic method."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class LineFileSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a line, in 2-D or 3-D."""

    kind: Required[Literal["line"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class PlaneFileSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a plane."""

    kind: Required[Literal["plane"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class CircleFileSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a circle, in 2-D or 3-D."""

    kind: Required[Literal["circle"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace", "roundness"]] | None
    """Extra members of the response. `roundness` is for 2-D points."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    radius: float | None
    """Hold the radius at this value, and fit the rest."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class EllipseFileSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from an ellipse."""

    kind: Required[Literal["ellipse"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class SphereFileSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a sphere."""

    kind: Required[Literal["sphere"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    radius: float | None
    """Hold the radius at this value, and fit the rest."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class CylinderFileSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a cylinder."""

    kind: Required[Literal["cylinder"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    radius: float | None
    """Hold the radius at this value, and fit the rest."""
    direction: ArrayLike | None
    """A nominal axis, as on a drawing. The fit returns the minimum that is nearest to it."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    encoding: str | None
    """Files: the code page of text, such as `cp1251` or `shift_jis`."""
    decimal: Literal[".", ","] | None
    """Files: the decimal mark, for cells such as `1,234`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Files: the order of day, month and year, for cells such as `03/04/2025`."""
    sheet: str | None
    """Files: the worksheet, when several hold a table."""
    table: int | None
    """Files: which table of the file or sheet, counted from 1, when it holds several."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None
    """Files: what separates the cells of a text file."""
    header_row: int | None
    """Files: the row that names the columns, counted from 1, or 0 for none."""
    skip_rows: ArrayLike | None
    """Files: rows that are not data, counted from 1. `[]` says that all are data."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class DatasetRequest(TypedDict, total=False):
    """Fits Parquet files under the server's `FITWELL_DATA_ROOT`, a part at a time.  With
    `columns.group` or `columns.series`, the answer is that of a batch."""

    path: Required[str]
    """A file, folder or glob under the server's `FITWELL_DATA_ROOT`."""
    spec: Required[
        OlsDatasetSpec
        | RidgeDatasetSpec
        | LassoDatasetSpec
        | ElasticNetDatasetSpec
        | NonlinearDatasetSpec
        | LineDatasetSpec
        | PlaneDatasetSpec
        | CircleDatasetSpec
        | EllipseDatasetSpec
        | SphereDatasetSpec
        | CylinderDatasetSpec
    ]
    """A fit's request without its data, plus `kind`, `columns`, `missing` and
    `drop_missing`."""

class OlsDatasetSpec(TypedDict, total=False):
    """Minimises RSS over linear terms, with standard errors, tests and diagnostics."""

    kind: Required[Literal["ols"]]
    """The kind of fit."""
    include: (
        Sequence[
            Literal[
                "residuals",
                "covariance",
                "leverage",
                "studentized_residuals",
                "cooks_distance",
                "vif",
            ]
        ]
        | None
    )
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    level: float | None
    """The confidence level. Default 0.95."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    covariance_type: Literal["classical", "hc1", "hc3", "cluster", "hac"] | None
    """What the standard errors allow for: `classical` (default) equal, independent noise;
    `hc1` and `hc3` unequal noise; `cluster` noise shared within each `cluster`; `hac`
    noise that is correlated between rows up to `lags` apart."""
    lags: int | None
    """For `hac`: how many rows apart the noise may be correlated."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class RidgeDatasetSpec(TypedDict, total=False):
    """Minimises RSS + τ‖w‖². Without `tau`, leave-one-out cross-validation chooses it."""

    kind: Required[Literal["ridge"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals"]] | None
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    folds: int | None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5
    folds."""
    seed: int | None
    """Shuffles the rows into folds. Default 0."""
    fold_ids: ArrayLike | None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] | None
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] | None
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""
    standardize: bool | None
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Mapping[str, float | None] | None
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""
    tau: float | None
    """τ in RSS + τ‖w‖². Left out, cross-validation chooses it."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class LassoDatasetSpec(TypedDict, total=False):
    """Minimises RSS + μ‖w‖₁. Without `mu`, 5-fold cross-validation chooses it."""

    kind: Required[Literal["lasso"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "trace"]] | None
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    folds: int | None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5
    folds."""
    seed: int | None
    """Shuffles the rows into folds. Default 0."""
    fold_ids: ArrayLike | None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] | None
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] | None
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""
    standardize: bool | None
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Mapping[str, float | None] | None
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""
    mu: float | None
    """μ in RSS + μ‖w‖₁. Left out, cross-validation chooses it."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class ElasticNetDatasetSpec(TypedDict, total=False):
    """Minimises RSS + τ‖w‖² + μ‖w‖₁. 5-fold cross-validation chooses μ if `mu` is left out,
    and the mix if both `tau` and `l1_ratio` are."""

    kind: Required[Literal["elastic-net"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "trace"]] | None
    """Extra members of the response."""
    degree: int | None
    """Fit the powers of each feature, and their cross terms, up to this degree. Default 1.
    Degree 0 gives the weighted mean."""
    terms: Sequence[str] | None
    """Instead of `degree`: expressions in the features, such as `log(carat)`, `cut` and
    `log(carat)*cut`. A category gives a term for each of its levels, but for the first
    where other terms span it. A sum is one term only in brackets: `(a + b)`."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    fit_intercept: bool | None
    """Default true. The intercept is never penalised."""
    nonnegative: bool | None
    """Hold every weight at 0 or more. Default false."""
    bounds: Mapping[str, Bound | None] | None
    """The range of each named term's weight, in the data's units. A category's name stands
    for all its levels."""
    folds: int | None
    """k-fold cross-validation. Default: leave-one-out for a degree or τ, and otherwise 5
    folds."""
    seed: int | None
    """Shuffles the rows into folds. Default 0."""
    fold_ids: ArrayLike | None
    """The fold of each row, instead of `folds`. A row of -1 is never held out."""
    split: Literal["shuffled", "forward"] | None
    """`shuffled` (default), or `forward`: each fold is predicted from the rows before it."""
    rule: Literal["min", "one-std-error"] | None
    """`min` (default), or `one-std-error`: the simplest fit within one error of the best."""
    standardize: bool | None
    """Scale each term and `y` to unit variance before the penalty applies. Default true."""
    penalty_factors: Mapping[str, float | None] | None
    """By term, what multiplies both its penalties: 1 by default, and 0 to leave it free. A
    category's name stands for all its levels."""
    tau: float | None
    """τ in RSS + τ‖w‖² + μ‖w‖₁."""
    l1_ratio: float | None
    """Instead of `tau`: μ/(μ + 2τ), as in scikit-learn."""
    mu: float | None
    """μ in RSS + τ‖w‖² + μ‖w‖₁. Left out, cross-validation chooses it."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class NonlinearDatasetSpec(TypedDict, total=False):
    """Fits the parameters of a formula or a preset. It needs no starting values."""

    kind: Required[Literal["nonlinear"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    formula: str | None
    """Such as `a*exp(-b*x) + c`. Every name that is not a feature is a parameter."""
    preset: str | None
    """A name from `GET /v1/presets`, instead of `formula`."""
    initial: Mapping[str, float | None] | None
    """Starting values for some, all or none of the parameters. The rest are searched for."""
    bounds: Mapping[str, Bound | None] | None
    """Limits on parameters, by name."""
    fixed: Mapping[str, float | None] | None
    """Parameters that are held at a value instead of fitted."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    predict_at: ArrayLike | Mapping[str, ArrayLike] | None
    """Points shaped like `x`, or a table with a column for each feature. The response gains
    `predictions`."""
    level: float | None
    """The confidence level. Default 0.95."""
    intervals: Literal["profile", "linear"] | None
    """Default `profile`: profile-likelihood intervals. `linear`: estimate ± t × standard
    error."""
    derived: Mapping[str, str | None] | None
    """Further quantities to estimate, by name: expressions in the parameters, such as
    `ln(2)/k`."""
    method: (
        Literal[
            "levenberg-marquardt", "gauss-newton", "gradient-descent", "stochastic-gradient-descent"
        ]
        | None
    )
    """Default `levenberg-marquardt`."""
    search: Literal["auto", "always", "never"] | None
    """When to search for a start. Default `auto`: when one is missing, or leads to a poor
    fit."""
    weighting: Literal["1/y", "1/y^2", "1/x", "1/x^2"] | None
    """Weights from `x`, or from the fitted curve until they settle. Not together with
    `sigma`."""
    noise: Literal["gaussian", "poisson"] | None
    """`poisson` fits counts by maximum likelihood. Default `gaussian`."""
    sigma_ratio: float | ArrayLike | None
    """Errors in `x` of which only σx/σy is known: one number, or one for each feature."""
    max_iterations: int | None
    """Stop here and answer with `converged: false`, instead of with an error."""
    tolerance: float | None
    """Stop at this relative change. By default the fit goes as far as float64 allows."""
    seed: int | None
    """Seeds the search and the stochastic method. Default 0."""
    learning_rate: float | None
    """Gradient methods only. By default it adapts."""
    batch_size: int | None
    """Rows in each step of the stochastic method."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class LineDatasetSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a line, in 2-D or 3-D."""

    kind: Required[Literal["line"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class PlaneDatasetSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a plane."""

    kind: Required[Literal["plane"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class CircleDatasetSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a circle, in 2-D or 3-D."""

    kind: Required[Literal["circle"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace", "roundness"]] | None
    """Extra members of the response. `roundness` is for 2-D points."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    radius: float | None
    """Hold the radius at this value, and fit the rest."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class EllipseDatasetSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from an ellipse."""

    kind: Required[Literal["ellipse"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class SphereDatasetSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a sphere."""

    kind: Required[Literal["sphere"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    radius: float | None
    """Hold the radius at this value, and fit the rest."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

class CylinderDatasetSpec(TypedDict, total=False):
    """Minimises the squared orthogonal distances of points from a cylinder."""

    kind: Required[Literal["cylinder"]]
    """The kind of fit."""
    include: Sequence[Literal["residuals", "covariance", "trace"]] | None
    """Extra members of the response."""
    loss: Literal["squared", "huber", "cauchy", "bisquare"] | None
    """`bisquare`, `cauchy` and `huber` resist outliers. Default `squared`."""
    loss_scale: float | None
    """The size of residual at which a robust loss takes over. Left out, it is estimated."""
    radius: float | None
    """Hold the radius at this value, and fit the rest."""
    direction: ArrayLike | None
    """A nominal axis, as on a drawing. The fit returns the minimum that is nearest to it."""
    missing: Sequence[str | float | bool] | None
    """The words or numbers that mean a missing value, such as `n.d.` or -999. They replace
    the usual ones, such as `NA` in a text file. An empty cell is always missing."""
    columns: ColumnChoice | None
    """Which of a table's columns hold the data."""
    drop_missing: bool | None
    """Leave out rows with an empty cell in a fitted column, and list them. Default false."""
    sigma: float | None
    """A known standard deviation, the same for all rows."""

@overload
def fit(kind: Literal["ols"], /, **request: Unpack[OlsRequest]) -> OlsFit:
    """Minimises RSS over linear terms, with standard errors, tests and diagnostics."""

@overload
def fit(kind: Literal["ridge"], /, **request: Unpack[RidgeRequest]) -> RidgeFit:
    """Minimises RSS + τ‖w‖². Without `tau`, leave-one-out cross-validation chooses it."""

@overload
def fit(kind: Literal["lasso"], /, **request: Unpack[LassoRequest]) -> SparseFit:
    """Minimises RSS + μ‖w‖₁. Without `mu`, 5-fold cross-validation chooses it."""

@overload
def fit(kind: Literal["elastic-net"], /, **request: Unpack[ElasticNetRequest]) -> SparseFit:
    """Minimises RSS + τ‖w‖² + μ‖w‖₁. 5-fold cross-validation chooses μ if `mu` is left out,
    and the mix if both `tau` and `l1_ratio` are."""

@overload
def fit(kind: Literal["nonlinear"], /, **request: Unpack[NonlinearRequest]) -> NonlinearFit:
    """Fits the parameters of a formula or a preset. It needs no starting values."""

@overload
def fit(kind: Literal["line"], /, **request: Unpack[LineRequest]) -> LineFit:
    """Minimises the squared orthogonal distances of points from a line, in 2-D or 3-D."""

@overload
def fit(kind: Literal["plane"], /, **request: Unpack[PlaneRequest]) -> PlaneFit:
    """Minimises the squared orthogonal distances of points from a plane."""

@overload
def fit(kind: Literal["circle"], /, **request: Unpack[CircleRequest]) -> CircleFit:
    """Minimises the squared orthogonal distances of points from a circle, in 2-D or 3-D."""

@overload
def fit(kind: Literal["ellipse"], /, **request: Unpack[EllipseRequest]) -> EllipseFit:
    """Minimises the squared orthogonal distances of points from an ellipse."""

@overload
def fit(kind: Literal["sphere"], /, **request: Unpack[SphereRequest]) -> SphereFit:
    """Minimises the squared orthogonal distances of points from a sphere."""

@overload
def fit(kind: Literal["cylinder"], /, **request: Unpack[CylinderRequest]) -> CylinderFit:
    """Minimises the squared orthogonal distances of points from a cylinder."""

@overload
def fit(kind: Literal["global"], /, **request: Unpack[GlobalRequest]) -> GlobalFit:
    """Fits a formula to several series at once, with some of its parameters shared."""

@overload
def fit(
    kind: Literal["file"], /, **request: Unpack[FileParts]
) -> (
    OlsFit
    | RidgeFit
    | SparseFit
    | NonlinearFit
    | LineFit
    | PlaneFit
    | CircleFit
    | EllipseFit
    | SphereFit
    | CylinderFit
):
    """Fits the columns of a text file, a workbook, or a Parquet or Arrow file."""

@overload
def fit(
    kind: Literal["dataset"], /, **request: Unpack[DatasetRequest]
) -> (
    OlsFit
    | RidgeFit
    | SparseFit
    | NonlinearFit
    | LineFit
    | PlaneFit
    | CircleFit
    | EllipseFit
    | SphereFit
    | CylinderFit
    | Batch
):
    """Fits Parquet files under the server's `FITWELL_DATA_ROOT`, a part at a time.  With
    `columns.group` or `columns.series`, the answer is that of a batch."""

@overload
def sweep(over: Literal["degree"], /, **request: Unpack[DegreeSweepRequest]) -> DegreeSweep:
    """Fits each degree, and chooses by held-out error."""

@overload
def sweep(over: Literal["ridge"], /, **request: Unpack[RidgeSweepRequest]) -> RidgeSweep:
    """Fits ridge at each τ, and chooses by held-out error."""

@overload
def sweep(over: Literal["lasso"], /, **request: Unpack[LassoSweepRequest]) -> LassoSweep:
    """Fits the lasso at each μ, chooses by held-out error, and ranks the terms. With `tau`
    or `l1_ratio`, each fit is an elastic net."""

def batch(**request: Unpack[BatchRequest]) -> Batch:
    """Fits each series under one spec. One bad series never fails the others.  With `Accept:
    text/csv` or `Accept: application/vnd.apache.arrow.stream`, the answer is a flat
    table."""

def compare(**request: Unpack[CompareRequest]) -> Comparison:
    """Fits rival models to one data set, and ranks them by AICc."""

def predict(model: Fit | Mapping[str, Any], **request: Unpack[PredictRequest]) -> Prediction:
    """Evaluates the `model` of an earlier fit, with intervals or its error on new data.
    With `Accept: text/csv` or `Accept: application/vnd.apache.arrow.stream`, the answer
    is a flat table."""

def invert(model: Fit | Mapping[str, Any], **request: Unpack[InvertRequest]) -> Inversion:
    """Finds the x at which a model of one feature takes each y, with its interval."""

class Client:
    """The library's methods, over HTTP."""

    url: str
    def __init__(
        self,
        url: str = ...,
        api_key: str | None = None,
        *,
        retries: int = ...,
        timeout: float | None = None,
        ca_file: str | PathLike[str] | None = None,
    ) -> None: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *details: object) -> None: ...
    @overload
    def fit(self, kind: Literal["ols"], /, **request: Unpack[OlsRequest]) -> OlsFit:
        """Minimises RSS over linear terms, with standard errors, tests and diagnostics."""
    @overload
    def fit(self, kind: Literal["ridge"], /, **request: Unpack[RidgeRequest]) -> RidgeFit:
        """Minimises RSS + τ‖w‖². Without `tau`, leave-one-out cross-validation chooses it."""
    @overload
    def fit(self, kind: Literal["lasso"], /, **request: Unpack[LassoRequest]) -> SparseFit:
        """Minimises RSS + μ‖w‖₁. Without `mu`, 5-fold cross-validation chooses it."""
    @overload
    def fit(
        self, kind: Literal["elastic-net"], /, **request: Unpack[ElasticNetRequest]
    ) -> SparseFit:
        """Minimises RSS + τ‖w‖² + μ‖w‖₁. 5-fold cross-validation chooses μ if `mu` is left out,
        and the mix if both `tau` and `l1_ratio` are."""
    @overload
    def fit(
        self, kind: Literal["nonlinear"], /, **request: Unpack[NonlinearRequest]
    ) -> NonlinearFit:
        """Fits the parameters of a formula or a preset. It needs no starting values."""
    @overload
    def fit(self, kind: Literal["line"], /, **request: Unpack[LineRequest]) -> LineFit:
        """Minimises the squared orthogonal distances of points from a line, in 2-D or 3-D."""
    @overload
    def fit(self, kind: Literal["plane"], /, **request: Unpack[PlaneRequest]) -> PlaneFit:
        """Minimises the squared orthogonal distances of points from a plane."""
    @overload
    def fit(self, kind: Literal["circle"], /, **request: Unpack[CircleRequest]) -> CircleFit:
        """Minimises the squared orthogonal distances of points from a circle, in 2-D or 3-D."""
    @overload
    def fit(self, kind: Literal["ellipse"], /, **request: Unpack[EllipseRequest]) -> EllipseFit:
        """Minimises the squared orthogonal distances of points from an ellipse."""
    @overload
    def fit(self, kind: Literal["sphere"], /, **request: Unpack[SphereRequest]) -> SphereFit:
        """Minimises the squared orthogonal distances of points from a sphere."""
    @overload
    def fit(self, kind: Literal["cylinder"], /, **request: Unpack[CylinderRequest]) -> CylinderFit:
        """Minimises the squared orthogonal distances of points from a cylinder."""
    @overload
    def fit(self, kind: Literal["global"], /, **request: Unpack[GlobalRequest]) -> GlobalFit:
        """Fits a formula to several series at once, with some of its parameters shared."""
    @overload
    def fit(
        self, kind: Literal["file"], /, **request: Unpack[FileParts]
    ) -> (
        OlsFit
        | RidgeFit
        | SparseFit
        | NonlinearFit
        | LineFit
        | PlaneFit
        | CircleFit
        | EllipseFit
        | SphereFit
        | CylinderFit
    ):
        """Fits the columns of a text file, a workbook, or a Parquet or Arrow file."""
    @overload
    def fit(
        self, kind: Literal["dataset"], /, **request: Unpack[DatasetRequest]
    ) -> (
        OlsFit
        | RidgeFit
        | SparseFit
        | NonlinearFit
        | LineFit
        | PlaneFit
        | CircleFit
        | EllipseFit
        | SphereFit
        | CylinderFit
        | Batch
    ):
        """Fits Parquet files under the server's `FITWELL_DATA_ROOT`, a part at a time.  With
        `columns.group` or `columns.series`, the answer is that of a batch."""
    @overload
    def sweep(
        self, over: Literal["degree"], /, **request: Unpack[DegreeSweepRequest]
    ) -> DegreeSweep:
        """Fits each degree, and chooses by held-out error."""
    @overload
    def sweep(self, over: Literal["ridge"], /, **request: Unpack[RidgeSweepRequest]) -> RidgeSweep:
        """Fits ridge at each τ, and chooses by held-out error."""
    @overload
    def sweep(self, over: Literal["lasso"], /, **request: Unpack[LassoSweepRequest]) -> LassoSweep:
        """Fits the lasso at each μ, chooses by held-out error, and ranks the terms. With `tau`
        or `l1_ratio`, each fit is an elastic net."""
    def batch(self, **request: Unpack[BatchRequest]) -> Batch:
        """Fits each series under one spec. One bad series never fails the others.  With `Accept:
        text/csv` or `Accept: application/vnd.apache.arrow.stream`, the answer is a flat
        table."""
    def compare(self, **request: Unpack[CompareRequest]) -> Comparison:
        """Fits rival models to one data set, and ranks them by AICc."""
    def predict(
        self, model: Fit | Mapping[str, Any], **request: Unpack[PredictRequest]
    ) -> Prediction:
        """Evaluates the `model` of an earlier fit, with intervals or its error on new data.
        With `Accept: text/csv` or `Accept: application/vnd.apache.arrow.stream`, the answer
        is a flat table."""
    def invert(self, model: Fit | Mapping[str, Any], **request: Unpack[InvertRequest]) -> Inversion:
        """Finds the x at which a model of one feature takes each y, with its interval."""
