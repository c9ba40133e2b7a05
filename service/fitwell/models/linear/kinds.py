"""The linear kinds of fit."""

from functools import partial

from fitwell.models.kind import Kind
from fitwell.models.linear.curve import read_curve
from fitwell.models.linear.ols import OlsPlan
from fitwell.models.linear.penalised import PenalisedPlan
from fitwell.models.linear.results import OlsFit, RidgeFit, SparseFit
from fitwell.models.linear.stages import footprint
from fitwell.specs.data import ClusteredData, CurveData
from fitwell.specs.linear import OlsSpec
from fitwell.specs.penalised import ElasticNetSpec, LassoSpec, RidgeSpec

EXAMPLE = {
    "x": [-1, -0.8, -0.6, -0.4, -0.2, 0, 0.2, 0.4, 0.6, 0.8, 1],
    "y": [-2.1, -0.4, 0.5, 1.1, 0.9, 1.05, 1.0, 1.3, 2.2, 3.3, 5.1],
}

_linear = partial(Kind, read_curve=read_curve, footprint=footprint)
_penalised = partial(_linear, data=CurveData, plan=PenalisedPlan)

KINDS = (
    _linear(
        "Ordinary least squares",
        OlsSpec,
        ClusteredData,
        plan=OlsPlan,
        result=OlsFit,
        example=EXAMPLE | {"degree": 3},
    ),
    _penalised(
        "Ridge regression", RidgeSpec, result=RidgeFit, example=EXAMPLE | {"degree": 5, "tau": 0.1}
    ),
    _penalised("Lasso", LassoSpec, result=SparseFit, example=EXAMPLE | {"degree": 6, "mu": 0.2}),
    _penalised(
        "Elastic net",
        ElasticNetSpec,
        result=SparseFit,
        example=EXAMPLE | {"degree": 6, "tau": 0.1, "mu": 0.2},
    ),
)
