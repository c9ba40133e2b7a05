"""Using a fitted model: predictions and inversion."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy.optimize import brentq, elementwise
from scipy.stats import t as student
from sklearn.linear_model import LinearRegression

from benchmarks.case import SIZES, Case, Contest
from fitwell.data import make_data
from fitwell.operations.pipeline import fit_rows as fit
from tests.specs import formula_spec, linear_spec

TITLE = "predicting and inverting"


def cases():
    for label, n in SIZES.items():
        yield Case(f"predict, {label} × 10", partial(_predict, n, False))
        yield Case(f"predict with intervals, {label} × 10", partial(_predict, n, True))
    for label, n in SIZES.items():
        yield Case(f"invert a 4PL with intervals, {label}", partial(_invert, n))


def _predict(n, intervals):
    random = np.random.default_rng(n)
    x, new = random.normal(size=(500, 10)), random.uniform(-1, 1, (n, 10))
    y = x @ random.normal(size=10) + random.normal(size=len(x))
    body = {"model": fit(linear_spec("ols"), make_data(x, y))["model"], "x": new}
    if not intervals:
        peer = LinearRegression().fit(x, y)
        return Contest(
            "/v1/predict",
            body,
            lambda answer: answer["predictions"],
            {"scikit-learn": lambda: peer.predict(new)},
            floor=lambda: new @ peer.coef_ + peer.intercept_,
        )
    fitted = sm.OLS(y, sm.add_constant(x)).fit()
    design = sm.add_constant(new)
    return Contest(
        "/v1/predict",
        body | {"interval": "prediction"},
        lambda answer: answer["upper"],
        {"statsmodels": lambda: fitted.get_prediction(design).conf_int(obs=True)[:, 1]},
    )


def _invert(n):
    random = np.random.default_rng(n)
    dose = np.repeat(np.geomspace(0.1, 300, 10), 3)
    signal = 0.1 + 2.9 / (1 + (8 / dose) ** 1.2) + random.normal(0, 0.02, len(dose))
    spec = formula_spec("a + (d-a)/(1 + (c/x)^b)", include=["covariance"])
    spec.initial = {"a": 0.1, "d": 3, "c": 8, "b": 1}
    fitted = fit(spec, make_data(dose, signal))
    a, d, c, b = (fitted["parameters"][name] for name in "adcb")
    order = [fitted["covariance"]["names"].index(name) for name in "adcb"]
    covariance = fitted["covariance"]["matrix"][np.ix_(order, order)]
    dof = len(dose) - 4
    variance, critical = fitted["mse"] * len(dose) / dof, student.ppf(0.975, dof)
    readings = random.uniform(0.4, 2.7, n)

    def edge(x, y, side):
        share = 1 / (1 + (c / x) ** b)
        slope = (a - d) * share * (1 - share)
        gradient = np.array([1 - share, share, slope * b / c, slope * np.log(c / x)])
        spread = np.sqrt(variance + np.sum(gradient * (covariance @ gradient), axis=0))
        return a + (d - a) * share + side * critical * spread - y

    def curve(x, y):
        return a + (d - a) / (1 + (c / x) ** b) - y

    jobs = (curve, ()), (edge, (1,)), (edge, (-1,))
    peers = {
        "find_root": lambda: [
            elementwise.find_root(f, (0.1, 300.0), args=(readings, *more)).x for f, more in jobs
        ]
    }
    if n < 1000:
        peers["brentq"] = lambda: [
            [brentq(f, 0.1, 300, (y, *more)) for y in readings] for f, more in jobs
        ]
    return Contest(
        "/v1/invert",
        {"model": fitted["model"], "y": readings},
        lambda answer: [[r[key] for r in answer["results"]] for key in ("x", "lower", "upper")],
        peers,
    )
