"""A seeded generator of curve-fitting problems with known answers.

A family draws one curve and gives several ways to write it, each with its true parameters. The
curve's x and y are on scales from 1e-9 to 1e9, and x may be years or timestamps.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from math import cos, exp, log, pi, sin, sqrt

import numpy as np
from scipy import special

from fitwell.data import make_data
from fitwell.errors import FitwellError
from fitwell.operations.pipeline import fit_rows as fit_nonlinear
from tests.specs import formula_spec

NAMES = "a b c d k m p q s t u w A B K T0 alpha beta gamma lambda τ μ b1 b2 b3 rate size".split()  # noqa: SIM905
_FUNCTIONS = {name: getattr(np, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh")}
_FUNCTIONS |= {"abs": np.abs, "atan": np.arctan, "pi": pi}
_FUNCTIONS |= {name: getattr(special, name) for name in ("erf", "erfc", "erfcx", "j0")}
_FUNCTIONS |= {"voigt": special.voigt_profile, "sign": np.sign, "where": np.where}
_FUNCTIONS |= {"min": np.minimum, "max": np.maximum}


@dataclass
class Problem:
    family: str
    formula: str
    truth: dict[str, float]
    x: np.ndarray
    y: np.ndarray
    sigma: np.ndarray | None

    def rss(self, parameters):
        residuals = self.y - curve(self.formula, self.x, parameters)
        return float(np.sum((residuals if self.sigma is None else residuals / self.sigma) ** 2))

    def fitted_rss(self, **options):
        data = make_data(self.x, self.y, sigma=self.sigma)
        try:
            spec = formula_spec(self.formula, intervals="linear", **options)
            return self.rss(fit_nonlinear(spec, data)["parameters"])
        except FitwellError:
            return np.inf

    @cached_property
    def goal(self):
        """The RSS of a fit started at the truth, with room in the sixth digit."""
        from_truth = self.fitted_rss(initial=self.truth, search="never")
        return min(from_truth, self.rss(self.truth)) * (1 + 1e-6)

    def is_solved(self):
        return self.fitted_rss() <= self.goal

    def start_off_by(self, factor, random):
        """Each parameter's true value, multiplied or divided."""
        return {
            name: value * factor ** random.choice([-1, 1]) for name, value in self.truth.items()
        }


def as_function(formula, names):
    """A formula as `f(x, *parameters)` in NumPy, independent of the code under test."""
    safe = {name: f"p{k}" for k, name in enumerate(names)}
    code = re.sub(r"(?<![\w.])[^\W\d]\w*", lambda name: safe.get(name[0], name[0]), formula)
    code = re.sub(r"\bx(\d)\b", r"x[:, \1 - 1]", code)
    return eval(f"lambda x, {', '.join(safe.values())}: {code.replace('^', '**')}", {**_FUNCTIONS})


@np.errstate(all="ignore")
def curve(formula, x, parameters):
    return as_function(formula, parameters)(x, *map(np.float64, parameters.values()))


class Frame:
    """The range of x, the size of y, and random numbers to place a curve in them."""

    def __init__(self, random, n, shifted):
        self.random, self.n = random, n
        self.height = 10 ** random.uniform(-9, 9)
        self.low, self.span = 0.0, 10 ** random.uniform(-9, 9)
        axis = random.choice(["plain", "apart", "years", "timestamps"], p=[0.5, 0.2, 0.15, 0.15])
        if shifted and axis == "apart":
            self.low = self.span * random.uniform(-2, 5)
        elif shifted and axis == "years":
            self.low, self.span = float(random.integers(1900, 2000)), self.between(20, 120)
        elif shifted and axis == "timestamps":
            self.low, self.span = 1.7e9, self.between(1e3, 1e8)
        self.x = self.low + self.span * self.steps()
        self.origin = f"(x - {self.low!r})" if self.low else "x"

    def steps(self):
        if self.random.random() < 0.6:
            return np.linspace(0, 1, self.n)
        return self.random.uniform(0, 1, self.n)

    def between(self, low, high):
        return exp(self.random.uniform(log(low), log(high)))

    def sign(self, positive=0.5):
        return 1 if self.random.random() < positive else -1

    def amplitude(self, positive=0.8):
        return self.sign(positive) * self.height * self.between(0.3, 1)

    def baseline(self):
        return self.sign(0.8) * self.height * self.between(0.05, 10)

    def place(self, low=0.15, high=0.85):
        return self.low + self.span * self.random.uniform(low, high)

    def from_zero(self):
        """Doses: evenly spaced, or in geometric steps with or without a blank. Returns one."""
        if self.random.random() < 0.4:
            self.x = self.span * (0.01 + self.steps())
            return self.span * self.between(0.05, 0.6)
        decades = self.random.uniform(2, 6)
        self.x = self.span * 10 ** (-decades * self.steps())
        self.x[0] *= self.random.random() < 0.7
        return self.span * 10 ** (-decades * self.random.uniform(0.25, 0.75))


def grown(size, exponent):
    """size·exp(exponent), or NaN where a spelling would not be safely inside float64."""
    return size * exp(exponent) if abs(exponent) < 550 else np.nan


def decay(f):
    a, c, k = f.amplitude(), f.baseline(), f.between(0.7, 15) / f.span
    far = grown(a, k * f.low)
    return [
        ("A*exp(-K*x) + C", far, k, c),
        ("C + A*exp(-x/T)", c, far, 1 / k),
        (f"A*exp(-K*{f.origin}) + C", a, k, c),
        (f"C + (A - C)*exp(-{f.origin}/T)", c, a + c, 1 / k),
        (f"A*0.5^({f.origin}/T)", a, log(2) / k),
        ("A/exp(K*x)", far, k),
        ("exp(A - K*x) + C", log(abs(a)) + k * f.low, k, c),
        (f"A*(exp(-K*{f.origin}) + C)", a, k, c / a),
        (f"A*(1 - exp(-K*{f.origin}))", a, k),
        (f"A*(1 - exp(-(x - M)/T)) + {c!r}", a, f.low, 1 / k),
    ]


def decays(f):
    a, b, c = f.amplitude(), f.amplitude(), f.baseline()
    slow = f.between(1, 4) / f.span
    fast, power = slow * f.between(3, 10), f.random.uniform(0.4, 2.5)
    return [
        ("A*exp(-K*x) + B*exp(-L*x)", a, slow, b, fast),
        ("A*exp(-x/T) + B*exp(-x/U) + C", a, 1 / slow, b, 1 / fast, c),
        ("A*(F*exp(-K*x) + (1 - F)*exp(-L*x))", a, 0.4, slow, fast),
        ("A*(exp(-K*x) - exp(-L*x))", a, slow, fast),
        ("A*L/(L - K)*(exp(-K*x) - exp(-L*x))", a, fast, slow),
        ("A*exp(-(x/T)^P) + C", a, 1 / slow, power, c),
        ("A*(1 - exp(-K*x^P))", a, slow**power, power),
        ("A*x^P*exp(-K*x)", a * fast**power, power, fast),
    ]


def growth(f):
    a, c, k = f.amplitude(0.9), f.baseline(), f.between(0.5, 7) / f.span
    far = grown(a, -k * f.low)
    return [
        ("A*exp(K*x)", far, k),
        ("A*exp(K*x) + C", far, k, c),
        ("exp(A + K*x)", log(abs(a)) - k * f.low, k),
        (f"A*2^({f.origin}/T)", a, log(2) / k),
        (f"C + A*exp({f.origin}*K)", c, a, k),
        ("10^(K*x + A)", k / log(10), (log(abs(a)) - k * f.low) / log(10)),
        ("A*B^x", far, exp(k) if 1e-6 < k < 100 else np.nan),
        (f"A*(1 + R)^{f.origin}", a, exp(k) - 1 if 1e-6 < k < 100 else np.nan),
    ]


_PEAKS = [
    ("A*exp(-0.5*((x - M)/S)^2)", lambda a, m, s: (a, m, s)),
    ("A*exp(-(x - M)^2/(2*S^2))", lambda a, m, s: (a, m, s)),
    ("A/(S*sqrt(2*pi))*exp(-(M - x)^2/S^2/2)", lambda a, m, s: (a * s * sqrt(2 * pi), s, m)),
    ("A*exp(-S*(x - M)^2)", lambda a, m, s: (a, 0.5 / s**2, m)),
    ("exp(-(x - M)*(x - M)/S)*A", lambda a, m, s: (m, 2 * s * s, a)),
    ("A/(1 + ((x - M)/S)^2)", lambda a, m, s: (a, m, s)),
    ("A*S^2/((x - M)^2 + S^2)", lambda a, m, s: (a, s, m)),
    ("A/(S + (x - M)^2)", lambda a, m, s: (a * s * s, s * s, m)),
]


def peaks(f, count):
    edges = np.linspace(0.1, 0.9, count + 1)
    places = [f.place(edges[k] + 0.04, edges[k + 1] - 0.04) for k in range(count)]
    widths = [f.span * f.between(max(0.01, 1.5 / f.n), 0.2 / count) for _ in places]
    heights = [f.amplitude(0.9) for _ in places]
    c, slope = f.baseline(), f.amplitude(0.5) / f.span
    floors = ("", ()), (" + C", (c,)), (f" + C + D*{f.origin}", (c, slope))
    floor, below = floors[f.random.choice(3, p=[0.3, 0.55, 0.15])]
    return [
        (
            " + ".join(re.sub("[AMS]", rf"\g<0>{k}", text) for k in range(count)) + floor,
            *(v for peak in zip(heights, places, widths, strict=True) for v in values(*peak)),
            *below,
        )
        for text, values in _PEAKS
    ]


def sigmoid(f):
    a, c, m, k = f.amplitude(), f.baseline(), f.place(0.25, 0.75), f.between(5, 50) / f.span
    k *= f.sign(0.7)
    return [
        ("A/(1 + exp(-K*(x - M)))", a, k, m),
        ("C + A/(1 + exp((M - x)/W))", c, a, m, 1 / k),
        ("A/(1 + exp(B - K*x))", a, k * m, k),
        ("A/(1 + B*exp(-K*x))", a, grown(1, k * m), k),
        ("A*exp(K*(x - M))/(1 + exp(K*(x - M))) + C", a, k, m, c),
        ("C + (A - C)/(1 + 10^((M - x)*K))", c, a + c, m, k / log(10)),
        (f"1/(A + B*exp(-K*{f.origin}))", 1 / a, exp(k * (m - f.low)) / a, k),
        ("A*tanh((x - M)/W) + C", a, m, 2 / k, c),
        ("A/2*(1 + erf((x - M)/(W*sqrt(2))))", a, m, 2 / k),
        ("C + A*atan(K*(x - M))", c, a, k, m),
        ("A*exp(-exp(-K*(x - M)))", a, k, m),
        (f"A*exp(-B*exp(-K*{f.origin}))", a, exp(k * (m - f.low)), k),
        ("A/(1 + exp(-K*(x - M)))^P", a, k, m, f.between(0.5, 2)),
    ]


def power_law(f):
    f.x = f.span * (f.between(0.01, 1) + f.steps())
    if f.random.random() < 0.4:
        f.x = f.span * 10 ** (-f.random.uniform(1, 3) * f.steps())
    p, c, shift = f.sign(0.65) * f.between(0.3, 3), f.baseline(), f.span * f.between(0.03, 0.5)
    a = f.amplitude() / np.max(f.x**p)
    return [
        ("A*x^P", a, p),
        ("A*x^P + C", a, p, c),
        ("C + A/x^P", c, a, -p),
        ("(x/S)^P", abs(a) ** (-1 / p), p),
        ("A*(x + S)^P", a, shift, p),
        ("A*(1 + x/S)^(-P)", f.amplitude(), shift, abs(p)),
        ("exp(A + P*log(x))", log(abs(a)), p),
        ("A*log(x + S) + C", f.amplitude(), shift, c),
    ]


def saturation(f):
    k, a, c, h = f.from_zero(), f.amplitude(0.9), f.baseline(), f.between(0.6, 4)
    return [
        ("A*x/(K + x)", a, k),
        ("A/(1 + K/x)", a, k),
        ("A*K*x/(1 + K*x) + C", a, 1 / k, c),
        ("x/(B + D*x)", k / a, 1 / a),
        ("A*x/(K + x) + D*x", a, k, 0.5 * a / f.span),
        ("A*x^H/(K^H + x^H)", a, h, k),
        ("A*x^H/(K + x^H)", a, h, k**h),
        ("C + (A - C)/(1 + (x/K)^H)", c, a + c, k, h),
        ("C + A/(1 + (K/x)^H)", c, a, k, h),
        ("C + (A - C)/(1 + (x/K)^H)^G", c, a + c, k, h, f.between(0.5, 2)),
        ("A*x/(K + x + x^2/L)", a, k, k * f.between(2, 10)),
        ("A*tanh(K*x)", a, 1 / k),
    ]


def rational(f):
    s, a = f.span, f.amplitude()
    b, c = f.sign() * a * f.between(0.5, 10) / s, f.sign() * a * f.between(0.5, 10) / s**2
    d, curved = f.between(1, 20) / s, f.between(2, 30) / s**2
    tilt = f.random.uniform(-1.5, 3) * sqrt(curved)
    return [
        ("(A + B*x)/(1 + D*x)", a, b, d),
        ("(A*x + B)/(x + D)", b / d, a / d, 1 / d),
        ("A/(x - D) + C", a / d, -1 / d, f.baseline()),
        ("1/(A + B*x + C*x^2)", 1 / a, tilt / a, curved / a),
        ("(A + B*x)/(1 + D*x + F*x^2)", a, b, tilt, curved),
        ("(A + B*x + C*x^2)/(1 + D*x + F*x^2)", a, b, c, tilt, curved),
        ("A*x/(x^2 + D*x + F)", b / curved, tilt / curved, 1 / curved),
    ]


def _wave(f, fewest):
    w = 2 * pi * f.between(fewest, f.n / 5) / f.span
    return abs(f.amplitude()), w, f.random.uniform(-pi, pi), f.baseline()


def sinusoid(f):
    a, w, p, c = _wave(f, 0.8)
    return [
        ("A*sin(W*x + P) + C", a, w, p, c),
        ("A*cos(2*pi*F*x - P)", a, w / (2 * pi), p),
        ("C + A*sin(2*pi*x/T + P)", c, a, 2 * pi / w, p),
        ("C + A*sin(2*pi*(x - M)/T)", c, a, f.low + p / w, 2 * pi / w),
        ("A*sin(W*x) + B*cos(W*x) + C", a * cos(p), w, a * sin(p), c),
        (f"A*sin(W*{f.origin} + P) + C + D*x", a, w, p, c, f.amplitude(0.5) / f.span),
        ("A*cos(W*(x - M))^2 + C", a, w / 2, f.low + p / w, c),
    ]


def damped_sinusoid(f):
    (a, w, p, c), k = _wave(f, 2), f.between(0.5, 6) / f.span
    t = f.origin
    return [
        (f"A*exp(-K*{t})*sin(W*{t} + P) + C", a, k, w, p, c),
        (f"A*cos(2*pi*F*x + P)*exp(-{t}/T)", a, w / (2 * pi), p, 1 / k),
        ("A*exp(-K*x)*cos(W*x + P) + C", grown(a, k * f.low), k, w, p, c),
        (f"exp(-K*{t})*(A*sin(W*{t}) + B*cos(W*{t}))", k, a * cos(p), w, a * sin(p)),
        (f"C + A*sin(2*pi*{t}/U + P)/exp({t}/T)", c, a, 2 * pi / w, p, 1 / k),
        (f"A*exp(-Z*W*{t})*sin(W*sqrt(1 - Z^2)*{t} + P)", a, k / w, w, p),
    ]


# Each family, and whether its x may lie far from zero.
FAMILIES = {
    "decay": (decay, True),
    "two-rate and stretched decay": (decays, False),
    "growth": (growth, True),
    "one peak": (lambda f: peaks(f, 1), True),
    "two peaks": (lambda f: peaks(f, 2), True),
    "three peaks": (lambda f: peaks(f, 3), True),
    "sigmoid": (sigmoid, True),
    "power law": (power_law, False),
    "saturation": (saturation, False),
    "rational": (rational, False),
    "sinusoid": (sinusoid, True),
    "damped sinusoid": (damped_sinusoid, True),
}


def generate(seed, n=None):
    """Consecutive seeds take the families in turn."""
    random = np.random.default_rng(seed)
    family = list(FAMILIES)[seed % len(FAMILIES)]
    draw, shifted = FAMILIES[family]
    fewest = 60 if "peaks" in family else 20
    frame = Frame(random, n or int(fewest * (400 / fewest) ** random.random()), shifted)
    spellings = [spelling for spelling in draw(frame) if np.isfinite(spelling[1:]).all()]
    text, *values = spellings[random.integers(len(spellings))]

    marks = re.compile(r"\b[A-Z]\d?\b")
    names = dict(zip(dict.fromkeys(marks.findall(text)), random.permutation(NAMES).tolist()))  # noqa: B905
    formula = marks.sub(lambda mark: names[mark[0]], text)
    truth = dict(zip(names.values(), map(float, values), strict=True))

    x = random.permutation(frame.x) if random.random() < 0.3 else frame.x
    exact = curve(formula, x, truth)
    noise = np.ptp(exact) * frame.between(1e-3, 0.08)
    sigma = noise * np.exp(random.uniform(-1, 1, len(x))) if random.random() < 0.2 else None
    y = exact + random.normal(0, noise if sigma is None else sigma, len(x))
    return Problem(family, formula, truth, x, y, sigma)
