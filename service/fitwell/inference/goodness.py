"""How good a fit is: information criteria, χ², and lack of fit against replicates."""

from typing import NotRequired

from typing_extensions import TypedDict

from fitwell.specs.results import Maybe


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
