"""Which of two solutions on the same rows is the better fit."""

import math

from fitwell.numerics.jit import jitable
from fitwell.optimize.solution import Solution
from fitwell.optimize.state import Stop

# Fits whose costs differ by less than this share are equally good.
_TIE = 1e-9
# So are those whose residuals differ by less than this many rounding errors, as exact fits do.
_ROUNDINGS = 100.0

# The most of a cost, though no more than one row's share, that rounding in a slide may remove.
_FAKED = 2e-3

# A fit that has not converged is preferred only if it cuts the cost to this share.
_DECISIVE = 0.5


@jitable
def is_better(solution: Solution, than: Solution) -> bool:
    """Whether a solution is clearly the better fit."""
    margin = _TIE + _handicap(solution, than) - _handicap(than, solution)
    return demerit(solution, _ROUNDINGS * solution.rounding) + margin < demerit(than)


@jitable
def _handicap(solution: Solution, rival: Solution) -> float:
    """A run that overshot its rival's slide ends where rounding errors can lower the cost."""
    overshot = solution.singular and solution.stop != Stop.NEGLIGIBLE_GAIN
    slid = rival.stop == Stop.NEGLIGIBLE_GAIN
    return min(_FAKED, 1.0 / solution.rows) if overshot and slid else 0.0


@jitable
def demerit(solution: Solution, margin: float = 0.0) -> float:
    """The deviance of a row, up to a constant. It compares fits whose weights or scales differ."""
    if solution.stop == Stop.NOT_FINITE:
        return math.inf
    deviance = 2.0 * math.log(solution.spread + margin + 5e-324)
    failed = solution.stop >= Stop.MAX_ITERATIONS or solution.nonpositive
    return deviance - solution.log_weight / solution.rows - failed * math.log(_DECISIVE)
