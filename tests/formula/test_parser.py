"""What the language accepts, and what it says when it refuses."""

import gc
import math
import re
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitwell.errors import InvalidFormula, TooLarge
from fitwell.formula import expression, names_in, prepare, term
from fitwell.limits import DEFAULT_LIMITS, Limits


def value(text, x=3.0, a=2.0):
    return prepare(text, ("x",)).evaluate(np.array([a]), np.array([[x]]))[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2 + a", -7),
        ("a^x^2", 512),
        ("a**x**2", 512),
        ("a^-x", 0.125),
        ("a^-x*8", 1),
        ("-a^-x^2", -(2.0**-9)),
        ("x - a - 1", 0),
        ("x/a/2", 0.75),
        ("x*-a", -6),
        ("x - -+a", 5),
        ("(-x)^a", 9),
        ("y = a*x", 6),
        ("\ty=\n a * x ", 6),
        ("a*x + .5 + 5. + 1E1 + 2.5e-1", 21.75),
        ("a*x*pi", 6 * math.pi),
        ("a*x*π", 6 * math.pi),
        ("ln(x) - log(x) + a", 2),
        ("max(a, x, -1) + min(x, a)", 5),
        ("a*x + 1/0", math.inf),
        ("a*x^0 + x^1", 5),
        ("a*(x == 3) + (x != 3) + (x + 1 == 2*a)", 3),
        ("a*(x < 1 and x < 2 or x == 3)", 2),
        ("a*(x == 3 OR x < 1 AND x < 2)", 2),
        ("a*((x == 3 or x < 1) and -x > 2)", 0),
        ("a*((x > 1) and (x < 5))", 2),
        ("if(x > 5 and log(x - 5) > 0, 1, a)", 2),
        ("if(x < 5 or log(x - 5) > 0, a, 1)", 2),
        ("a*floor(-x/2) + FLOOR(x)", -1),
        ("mod(-x, a) + 10*mod(x, -a)", -9),
        ("a*(x == 3) + (x - 3)*log(x - 3)", 2),
        ("uptake ~ a*x", 6),
        ("k = a/2; `rate (1/s)` = k*x", 3),
        ("floor + floor(x)*0", 2),
        ("mod*mod(x, 2)", 2),
        ("and*(x > and and x < 4)", 2),
        ("a", 2),
    ],
)
def test_precedence_and_spelling(text, expected):
    assert value(text) == expected


@pytest.mark.parametrize(
    ("pasted", "plain"),
    [
        ("=A*EXP(-k*X)+LN(b)*SQRT(2*PI())", "A*exp(-k*x) + ln(b)*sqrt(2*pi)"),
        ("=IF(x<=c, a*POWER(x,2), GAMMALN(x))", "a*x^2*(x <= c) + lgamma(x)*(x > c)"),
        ("Y=Bottom + (Top-Bottom)/(1+10^((L-X)*H))", "Bottom + (Top-Bottom)/(1+10^((L-x)*H))"),
        ("Span=Y0-P\nFast=Span*exp(-K*X)\nY=P + Fast", "P + (Y0 - P)*exp(-K*x)"),
        ("y = a.*x.^2./(b + x) + 2.^x + 1./x;", "a*x^2/(b + x) + 2^x + 1/x"),
        ("y ~ ifelse(x > c, a + pmax(x - k, 0), a)", "a + max(x - k, 0)*heaviside(x - c, 0)"),
        ("f(x) = a*besj0(x)**2 + sgn(x - c)", "a*j0(x)^2 + sign(x - c)"),
        ("f(x, a) = a*np.exp(-x)*math.pi/np.e", "a*exp(-x - 1)*pi"),
        ("np.where(x >= c, np.arctan(x), np.log(a))", "if(x < c, ln(a), atan(x))"),
        ("a*scipy.special.erfc(x) + numpy.arcsinh(x)", "a*(1 - erf(x)) + asinh(x)"),
        ("a × x − b·x ÷ 2", "a*x - b*x/2"),
        ("u = (x - m)/s; v = u^2; a*exp(-v)", "a*exp(-((x - m)/s)^2)"),
        ("if((x > a)*(x < 3), x, 0)", "x*heaviside(x - a)*heaviside(3 - x)"),
    ],
)
def test_a_pasted_formula_means_what_it_did_there(pasted, plain):
    x, values = np.linspace(0.25, 3.75, 8).reshape(-1, 1), []
    formulas = prepare(pasted, ("x",)), prepare(plain, ("x",))
    names = sorted(formulas[1].parameters)
    assert sorted(formulas[0].parameters) == names
    for formula in formulas:
        theta = np.array([1.1 + 0.3 * names.index(name) for name in formula.parameters])
        values.append(formula.evaluate(theta, x))
    np.testing.assert_allclose(*values, rtol=1e-13)


def test_names_that_could_mean_something_else_are_still_parameters():
    formula = prepare("X*x + Y + E^2 + gamma^x + sign + j0*gamma(x)", ("x",))
    assert formula.parameters == ("X", "Y", "E", "gamma", "sign", "j0")
    assert prepare("X*t", ("t",)).parameters == ("X",)


def test_the_names_of_a_text_are_known_before_its_features():
    assert names_in("y ~ a*log(`dose (mg)`) + np.pi*b") == ("a", "dose (mg)", "b")
    assert names_in("u = t/s; f(t) = a*exp(-u) + (") == ("t", "s", "a")
    assert names_in("rate ~ a*(t > 1 OR t < or)") == ("a", "t", "or")


COLUMNS = ("carat", "cut", "table width")


@pytest.mark.parametrize(
    ("text", "factors"),
    [
        ("log(carat)*cut", [("log(carat)", 1, (0,), None), ("cut", 1, (1,), 1)]),
        ("`table width`^3 * cut", [("table width", 3, (2,), 2), ("cut", 1, (1,), 1)]),
        ("(carat - 3)**2*cut/2", [("(carat - 3)", 2, (0,), None), ("cut/2", 1, (1,), None)]),
        ("carat*cut + 1", [("carat*cut + 1", 1, (0, 1), None)]),
        ("carat*cut > 1", [("carat*cut > 1", 1, (0, 1), None)]),
        ("-carat^2*carat^0.5", [("-carat^2", 1, (0,), None), ("carat^0.5", 1, (0,), None)]),
        ("1/carat^2", [("1/carat^2", 1, (0,), None)]),
        ("(carat > 1) and cut > 0", [("(carat > 1) and cut > 0", 1, (0, 1), None)]),
        ("carat^-2", [("carat^-2", 1, (0,), None)]),
    ],
)
def test_a_term_is_split_into_factors(text, factors):
    found = term(text, COLUMNS, DEFAULT_LIMITS, "/terms/0")
    assert [(f.text, f.power, f.features, f.bare) for f in found] == factors
    x = np.array([[4.0, 2.0, 5.0]])
    whole = prepare(f"a*({text}) + 0*(x1 + x2 + x3)", COLUMNS).evaluate(np.ones(1), x)
    assert math.prod(f.evaluate(x) ** f.power for f in found) == pytest.approx(whole)


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("log(karat)", "Did you mean `carat`"),
        ("table width", "between backticks"),
        ("carat:cut", "product with"),
        ("C(cut)", "columns.categories"),
        ("2*pi", "no feature"),
        ("ns(carat, 3)", "cubic spline"),
        ("price ~ carat", "no left side"),
        ("cut == 'Good'", "a term of its own"),
    ],
)
def test_a_term_holds_only_features(text, remedy):
    with pytest.raises(InvalidFormula, match=remedy) as refusal:
        term(text, COLUMNS, DEFAULT_LIMITS, "/terms/0")
    assert refusal.value.pointer == "/terms/0"


def test_a_derived_quantity_has_a_value_and_a_gradient():
    known = {"top", "ec50[A 1.5]", "ec50[B]"}
    ratio = expression("ec50[B]/ec50[A 1.5]", known)
    assert ratio.parameters == ("ec50[B]", "ec50[A 1.5]")
    value, gradient = ratio.gradient(np.array([6.0, 2.0]))
    assert (value, gradient.tolist()) == (3.0, [0.5, -1.5])
    with pytest.raises(InvalidFormula, match="`x` is not a parameter"):
        expression("top*x", known)


def test_a_derived_quantity_may_use_the_parts_that_hold_no_feature():
    formula = prepare("k = CL/V; half = log(2)/k; u = x/half; 2^-u/V", ("x",))
    known = {"CL", "V", "CL[A]", "V[A]", "CL[B]", "V[B]"}
    value, gradient = expression("V*k^2", known, formula=formula).gradient(np.array([2.0, 6.0]))
    assert (value, gradient.tolist()) == (18.0, [-9.0, 6.0])
    ratio = expression("half[A]/half[B]", known, formula=formula)
    assert ratio.parameters == ("CL[A]", "V[A]", "CL[B]", "V[B]")
    assert ratio.gradient(np.array([1.0, 2.0, 3.0, 4.0]))[0] == pytest.approx(1.5)
    with pytest.raises(InvalidFormula, match="`u` depends on a feature"):
        expression("2*u", known, formula=formula)


@pytest.mark.parametrize(
    "text",
    [
        *("ns(x, 3)", "a*scale(x)", "SSlogis(x, a, m, s)", "a*f(x, b)", "a*erfi(x)", "a*SIN x"),
        *("a*(x MOD 3)", "a*(x > 3 XOR x < 8)", "a*(not x > 3)", "IF x > 3 THEN a ELSE b"),
        *("1 000*a*x", "1_000*a*x", "1d3*a*x", "1.2.3*a*x"),
    ],
)
def test_a_product_is_not_suggested_where_none_was_meant(text):
    with pytest.raises(InvalidFormula) as refusal:
        prepare(text, ("x",))
    assert not re.search(r"multipl|factor", refusal.value.detail)


def test_every_other_name_is_a_parameter():
    text = "lambda*x + τ + e + min + max + class + __import__ + k_2 + x0 + x1 + t₀"
    assert prepare(text, ("x",)).parameters == tuple(text.replace("*x", "").split(" + "))


@pytest.mark.parametrize(
    ("text", "names", "expected"),
    [
        ("a*x", ("Dose (mg/L)",), 20),
        ("a*t + x", ("t",), 30),
        ("a*x1 + x2", ("u", "v w"), 21),
        ("a*x1 + x2", ("x2", "x1"), 12),
        ("y = a*x + y", ("x", "y"), 21),
        ("e^a + pi", ("e", "pi"), 101),
        ("E^(a*Pi)", ("E", "Pi"), 100),
        ("a*`Dose (mg/L)` + X2", ("Dose (mg/L)", "t"), 21),
    ],
)
def test_features_answer_to_their_names_and_aliases(text, names, expected):
    x = np.array([[10.0, 1.0][: len(names)]])
    assert prepare(text, names).evaluate(np.array([2.0]), x)[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "position", "remedy"),
    [
        ("", 0, "empty"),
        ("y =", 3, "ends after"),
        ("a*x +", 5, "ends after `+`"),
        ("a*/x", 2, "before `/`"),
        ("a + 2x", 5, "`2*x`"),
        ("a x", 2, "`a*x`"),
        ("(a)(x)", 3, "multiplied"),
        ("a(x + 1)", 0, "`a*(...)`"),
        ("a*x + a(x)", 6, "`a*(...)`"),
        ("a*sin x", 6, "`sin(x)`"),
        ("a*torch.exp(x)", 7, "without `torch.`"),
        ("a*np.inf*x", 2, "not `pi` or `e`"),
        ("a*E^(-b*x)", 2, "`exp(...)`"),
        ("a*pow(e, x)", 6, "`exp(...)`"),
        ("a*sin(2*Pi*x)", 8, "Write `pi`"),
        ("a*x/PI", 4, "Write `pi`"),
        ("Y = a*x + Y", 10, "cannot be on the right"),
        ("=a*LOG(x)", 3, "`log10(u)`, as in Excel and Prism, or `ln(u)`"),
        ("a*np.sinc(x)", 2, "`sin(pi*u)/(pi*u)`, as in NumPy and MATLAB, or `sin(u)/u`"),
        ("Y = 10^(a*log(X) + b)", 10, "`log10(u)`"),
        ("Y = X^Hillslope/(X^HillSlope + a)", 19, "in Prism they are one"),
        ("return a*x", 7, "Leave out `return`"),
        ("y ~ b.0 + b.1*x", 5, "between backticks"),
        ("a*sin^2(x)", 7, "`sin(x)^2`"),
        ("=a*NORM.DIST(x,m,s,FALSE)", 7, "for the density"),
        ("a*sqr(x)", 2, "`u^2`, as in Prism, or `sqrt(u)`"),
        ("=ATAN2(a, x)", 1, "`atan2(v, u)`"),
        ("=$B$1*EXP(-$B$2*A2)", 1, "each cell"),
        ("=IF(x<a;1;2)", 7, "arguments with `,`"),
        ("a*csch(x)", 2, "`1/sinh(u)`"),
        ("a*pnorm(x)", 2, "erfc(-u/sqrt(2))/2"),
        ("b(1)*exp(b(2)*x)", 0, "`b1`"),
        ("@(b, x) b*x", 0, "Leave out `@(...)`"),
        ("lambda x, a: a*x", 7, "Leave out `lambda"),
        ("a*Exp[-x]", 5, "call with `(`"),
        ("x < a ? 1 : 2", 6, "`if(c, a, b)`"),
        ("a if x < 1 else 2", 2, "`if(x < c, a, b)`"),
        ("if(0 < x < a, 1, 2)", 9, "`a < x and x < b`"),
        ("if(x, a, 2)", 3, "is a comparison"),
        ("if(x = 0, a, 2)", 5, "`==`"),
        ("if(x <> 0, a, 2)", 6, "`!=`"),
        ("if(x > 0 && x < 1, a, 2)", 9, "with `and` or `or`"),
        ("=IF(AND(x>0, x<1), a, 2)", 4, "`a < x and x < b`"),
        ("a*(x and x < 2)", 5, "a comparison on each side"),
        ("a*(x % 7)", 5, "`mod(a, b)`"),
        ("if(x < 0, a)", 0, "three arguments"),
        ("log(y) = a*x", 7, "right-hand side alone"),
        ("x = a*y", 0, "is a feature"),
        ("u = b*x; u = a*u", 9, "named part"),
        ("rate ~ a*x + rate", 13, "cannot be on the right"),
        ("u = b*x; a*x", 0, "never used"),
        ("u = x; u = 2*u; a*u", 7, "already has a meaning"),
        ("x = 2; a*x", 0, "already has a meaning"),
        ("u = u*x; u", 0, "already has a meaning"),
        ("u = ; u*x", 4, "ends after `=`"),
        ("a*e^(-b*x)", 2, "`exp(...)`"),
        ("a*(e)**x", 3, "`exp(...)`"),
        ("a*exp^(x)", 2, "is a function"),
        ("a*x + b*y", 8, "cannot be on the right"),
        ("a*(x + 1", 2, "never closed"),
        ("a*x)", 3, "closes nothing"),
        ("a*exp()", 6, "before `)`"),
        ("a*log(x, 10)", 2, "log(x)/log(b)"),
        ("a*max(x)", 2, "two or more"),
        ("1,5*a*x", 1, "with a point"),
        ("a*(1,5 + x)", 2, "with a point"),
        ("a*x² + b*x", 3, "`x^2`"),
        ("a*x — b", 4, "minus sign"),
        ("a*x[0]", 3, "`x1`"),
        ("1e999*a*x", 0, "float64"),
        ("a*x; import os", 3, "operators are"),
        ("a*x\ud800", 3, r"\ud800"),
    ],
)
def test_a_slip_is_refused_with_its_place_and_a_remedy(text, position, remedy):
    with pytest.raises(InvalidFormula) as refusal:
        prepare(text, ("x",))
    assert refusal.value.pointer == "/formula"
    assert refusal.value.members == {"position": position}
    assert remedy in refusal.value.detail


@pytest.mark.parametrize(
    ("text", "names", "remedy"),
    [
        ("a*exp(-b*t)", ("x",), "`t` is a parameter"),
        ("a*x1", ("x1", "x2"), "feature `x2`"),
        ("a*u", ("u", "v w"), "Write it as `x2`"),
        ("a*Dose (mg/L)", ("Dose (mg/L)",), "is written `x`"),
        ("2*x", ("x",), "no parameters"),
        ("a*t", ("x",), "`t` is a parameter"),
    ],
)
def test_a_formula_must_use_every_feature_and_have_a_parameter(text, names, remedy):
    with pytest.raises(InvalidFormula, match=remedy):
        prepare(text, names)


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("a*x" + " " * 10_000, "LENGTH"),
        ("(" * 101 + "a*x" + ")" * 101, "DEPTH"),
        ("sin(" * 101 + "a*x" + ")" * 101, "DEPTH"),
        ("x" + "".join(f"+p{k}" for k in range(201)), "PARAMETERS"),
    ],
    ids=range(4),
)
def test_limits(text, setting):
    with pytest.raises(TooLarge, match=setting):
        prepare(text, ("x",))


def test_nothing_recurses():
    assert value("a" + "+x" * 4999) == 2 + 3 * 4999
    assert value("-" * 9996 + "a*x") == 6
    assert value("a" + "^x" * 4999, x=1.0) == 2
    deep = prepare("(" * 4000 + "a*x" + ")" * 4000, ("x",), Limits(max_formula_depth=4000))
    assert deep.linear == (0,)


def test_old_formulas_are_forgotten():
    first = prepare("a*x + 0.12345", ("x",))
    assert prepare("a*x + 0.12345", ("x",)) is first
    remembered = weakref.ref(first)
    del first
    for k in range(300):
        prepare(f"a*x + {k}", ("x",))
    gc.collect()
    assert remembered() is None


PIECES = [*"abxye()()+-*/^,.=01 ", "**", "exp(", "max(", "log(", "sqrt(", "1e308", "1e-320", "pi"]
PIECES += [*";<`~\n", "if(", "u =", "erf(", "voigt(", "np.", " and ", "==", "mod("]


@given(st.one_of(st.text(), st.lists(st.sampled_from(PIECES), max_size=12).map("".join)))
def test_any_text_is_evaluated_or_refused(text):
    for attempt in text, f"a*x + {text}":
        try:
            formula = prepare(attempt, ("x",))
        except InvalidFormula as refusal:
            assert 0 <= refusal.members.get("position", 0) <= len(attempt)
            refusal.detail.encode()
        else:
            x = np.array([[0.0], [-1.0], [1e300], [5e-324]])
            _, slopes = formula.jacobian(np.ones(len(formula.parameters)), x)
            assert slopes.shape == (len(formula.parameters), 4)
