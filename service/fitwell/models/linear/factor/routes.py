"""From rows to a factor: by the normal equations where they are safe, and by QR where not."""

from fitwell.arrays import Array
from fitwell.data import Data
from fitwell.errors import DegenerateData
from fitwell.models.linear.design import Basis, Design, choose_basis
from fitwell.models.linear.factor.accumulation import needs_units
from fitwell.models.linear.factor.cholesky import factor_safely
from fitwell.models.linear.factor.factor import Factor
from fitwell.models.linear.factor.householder import from_stack
from fitwell.models.linear.factor.pinned import pin
from fitwell.models.linear.factor.sizes import TOTAL
from fitwell.models.linear.factor.summaries import Summary, summarise, triangle_of
from fitwell.models.linear.factor.wide import ranked
from fitwell.models.linear.passes import Readable
from fitwell.numerics.jit import FLOAT, MATRIX, kernel
from fitwell.numerics.vectors import dot

# Once powers about 0 lose this factor, a basis about the data is worth two more passes.
_DISTANT = 1e4
# Terms that leave less than this share of the constant may span it.
_NEARLY_SPANNED = 1e-6


def factor_rows(rows: Readable, design: Design) -> Factor:
    basis = choose_basis(rows, design)
    summary = summarise(rows, basis)
    if needs_units(summary.extent):
        basis = basis.in_units_of(summary.extent)
        summary = summarise(rows, basis)
    return _factor(rows, basis, summary)


def factor_part(rows: Readable, whole: Basis) -> Factor:
    """Of some of a fit's rows, in its units. A basis that suits the whole may not suit a part."""
    basis = whole.on(rows, whole.centred)
    factor = _factor(rows, basis, summarise(rows, basis))
    if not factor.weight > 0.0:
        raise DegenerateData(
            "Nearly all the weight is on rows that are held out together, so the others cannot "
            "be fitted. Even out the weights, or fit without cross-validation.",
            "/sample_weight",
        )
    return factor


def about_mean(rows: Readable, factor: Factor) -> Factor:
    """The factor with an intercept, if the terms span a constant anyway. Or else this one."""
    is_ranked = len(factor.functions) > 0
    if factor.basis.centred or (
        is_ranked
        and not may_span_constant(
            factor.functions, factor.sizes, factor.weight, factor.relative_error
        )
    ):
        return factor
    basis = factor.basis.on(rows, centred=True)
    centred = _factor(rows, basis, summarise(rows, basis))
    rank = ranked(centred).rank if is_ranked else centred.rank
    return centred if rank < factor.rank else factor


@kernel(MATRIX, MATRIX, FLOAT, FLOAT, allocates=False)
def may_span_constant(functions: Array, sizes: Array, weight: float, relative_error: float) -> bool:
    """By the constant's projection on them, which is too coarse to say that they do."""
    projected = 0.0
    for function in functions:
        projected += dot(function[1:], sizes[TOTAL]) ** 2
    return projected > weight * (1.0 - _NEARLY_SPANNED - 16.0 * relative_error)


def _factor(rows: Readable, basis: Basis, summary: Summary) -> Factor:
    matrix, origin, extent = summary
    basis, origin = basis.about(origin)
    if rows.n < len(matrix):
        return from_stack(rows.n, basis, Summary(matrix, origin, extent))
    if factor := factor_safely(rows.n, basis, matrix, origin, extent):
        return factor
    design = basis.design
    surface = basis.mixes_terms and len(design.multiplied) > 1 and not basis.centred
    if surface and design.distant_variable(extent, _DISTANT) is not None:
        centred = basis.on(rows, centred=True)
        free = _by_qr(rows, centred, summarise(rows, centred))
        if free.rank == free.count:
            return pin(free)
    return _by_qr(rows, basis, Summary(matrix, origin, extent))


def _by_qr(rows: Readable, basis: Basis, gram: Summary) -> Factor:
    """In a second pass, about the means that the first one found."""
    matrix, origin, extent = gram
    design = basis.design
    if design.count > design.cells and isinstance(rows, Data):
        what = "rows × terms, where each level counts because some terms are nearly dependent"
        design.limits.require("max_cells", rows.n * design.count, what, design.pointer)
    if basis.centred and not design.layout.dense:
        origin = origin + matrix[:, 0] / matrix[0, 0]
        origin[0] = 0.0
    # `from_stack` overwrites its matrix, and the rows may keep their summary to hand it out again.
    triangle = triangle_of(rows, basis, origin).copy()
    return from_stack(rows.n, basis, Summary(triangle, origin, extent))
