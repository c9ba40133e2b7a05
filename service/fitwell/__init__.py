"""Fitwell: least-squares fitting, as a library and as a REST service.

    fit = fitwell.fit("nonlinear", x=t, y=v, formula="a*exp(-b*x) + c")
    print(fit)

`Client` has the same methods, and calls a server. Editors read the options in `__init__.pyi`.
"""

from fitwell.errors import FitwellError
from fitwell.library.api import Api, Client
from fitwell.library.results import Fit, Result

_local = Api()
fit, sweep, batch = _local.fit, _local.sweep, _local.batch
compare, predict, invert = _local.compare, _local.predict, _local.invert

__all__ = [
    "Client",
    "Fit",
    "FitwellError",
    "Result",
    "batch",
    "compare",
    "fit",
    "invert",
    "predict",
    "sweep",
]
