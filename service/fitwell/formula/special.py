"""The values of the functions that NumPy and SciPy lack, or compute only one number at a time."""

import math

import numpy as np

from fitwell.numerics import elementary
from fitwell.numerics.elementary import LARGEST_ANGLE, LOG2_E, LOG10_E
from fitwell.numerics.jit import subroutine
from fitwell.numerics.simd import Lanes, anywhere, fma, horner, splat, sqrt, where

_ROOT_PI = math.sqrt(math.pi)

# (1 + 2x)·erfcx(x) for x ≥ 0, in powers of (x - 4)/(x + 4): mpmath's `chebyfit`, good to 5e-17.
_ERFCX = (
    *(1.2329951186255526, -0.1396211168405625, 0.015379652102610162, 0.0680970542546862),
    *(-0.10103906603585294, 0.09373283499865172, -0.06633036582050367, 0.0371675155318432),
    *(-0.01619773397992426, 0.005031970032548695, -0.0007577737141838885, -1.9925700412184812e-4),
    *(1.5062311785162067e-4, -2.4398117942079984e-5, -1.1225140354449629e-5, 5.707239573693316e-6),
    *(2.9805960553224094e-7, -8.218020654813745e-7, 7.111912428013234e-8, 1.068344292674979e-7),
    *(-1.635738398213717e-8, -1.2544825403877473e-8, 1.5712153638342643e-9, 9.655408225523027e-10),
)
_ERF = tuple(2 / _ROOT_PI * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(13))

# From |z| = 7 the slopes of erfcx(z) and of Faddeeva's w(z) would lose digits to cancellation, and
# these many terms of their asymptotic series reach rounding.
_ASYMPTOTIC = 7.0
_FIRST_SLOPE = tuple(float(math.prod(range(1, 2 * k + 2, 2))) for k in range(24))
_SECOND_SLOPE = tuple(odd * (2 * k + 2) for k, odd in enumerate(_FIRST_SLOPE))


def _weideman(terms: int) -> tuple[float, tuple[float, ...]]:
    """The scale L and the coefficients of Weideman's (1994) series for w(z)."""
    scale = math.sqrt(terms / math.sqrt(2.0))
    t = scale * np.tan(np.pi * np.arange(-2 * terms, 2 * terms) / (4 * terms))
    spectrum = np.fft.fft(np.fft.fftshift(np.exp(-t * t) * (scale**2 + t * t))).real / (4 * terms)
    return scale, tuple(spectrum[1 : terms + 1].tolist())


_SCALE, _FADDEEVA = _weideman(40)


@subroutine(forceinline=True)
def exp(u: Lanes) -> Lanes:
    return elementary.exp(u, splat(-0.0))


@subroutine(forceinline=True)
def log(u: Lanes) -> Lanes:
    return elementary.log(u)[0]


@subroutine()
def _log_times(u: Lanes, unit: tuple[float, float]) -> Lanes:
    head, tail = elementary.log(u)
    head, tail = elementary.times(head, tail, splat(unit[0]), splat(unit[1]))
    return head + tail


@subroutine()
def log2(u: Lanes) -> Lanes:
    return _log_times(u, LOG2_E)


@subroutine()
def log10(u: Lanes) -> Lanes:
    return _log_times(u, LOG10_E)


@subroutine(forceinline=True)
def power(u: Lanes, v: Lanes) -> Lanes:
    """1^∞ is not 1, as in C, but indeterminate, as in (1 + x)^(1/x)."""
    return where((u == 1.0) & (v - v != 0.0), math.nan, elementary.power(u, v, splat(-0.0)))


@subroutine(forceinline=True)
def power_slope(u: Lanes, v: Lanes, f: Lanes) -> Lanes:
    """v·u^(v - 1), from f = u^v."""
    at_zero = where(v == 1.0, 1.0, where((v > 1.0) | (v == 0.0), 0.0, v * math.inf))
    return where(u == 0.0, at_zero, v * (f / u))


@subroutine(forceinline=True)
def root(u: Lanes) -> Lanes:
    return sqrt(u)


@subroutine(forceinline=True)
def sin(u: Lanes) -> Lanes:
    return where(abs(u) > LARGEST_ANGLE, math.nan, elementary.sine(u, 0.0))


@subroutine(forceinline=True)
def cos(u: Lanes) -> Lanes:
    return where(abs(u) > LARGEST_ANGLE, math.nan, elementary.sine(u, 1.0))


@subroutine(forceinline=True)
def tanh(u: Lanes) -> Lanes:
    return elementary.tanh(u, splat(-0.0))


@subroutine(forceinline=True)
def size(u: Lanes) -> Lanes:
    return abs(u)


@subroutine(forceinline=True)
def lesser(u: Lanes, v: Lanes) -> Lanes:
    return where((v != v) | (v < u), v, u)


@subroutine(forceinline=True)
def greater(u: Lanes, v: Lanes) -> Lanes:
    return where((v != v) | (v > u), v, u)


@subroutine(forceinline=True)
def sign(u: Lanes) -> Lanes:
    return where(u > 0.0, 1.0, where(u < 0.0, -1.0, u))


@subroutine(forceinline=True)
def step(u: Lanes, at_zero: Lanes) -> Lanes:
    return where(u > 0.0, 1.0, where(u < 0.0, 0.0, where(u == 0.0, at_zero, u)))


@subroutine(forceinline=True)
def is_zero(u: Lanes) -> Lanes:
    return where(u == 0.0, 1.0, where(u == u, 0.0, u))


@subroutine()
def _erfcx_of_size(u: Lanes) -> Lanes:
    x = abs(u)
    t = where(x == math.inf, 1.0, (x - 4.0) / (x + 4.0))
    return 0.5 * horner(t, _ERFCX) / (0.5 + x)


@subroutine()
def _exp_less_square(u: Lanes, v: Lanes, factor: float) -> Lanes:
    """exp(u - factor·v²), with the roundings of the square and of the difference kept."""
    scaled = -factor * v
    square = scaled * v
    head = u + square
    part = head - u
    tail = (u - (head - part)) + (square - part) + fma(scaled, v, -square)
    return elementary.exp(head, where(abs(tail) < 1e-3, tail, 0.0))


@subroutine()
def erfc(u: Lanes) -> Lanes:
    tail = _exp_less_square(splat(0.0), u, 1.0) * _erfcx_of_size(u)
    return where(u < 0.0, 2.0 - tail, tail)


@subroutine()
def erf(u: Lanes) -> Lanes:
    return where(abs(u) < 0.5, u * horner(u * u, _ERF), sign(u) * (1.0 - erfc(abs(u))))


@subroutine()
def erfcx(u: Lanes) -> Lanes:
    tail = _erfcx_of_size(u)
    return where(u < 0.0, 2.0 * _exp_less_square(splat(0.0), u, -1.0) - tail, tail)


@subroutine()
def erfcx_slope(u: Lanes, f: Lanes) -> Lanes:
    far = horner(-0.5 / (u * u), _FIRST_SLOPE) / (-_ROOT_PI * u * u)
    return where(u > _ASYMPTOTIC, far, 2.0 * (u * f - 1.0 / _ROOT_PI))


@subroutine()
def exp_erfc(u: Lanes, v: Lanes) -> Lanes:
    tail = _exp_less_square(u, v, 1.0) * _erfcx_of_size(v)
    return where(v < 0.0, 2.0 * _exp_less_square(u, splat(0.0), 1.0) - tail, tail)


@subroutine()
def _complex_horner(
    real: Lanes, imaginary: Lanes, coefficients: tuple[float, ...]
) -> tuple[Lanes, Lanes]:
    p = q = splat(0.0)
    for coefficient in coefficients[::-1]:
        p, q = fma(p, real, fma(-q, imaginary, coefficient)), fma(p, imaginary, q * real)
    return p, q


@subroutine()
def _voigt(x: Lanes, sigma: Lanes, gamma: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The profile, and its derivatives by x, σ and γ. The signs of the widths do not matter.

    It is Re F(ζ), where ζ = x + i|γ| and F(ζ) = w(ζ/√2σ)/(√(2π)·σ). F′ = (i/π - ζF)/σ², and the
    derivative by σ is σ·Re F″.
    """
    s, g = abs(sigma), abs(gamma)
    variance, unit = s * s, s * (_SCALE * math.sqrt(2.0))
    modulus = x * x + g * g
    far = modulus > 2.0 * _ASYMPTOTIC**2 * variance
    value = by_x = by_gamma = curvature = splat(0.0)
    if anywhere(modulus <= 2.0 * _ASYMPTOTIC**2 * variance):
        inverse = 1.0 / ((unit + g) * (unit + g) + x * x)
        a, b = unit * (unit + g) * inverse, unit * x * inverse  # L/(L - iz)
        p, q = _complex_horner(2.0 * a - 1.0, 2.0 * b, _FADDEEVA)
        p, q = (2.0 / _SCALE) * (p * a - q * b) + 1.0 / _ROOT_PI, (2.0 / _SCALE) * (p * b + q * a)
        value, imaginary = (p * a - q * b) / (_ROOT_PI * unit), (p * b + q * a) / (_ROOT_PI * unit)
        by_x = (g * imaginary - x * value) / variance
        by_gamma = (x * imaginary + g * value - 1.0 / math.pi) / variance
        curvature = (-value - x * by_x - g * by_gamma) / variance
    if anywhere(far):
        a, b = x / modulus, -g / modulus  # 1/ζ
        c, d = a * a - b * b, 2.0 * a * b
        p, q = _complex_horner(variance * c, variance * d, _FIRST_SLOPE)
        real, imaginary = (p * d + q * c) / math.pi, (q * d - p * c) / math.pi  # F′
        by_x, by_gamma = where(far, real, by_x), where(far, -imaginary, by_gamma)
        value = where(far, -b / math.pi - variance * (real * a - imaginary * b), value)
        p, q = _complex_horner(variance * c, variance * d, _SECOND_SLOPE)
        curvature = where(far, (p * (a * d + b * c) + q * (a * c - b * d)) / -math.pi, curvature)
    undefined = where(modulus + variance > 0.0, 0.0, math.nan)
    return value + undefined, by_x, sigma * curvature, where(gamma < 0.0, -by_gamma, by_gamma)


@subroutine()
def voigt(x: Lanes, sigma: Lanes, gamma: Lanes) -> Lanes:
    """Leaves a nearly Gaussian profile to SciPy, which keeps the digits of its thin tails."""
    return where((gamma >= 0.0) & (gamma < 0.01 * sigma), math.nan, _voigt(x, sigma, gamma)[0])


@subroutine()
def voigt_by_x(x: Lanes, sigma: Lanes, gamma: Lanes) -> Lanes:
    return _voigt(x, sigma, gamma)[1]


@subroutine()
def voigt_by_sigma(x: Lanes, sigma: Lanes, gamma: Lanes) -> Lanes:
    return _voigt(x, sigma, gamma)[2]


@subroutine()
def voigt_by_gamma(x: Lanes, sigma: Lanes, gamma: Lanes) -> Lanes:
    return _voigt(x, sigma, gamma)[3]


@subroutine()
def lambertw(u: float) -> float:
    """The w ≥ -1 with w·exp(w) = u, by Halley's method."""
    if u < -0.25:  # the series about the branch point at -1/e
        p = np.sqrt(2.0 * (math.e * u + 1.0))
        w = -1.0 + p * (1.0 - p * (1.0 / 3.0 - p * 11.0 / 72.0))
    else:
        w = np.log1p(u)
        w -= w * np.log1p(w) / (2.0 + w) if w < math.inf else 0.0
    for _ in range(3 if -1.0 < w < math.inf else 0):
        excess = w - u * np.exp(-w)
        w -= excess / (w + 1.0 - (w + 2.0) * excess / (2.0 * w + 2.0))
    return float(w)
