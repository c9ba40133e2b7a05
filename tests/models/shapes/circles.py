"""Points on arcs, short ways to fit them, and independent answers."""

import mpmath
import numpy as np
from scipy.optimize import least_squares

import fitwell

CIRCLE = np.array([3.0, -2.0, 5.0])


def fit(points, **options):
    return fitwell.fit("circle", points=points, **options).response


def circle_of(result):
    return np.array([*result["center"], result["radius"]])


def arc(n=40, degrees=200, noise=0.02, circle=CIRCLE, seed=0):
    random = np.random.default_rng(seed)
    angles = random.uniform(0, 7) + np.radians(degrees) * random.random(n)
    on_it = circle[:2] + circle[2] * np.column_stack((np.cos(angles), np.sin(angles)))
    return on_it + random.normal(0, noise, (n, 2))


def distances(points, circle):
    return np.sqrt(np.sum((points - circle[:2]) ** 2, axis=1)) - circle[2]


def optimum(points, start=CIRCLE, roots=1.0, radius=(), **options):
    def residuals(values):
        return roots * distances(points, np.append(values, radius))

    return least_squares(residuals, start, "cs", xtol=1e-15, ftol=1e-15, gtol=1e-15, **options)


def best_on_a_grid(points, radius=None):
    """The least MSE among 30,000 centres, from within the points to far outside them."""
    plane = points @ [1, 1j]
    centres = np.outer(np.geomspace(0.01, 1000, 150), np.exp(1j * np.linspace(0, 2 * np.pi, 200)))
    lengths = np.abs(plane - (plane.mean() + centres.reshape(-1, 1)))
    return np.mean((lengths - (radius or lengths.mean(axis=1, keepdims=True))) ** 2, axis=1).min()


def exact_optimum(points, start):
    """Gauss-Newton in 60 digits."""
    with mpmath.workdps(60):
        circle = mpmath.matrix(start.tolist())
        for _ in range(15):
            ways = [(x - circle[0], y - circle[1]) for x, y in points.tolist()]
            lengths = [mpmath.hypot(*way) for way in ways]
            slopes = [[u / d, v / d, 1] for (u, v), d in zip(ways, lengths, strict=True)]
            circle += mpmath.lu_solve(mpmath.matrix(slopes), [d - circle[2] for d in lengths])
        return np.array(circle.tolist(), float).ravel()
