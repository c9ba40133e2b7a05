"""Values and derivatives against mpmath."""

import math
import pickle

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitwell.formula import prepare
from fitwell.formula.operations import FUNCTIONS, IF, Hint, Operation

NAMES = {name: getattr(mpmath, name, None) for name in FUNCTIONS}
NAMES |= {"abs": abs, "min": min, "max": max, "log2": lambda u: mpmath.log(u, 2), "pi": mpmath.pi}
NAMES |= {
    "ln": mpmath.log,
    "pow": mpmath.power,
    "mod": lambda u, v: u - v * mpmath.floor(u / v),
    "square": lambda u: u**2,
    "expit": mpmath.sigmoid,
    "lgamma": lambda u: mpmath.log(abs(mpmath.gamma(u))),
    "i0": lambda u: mpmath.besseli(0, u),
    "erfcx": lambda u: mpmath.exp(u**2) * mpmath.erfc(u),
    "heaviside": lambda u, at_zero=0.5: at_zero if u == 0 else int(u > 0),
    "voigt": lambda x, sigma, gamma: (
        NAMES["erfcx"]((gamma - 1j * x) / (sigma * mpmath.sqrt(2))).real
        / (sigma * mpmath.sqrt(2 * mpmath.pi))
    ),
}
CALLS = sorted(
    {f"{f.name}({', '.join(['{}', 'a', 'c'][: f.arity])})" for f in FUNCTIONS.values() if f != IF}
)


@pytest.fixture(autouse=True)
def _many_digits():
    with mpmath.workdps(60):
        yield


def exact(text, **values):
    values = {name: mpmath.mpf(value) for name, value in values.items()}
    return eval(text.replace("^", "**"), NAMES | values)


def exact_jacobian(text, x, **theta):
    slopes = [
        mpmath.diff(lambda v, name=name: exact(text, x=x, **theta | {name: v}), theta[name])
        for name in theta
    ]
    return [exact(text, x=x, **theta), *slopes]


def jacobian(text, x, **theta):
    """The value and then the derivatives, in the order of `theta`, each a row over `x`."""
    formula = prepare(text, ("x",))
    vector = np.array([theta[name] for name in formula.parameters], float)
    column = np.array(x, float).reshape(-1, 1)
    values, slopes = formula.jacobian(vector, column)
    np.testing.assert_array_equal(values, formula.evaluate(vector, column))
    return np.array([values, *(slopes[formula.parameters.index(name)] for name in theta)])


def worst_ulps(text, x, a=1.0):
    truths = [exact(text, x=point, a=a) for point in x]
    found = jacobian(text, x, a=a)[0]
    return max(abs(t - f) / math.ulp(float(t)) for t, f in zip(truths, found, strict=True))


def spread(low, high, seed=0):
    return 10.0 ** np.random.default_rng(seed).uniform(low, high, 600)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        ("exp", np.r_[np.linspace(-745, 709.7, 600), spread(-20, 1), -spread(-20, 1)]),
        *(
            (log, np.r_[spread(-323, 308), spread(-1, 1), 1 + spread(-15, -1)])
            for log in ("log", "log2", "log10")
        ),
        *(
            (wave, np.r_[spread(-10, 16), -spread(0, 2), np.pi / 2 * np.arange(1, 200), 1e300])
            for wave in ("sin", "cos")
        ),
    ],
)
def test_vectorised_functions_are_within_an_ulp_or_so(function, x):
    assert worst_ulps(f"a*{function}(x)", x) < 1.2


def test_tanh_is_accurate_near_zero_and_far_from_it():
    assert worst_ulps("a*tanh(x)", np.r_[spread(-300, 3), -spread(-2, 2)]) < 3


@pytest.mark.parametrize(("exponent", "decades"), [(0.37, 300), (-1.9, 150), (7.0, 40), (90.5, 3)])
def test_powers_keep_their_digits_where_the_logarithm_is_large(exponent, decades):
    assert worst_ulps("x^a", np.r_[spread(-decades, decades), spread(-1, 1)], exponent) < 1.5


def test_logarithms_of_exact_powers_are_whole():
    assert jacobian("a*log10(x)", 10.0 ** np.arange(23), a=1)[0].tolist() == list(range(23))
    assert jacobian("a*log2(x)", 2.0 ** np.arange(-9, 9), a=1)[0].tolist() == list(range(-9, 9))


@pytest.mark.parametrize("exponent", [0.0, 1.0, 2.0, 3.0, -1.0, -2.0, 0.5, -0.5, 1e300])
def test_powers_have_numpys_special_values(exponent):
    x = np.array([0.0, 1.0, -1.0, -2.0, 2.0, 0.5, 5e-324, 1e308])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(jacobian("x^a", x, a=exponent)[0], x**exponent, rtol=1e-15)


@pytest.mark.parametrize("function", CALLS)
@pytest.mark.parametrize(("template", "argument"), [("a*{}", "b*x + c"), ("x*{} + a*c", "b")])
def test_every_function_has_its_exact_derivative(function, template, argument):
    text = template.format(function.format(argument + " + 1" * ("acosh" in function)))
    theta, x = {"a": 1.7, "b": 0.3, "c": 0.1}, [0.2, 1.1, 2.5]
    truth = np.array([exact_jacobian(text, point, **theta) for point in x], float).T
    np.testing.assert_allclose(jacobian(text, x, **theta), truth, rtol=1e-14, atol=1e-30)


def test_a_function_without_a_derivative_cannot_be_entered():
    with pytest.raises(TypeError, match="derivative"):
        Operation("cbrt", Hint.POSITIVE, arity=1, value=np.cbrt)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        ("erf", np.r_[np.linspace(-6.1, 6, 60), spread(-20, 0)[:40]]),
        ("erfc", np.linspace(-6.1, 26, 100)),
        ("erfcx", np.r_[np.linspace(-26, 30, 100), spread(1, 9)[:40]]),
        ("lambertw", np.r_[np.linspace(-0.36, 4, 60), spread(-30, 300)[:40]]),
    ],
)
def test_special_functions_keep_their_digits_over_their_range(function, x):
    truth = np.array([exact_jacobian(f"{function}(x + a)", point, a=0) for point in x], float).T
    found = jacobian(f"{function}(x + a)", x, a=0)
    np.testing.assert_allclose(found[0], truth[0], rtol=2e-15)
    np.testing.assert_allclose(found[1], truth[1], rtol=2e-13, atol=1e-50)


@pytest.mark.parametrize(("s", "g"), [(1, 1), (1, 0.02), (1, 1e-9), (0.12, 1), (1e-7, 2), (3, 25)])
def test_voigt_from_gaussian_to_lorentzian(s, g):
    text, x = "voigt(x - m, s, g)", [0, 0.3, -2, 5, 9.8, -10, 40, 1e4]
    truth = np.array([exact_jacobian(text, point, m=0, s=s, g=g) for point in x], float).T
    found = jacobian(text, x, m=0, s=s, g=g)
    np.testing.assert_allclose(found[0], truth[0], rtol=1e-11)
    np.testing.assert_allclose(found[1:], truth[1:], rtol=1e-10, atol=1e-13 * truth[0].max())
    mirrored = jacobian(text, x, m=0, s=-s, g=-g) * [[1], [1], [-1], [-1]]
    np.testing.assert_allclose(mirrored, found, rtol=1e-10, atol=1e-15)


@pytest.mark.parametrize(
    ("text", "factor"),
    [
        ("a*exp(b*(b/2 - x))*erfc((b - x)/sqrt(2))", 1),
        ("erfc((b - x)/sqrt(2))/2*(-exp(b*(b/2 - x))*a)", -0.5),
        ("a*exp(b*(b/2 - x))*(1 + erf((x - b)/sqrt(2)))", 1),
        ("a*(erf((b - x)/sqrt(2)) - 1)*exp(b*(b/2 - x))", -1),
    ],
)
@pytest.mark.parametrize("b", [0.5, 12, 40])
def test_a_tailing_peak_is_right_where_its_factors_overflow(text, factor, b):
    x = [-8, -1, 0.1, 3, 13]
    plain = "a*exp(b*(b/2 - x))*erfc((b - x)/sqrt(2))"
    truth = np.array([exact_jacobian(plain, point, a=2, b=b) for point in x], float).T
    np.testing.assert_allclose(jacobian(text, x, a=2, b=b), factor * truth, rtol=1e-9)


def test_a_branch_that_is_not_taken_cannot_spoil_the_result():
    found = jacobian("if(x > c, a*log(x - c), b/sqrt(c - x))", [-3, 2], a=2, b=4, c=1)
    assert found.T.tolist() == [[2, 0, 0.5, -0.25], [0, 0, 0, -2]]


def test_derivatives_by_the_features():
    formula, theta = prepare("a*sin(x1)*x2^b", ("u", "v")), np.array([2.0, 3.0])
    slopes = formula.slopes(theta, np.array([[0.5, 2.0]]))[:, 0]
    assert slopes == pytest.approx([16 * math.cos(0.5), 24 * math.sin(0.5)], rel=1e-14)


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("a*(sin(b*x)/(b*x))^2", 0),
        ("a*sin(b*x*1e9)/(x*1e9)", 0),
        ("a*sin(x - b)/(x - b)", 0.75),
        ("erf(a + x)*sin(a*(x - b))/(x - b)", 0.75),
        ("a + x*log(b*x)", 0),
        ("a*(x*log(x) + (1 - x)*log(1 - x)) + b", 1),
        ("a/x*exp(-(log(x) - b)^2/2) + b", 0),
        ("a*(1 - exp(-b*x))/x", 0),
        ("(1 - exp(-a*x))/(1 - exp(-b*x))", 0),
        ("a*(1 - cos(b*x))/x^2", 0),
        ("a*(sin(b*x) - b*x*cos(b*x))/(b*x)^3", 0),
        ("a*(exp(-b*x^2) + b*x^2 - 1)/(b*x^2)^2", 0),
        ("a*(2*j1(b*x)/(b*x))^2", 0),
        ("a + coth(b*x) - 1/(b*x)", 0),
        ("a*x*coth(b*x)", 0),
        ("a*x/expm1(b*x) + x^3/(exp(b*x) - 1)", 0),
        ("a*atan(b*x)/log1p(x) + asin(b*x)/tan(x)", 0),
        ("a*tanh(sqrt(b*x))/sqrt(b*x)", 0),
        ("x^b*log(x) + (1 - exp(-a*sqrt(x)))/sqrt(x)", 0),
        ("sin(a*x)^b/x^b", 0),
        ("b + a/x^5/(exp(b/x) - 1)", 0),
        ("b + a*(b/x)^2*exp(b/x)/(exp(b/x) - 1)^2", 0),
        ("b + a*(b/x/sinh(b/x))^2", 0),
        ("b + a/sqrt(x)*exp(-b/x)", 0),
        ("a*(1 + b*x)^(1/x)", 0),
        ("a*exp(b/x^2 + 1)/(exp(b/x^2) + 1)", 0),
        ("a + b/x*exp(-(log(x) - 9)^2/2e-5)", 0),
        ("a*(x^(b - 0.75) - 1)/(b - 0.75)", 3),
        ("a*(exp(-b*x) - exp(-a*x/2))/(a/2 - b)", 3),
    ],
)
def test_a_removable_singularity_gives_its_limit(text, x):
    with mpmath.workdps(400):
        near = mpmath.mpf("1e-50") * (-1 if x == 1 else 1)
        a, b = mpmath.mpf(1.5), 0.75 + near / 3
        truth = np.array(exact_jacobian(text, x + near, a=a, b=b), float)
    found = jacobian(text, [x] * 9, a=1.5, b=0.75)
    np.testing.assert_allclose(found[:, -1], truth, rtol=1e-10, atol=1e-12)


def test_a_derivative_that_is_a_part_of_the_value_is_recovered_too():
    assert jacobian("a*(sin(x)/x)", [0], a=2)[:, 0] == pytest.approx([2, 1])
    assert jacobian("a*(exp(x)/(1 + exp(x)))", [900], a=2)[:, 0] == pytest.approx([2, 1])


def test_a_limit_must_not_depend_on_the_direction():
    origin, theta = np.zeros((1, 2)), np.array([2.0])
    radial = prepare("r = sqrt(x1^2 + x2^2); sin(a*r)/r", ("u", "v"))
    assert radial.evaluate(theta, origin) == pytest.approx([2.0], rel=1e-13)
    assert np.isnan(prepare("x1/(x1 + a*x2)", ("u", "v")).evaluate(theta, origin))


# Exponents are bounded: float64 has no digits for the cosine of a tower of powers.
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "c", "x", "2", "0.75"]),
    lambda inner: st.one_of(
        st.builds("({}{}{})".format, inner, st.sampled_from("+-*"), inner),
        st.builds("({}/(1.5+{}^2))".format, inner, inner),
        st.builds(
            "(2+sin({}))^({})".format,
            inner,
            inner.map("atan({})".format) | st.sampled_from(["a", "b", "x", "3", "-2"]),
        ).map("({})".format),
        st.builds("{}({})".format, st.sampled_from(["-", "atan", "tanh", "cos", "erf"]), inner).map(
            "({})".format
        ),
    ),
    max_leaves=10,
)


@given(EXPRESSIONS, st.sampled_from([" + a*b*c*x", "*(a + b + c + x)"]))
def test_random_formulas_match_mpmath(expression, rest):
    text, theta, x = expression + rest, {"a": 0.7, "b": -1.3, "c": 0.4}, [-0.9, 0.35]
    truth = np.array([exact_jacobian(text, point, **theta) for point in x], float).T
    np.testing.assert_allclose(jacobian(text, x, **theta), truth, rtol=1e-11, atol=1e-13)


DOSE_RESPONSE = [
    "lo + (hi - lo)/(1 + (x/k)^h)",
    "lo + (hi - lo)/(1 + (k/x)^h)",
    "lo + (hi - lo)/(1 + (x/k)^h)^1.7",
    "lo + (hi - lo)*(1 + (x/k)^h)^(-hi)",
    "lo + hi*x^h/(k^h + x^h)",
    "(lo + hi*(x/k)^h)/(1 + (x/k)^h)",
    "lo + (hi - lo)/(1 + 10^(h*(k - log10(x))))",
    "lo + (hi - lo)/(1 + exp(h*(log(x) - log(k))))",
    "lo + hi*exp(-(x/k)^h)",
]


@pytest.mark.parametrize("slope", [0.6, 1.0, 2.5, -0.6, -1.0, -2.5])
@pytest.mark.parametrize("text", DOSE_RESPONSE)
def test_zero_dose_gives_the_limit(text, slope):
    theta = {"lo": 0.5, "hi": 3.0, "k": 2.0, "h": slope}
    limit = np.array(exact_jacobian(text, "1e-60", **theta), float)
    np.testing.assert_allclose(jacobian(text, [0.0], **theta)[:, 0], limit, rtol=1e-14, atol=1e-25)


@pytest.mark.parametrize(
    ("text", "x", "theta"),
    [
        ("a/(1 + exp(-b*x))", -900, {"a": 2, "b": 1}),
        ("a*exp(b*x)/(1 + exp(b*x))", 900, {"a": 2, "b": 1}),
        ("a*exp(-exp(b*x))", 720, {"a": 2, "b": 1}),
        ("a*log(1 + exp(b*x))", 900, {"a": 2, "b": 1}),
        ("exp(a*x)/(exp(a*x) + exp(b*x))", 800, {"a": 1, "b": 1.001}),
        ("a*exp(b*x)*erfc(sqrt(b*x))", 900, {"a": 2, "b": 1}),
        ("a*sinh(b*x)/cosh(x)", -800, {"a": 2, "b": 1.001}),
        ("a*x^b/(1e-9^b + x^b)", 1.01e-9, {"a": 2, "b": 40}),
        ("a*lambertw(b*exp(x))", 900, {"a": 2, "b": 3}),
        ("a*gamma(x + b)/gamma(x)", 200, {"a": 2, "b": 1.5}),
        ("a*i0(b*x)*exp(-x)", 900, {"a": 2, "b": 1.001}),
        ("a*tanh(b*x)", 30, {"a": 2, "b": 1}),
    ],
)
def test_overflow_inside_a_formula_does_not_reach_its_value(text, x, theta):
    truth = [0, 0, 0] if "-exp" in text else np.array(exact_jacobian(text, x, **theta), float)
    found = jacobian(text, [x] * 9, **theta)
    np.testing.assert_allclose(
        found[:, -1], truth, rtol=1e-9, atol=1e-40 if "tanh" in text else 1e-12
    )


@pytest.mark.parametrize(
    ("text", "x", "theta", "expected"),
    [
        ("a*x^b", 0, {"a": 2, "b": 0.5}, [0, 0, 0]),
        ("a*x^b", 0, {"a": 2, "b": 1.5}, [0, 0, 0]),
        ("a*sqrt(b*x)", 0, {"a": 2, "b": 3}, [0, 0, 0]),
        ("(x - a)^b", 1, {"a": 1, "b": 1}, [0, -1, 0]),
        ("(x - a)^b", 1, {"a": 1, "b": 2}, [0, 0, 0]),
        ("sqrt(x - a)", 1, {"a": 1}, [0, -math.inf]),
        ("max(x - a, 0)^b", 0, {"a": 1, "b": 0.5}, [0, 0, 0]),
        ("abs(a)*x", 3, {"a": 0}, [0, 3]),
        ("abs(a*x)", -3, {"a": 2}, [6, 3]),
        ("max(0, a*x)", 3, {"a": 0}, [0, 3]),
        ("min(a*x, b, 7)", 3, {"a": 2, "b": 5}, [5, 0, 1]),
        ("max(a*x, b)", 3, {"a": 2, "b": 5}, [6, 3, 0]),
    ],
)
def test_derivatives_at_edges_and_corners(text, x, theta, expected):
    assert jacobian(text, [x], **theta)[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("a*log(x)", 0, -math.inf),
        ("a*log(x)", -1, math.nan),
        ("a/x", 0, math.inf),
        ("x^(-a/3)", 0, math.inf),
        ("log(x^(-a/3))", 0, math.inf),
        ("exp(a*x)", 1000, math.inf),
        ("a*(1 - exp(-x))/x^2", 0, math.nan),
        ("a*x/abs(x)", 0, math.nan),
        ("a*sin(1/x)", 0, math.nan),
        ("a*x*exp(1/x)", 0, math.nan),
        ("a*x/expm1(1/x)/erfc(1/x)", 0, math.nan),
        ("a*(x - x)/(x - x)", 0, math.nan),
        ("if(log(x) < 1, a, 2)", -1, math.nan),
        ("min(a, sqrt(x))", -1, math.nan),
        ("max(sqrt(x), a)", -1, math.nan),
    ],
)
def test_what_is_undefined_stays_so(text, x, expected):
    np.testing.assert_array_equal(jacobian(text, [x], a=1)[0], [expected])


@pytest.mark.parametrize("rows", [0, 1, 7, 8, 9, 255, 256, 257, 200_001])
def test_any_number_of_rows_and_features(rows):
    x = np.random.default_rng(0).normal(size=(rows, 2))
    values, slopes = prepare("a*x2 + exp(b*x1)", ("u", "v")).jacobian(np.array([2.0, 0.5]), x)
    growth = np.exp(0.5 * x[:, 0])
    np.testing.assert_allclose(values, 2 * x[:, 1] + growth, rtol=0, atol=1e-14)
    np.testing.assert_allclose(slopes, [x[:, 1], x[:, 0] * growth], rtol=1e-15)


def test_derivatives_by_some_parameters_skip_the_others():
    formula = prepare("a*(x - b)^n", ("x",))
    _, slopes = formula.jacobian(np.array([3.0, 5.0, 2.0]), np.array([[1.0]]), (1, 0))
    np.testing.assert_allclose(slopes[:, 0], [24.0, 16.0], rtol=1e-15)


def test_a_shared_subexpression_is_computed_once():
    once = prepare("exp(-b*x)*(a + c)", ("x",))
    assert prepare("a*exp(-b*x) + exp(x*-b)*c", ("x",)).cost <= once.cost + 4


@pytest.mark.parametrize(
    ("text", "linear"),
    [
        ("a*exp(-b*x) + c", "ac"),
        ("a + (b - a)/(1 + (x/c)^d)", "ab"),
        ("a*(b*x + c*x^2)", "bc"),
        ("a*a*x + b", "b"),
        ("a*x/(a + x)", ""),
        ("a/b*exp(-(x/b)^2)", "a"),
    ],
)
def test_linear_parameters(text, linear):
    formula = prepare(text, ("x",))
    assert "".join(formula.parameters[k] for k in formula.linear) == linear


def test_a_formula_survives_pickling():
    formula = pickle.loads(pickle.dumps(prepare("a*t", ("t",))))
    assert formula.evaluate(np.array([2.0]), np.array([[4.0]])).tolist() == [8.0]
