"""The fit of a formula, as a kind."""

from fitwell.models.curves.curve import read_curve
from fitwell.models.curves.fit import plan_curves
from fitwell.models.curves.results import NonlinearFit
from fitwell.models.kind import Kind
from fitwell.specs.curves import NonlinearSpec
from fitwell.specs.data import UncertainData

NONLINEAR = Kind(
    "A formula",
    NonlinearSpec,
    UncertainData,
    plan_curves,
    NonlinearFit,
    example={
        "x": [0, 1, 2, 3, 4, 6, 8, 10],
        "y": [10.1, 6.4, 4.3, 3.1, 2.2, 1.5, 1.1, 1.0],
        "formula": "a*exp(-b*x) + c",
    },
    read_curve=lambda curve, features, levels, limits: read_curve(curve, features, limits),
    series_options=("initial", "fixed"),
)
