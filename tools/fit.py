"""Fits the polynomials and rational functions of src/math/fits.h and elementary_fits.h.

    python tools/fit.py [--check]

Each fit is near-minimax: Lawson's iteration on a linearised least-squares problem, in mpmath.
Coefficients are rounded one at a time, and the rest refitted to make up for it.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import mpmath as mp

Real: TypeAlias = Any  # mpmath has no type annotations.
DIRECTORY = Path(__file__).resolve().parents[1] / "src/math"
mp.mp.dps = 100


@dataclass(frozen=True)
class Shape:
    """The interval and the degrees of a fit, at one precision."""

    low: float
    high: float
    numerator: int
    denominator: int = 0
    scale: float = 1  # A power of two that the result is multiplied by.


@dataclass(frozen=True)
class Fit:
    name: str
    doc: str
    target: Callable[[Real, int], Real]  # Of the argument, and the bits of precision.
    # Turns an error of the fit into the relative error of the function built from it.
    weight: Callable[[Real], Real]
    single: Shape
    double: Shape | None = None  # None for a fit that serves only 16-bit results.


def rounded(x: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +x


def mills_remainder(a: Real, bits: int) -> Real:
    """Uses the kernels' rounded sqrt(2 pi), so that the fit makes up for that rounding."""
    return (2 + rounded(mp.sqrt(2 * mp.pi), bits) * a - inverse_mills(a)) / a


def inverse_mills(a: Real) -> Real:
    return 2 * mp.exp(-a * a / 2) / mp.erfc(a / mp.sqrt(2))


def float16_weight(a: Real) -> Real:
    """Float16 needs 8 times bfloat16's accuracy, but only until a Phi(-a) is subnormal in it."""
    return min(1, max(mp.mpf(1) / 8, a * mp.ncdf(-a) * 2**14))


def tanh_cube_ratio(square: Real) -> Real:
    v = mp.sqrt(square)
    return v**3 / (v - mp.tanh(v))


def on_root(function: Callable[[Real], Real]) -> Callable[..., Real]:
    """The same function, of its argument's square."""
    return lambda square, *_: function(mp.sqrt(square))


def erfc_remainder(a: Real, bits: int) -> Real:
    """Uses the kernels' rounded sqrt(pi), so that the fit makes up for that rounding."""
    return (1 + rounded(mp.sqrt(mp.pi), bits) * a - mp.exp(-a * a) / mp.erfc(a)) / a


FITS = [
    Fit(
        "expm1_fit",
        "(exp(x) - 1 - x) / x^2",
        lambda r, _: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(mp.expm1(r)),
        Shape(-0.3467, 0.3467, 4),
        Shape(-0.3467, 0.3467, 9),
    ),
    Fit(
        "gaussian_fit",
        "(exp(-x / 2) - 1 + x / 2) / x^2, times the inverse of the default Scaling",
        lambda x, _: (mp.expm1(-x / 2) + x / 2) / x**2,
        lambda x: x**2 * mp.exp(x / 2),
        Shape(-0.6934, 0.6934, 4, scale=2**-48),
        Shape(-0.6934, 0.6934, 9, scale=2**-84),
    ),
    Fit(
        "mills_fit",
        "(2 + sqrt(2 pi) x - exp(-x^2 / 2) / Phi(-x)) / x",
        mills_remainder,
        lambda a: a / inverse_mills(a) * (1 + 4 * mp.exp(-16 * a * a)),  # G rounds worst near 2.
        Shape(0, 15, 3, 4),
        Shape(0, 39, 9, 10),
    ),
    Fit(
        "fast_tail_fit",
        "Phi(-x) / exp(-x^2 / 2), for 16-bit results",
        lambda a, _: 1 / inverse_mills(a),
        lambda a: inverse_mills(a) * float16_weight(a),
        Shape(0, 15, 3, 4),
    ),
    Fit(
        "log1p_fit",
        "(1 + x / 2 - x / log(1 + x)) / x^2",
        lambda e, _: (1 + e / 2 - e / mp.log1p(e)) / e**2,
        lambda e: e * mp.log1p(e),
        Shape(0, 1, 2, 2),
        Shape(0, 1, 5, 5),
    ),
    Fit(
        "fast_log1p_fit",
        "(log(1 + x) / x - 1) / x, for 16-bit results",
        lambda e, _: (mp.log1p(e) / e - 1) / e,
        lambda e: e * e / mp.log1p(e),
        Shape(0, 1, 7),
    ),
    Fit(
        "tanh_series_fit",
        "(tanh v - v) / v^3, where x = v^2",
        lambda s, _: -1 / tanh_cube_ratio(s),
        lambda s: s,
        Shape(0, 0.0301, 1),
        Shape(0, 0.0301, 5),
    ),
    Fit(
        "tanh_fit",
        "(v^3 / (v - tanh v) - 3) / v^2, where x = v^2",
        lambda s, _: (tanh_cube_ratio(s) - 3) / s,
        lambda s: s / tanh_cube_ratio(s),
        Shape(0, 1, 2),
        Shape(0, 1, 7),
    ),
    Fit(
        "tanhshrink_fit",
        "(v^3 / (v - tanh v) - 3) / v^2 - 1, where x = v^2",
        lambda s, _: (tanh_cube_ratio(s) - 3) / s - 1,
        lambda s: s / tanh_cube_ratio(s),
        Shape(0, 72.25, 3, 3),
        Shape(0, 324, 8, 8),
    ),
    Fit(
        "sinh_fit",
        "(sinh(v)^2 - v^2) / v^4, where x = v^2",
        lambda s, _: (mp.sinh(mp.sqrt(s)) ** 2 - s) / s**2,
        lambda s: (2 * s / mp.sinh(2 * mp.sqrt(s))) ** 2,
        Shape(0, 100, 7),
        Shape(0, 400, 18),
    ),
]

ELEMENTARY_FITS = [
    Fit(
        "log_fit",
        "(2 atanh s - 2 s) / s^3, where x = s^2",
        on_root(lambda s: 2 * (mp.atanh(s) - s) / s**3),
        lambda square: square / 2,
        Shape(0, 0.0295, 2),
        Shape(0, 0.0295, 6),
    ),
    Fit(
        "long_log_fit",
        "(2 atanh(w / 2) - w - w^3 / 12) / w^5, where x = w^2, for pow",
        on_root(lambda w: (2 * mp.atanh(w / 2) - w - w**3 / 12) / w**5),
        lambda square: square**2 * 710,  # pow multiplies it by up to the log of the largest number.
        Shape(0, 0.118, 3),
        Shape(0, 0.118, 7),
    ),
    Fit(
        "sin_fit",
        "(sin r - r) / r^3, where x = r^2",
        on_root(lambda r: (mp.sin(r) - r) / r**3),
        on_root(lambda r: r**3 / mp.sin(r)),
        Shape(0, 0.63, 2),
        Shape(0, 0.617, 5),
    ),
    Fit(
        "cos_fit",
        "(cos r - 1 + r^2 / 2) / r^4, where x = r^2",
        on_root(lambda r: (mp.cos(r) - 1 + r**2 / 2) / r**4),
        on_root(lambda r: r**4 / mp.cos(r)),
        Shape(0, 0.63, 2),
        Shape(0, 0.617, 5),
    ),
    Fit(
        "sin_square_fit",
        "(sin(r)^2 - r^2) / r^4, where x = r^2",
        on_root(lambda r: (mp.sin(r) ** 2 - r**2) / r**4),
        on_root(lambda r: r**4 / mp.sin(r) ** 2),
        Shape(0, 0.63, 3),
        Shape(0, 0.617, 7),
    ),
    Fit(
        "atan_fit",
        "(atan t - t) / t^3, where x = t^2",
        on_root(lambda t: (mp.atan(t) - t) / t**3),
        on_root(lambda t: t**3 / mp.atan(t)),
        Shape(0, 1, 7),
        Shape(0, 1, 18),
    ),
    Fit(
        "erf_fit",
        "erf(a) / a - 1, where x = a^2",
        on_root(lambda a: mp.erf(a) / a - 1),
        on_root(lambda a: a / mp.erf(a)),
        Shape(0, 1, 6),
        Shape(0, 1, 11),
    ),
    Fit(
        "log_erfc_fit",
        "log(erfc(1 + x)), for erf",
        lambda u, _: mp.log(mp.erfc(1 + u)),
        lambda u: mp.erfc(1 + u) / mp.erf(1 + u),
        Shape(0, 3, 6),
        Shape(0, 5, 17),
    ),
    Fit(
        "erfc_fit",
        "(1 + sqrt(pi) x - exp(-x^2) / erfc(x)) / x",
        erfc_remainder,
        lambda a: a * mp.erfc(a) * mp.exp(a * a),
        Shape(0, 10.25, 3, 4),
        Shape(0, 27.5, 9, 10),
    ),
]

HEADERS = {DIRECTORY / "fits.h": FITS, DIRECTORY / "elementary_fits.h": ELEMENTARY_FITS}


def nodes(shape: Shape) -> list[Real]:
    """Chebyshev nodes; on a long interval, those of log(1 + x)."""
    count = 8 * (shape.numerator + shape.denominator + 2)
    unit = [(1 - mp.cospi(mp.mpf(2 * i + 1) / (2 * count))) / 2 for i in range(count)]
    width = mp.mpf(shape.high) - shape.low
    if width > 4:
        return [shape.low + mp.expm1(u * mp.log1p(width)) for u in unit]
    return [shape.low + u * width for u in unit]


def solve(fit: Fit, shape: Shape, bits: int) -> tuple[list[Real], list[Real], Real]:
    """The numerator and the monic denominator, lowest power first, and the error in ULP."""
    xs = nodes(shape)
    ys = [fit.target(x, bits) for x in xs]
    weights = [fit.weight(x) for x in xs]
    split = shape.numerator + 1
    # Unknowns c solve columns . c = goal, where the denominator's leading term is the goal.
    columns = [[x**k for x in xs] for k in range(split)]
    columns += [[-y * x**k for x, y in zip(xs, ys, strict=True)] for k in range(shape.denominator)]
    goal = [y * x**shape.denominator for x, y in zip(xs, ys, strict=True)]
    c = [mp.mpf(0)] * len(columns)
    free = sorted(range(len(c)), key=lambda k: k if k < split else k - split)
    emphasis = [mp.mpf(1)] * len(xs)
    denominators = [(1 + abs(x)) ** shape.denominator for x in xs]

    def measure() -> list[Real]:
        denominators[:] = [mp.polyval([1, *c[: split - 1 : -1]], x) for x in xs]
        return [
            abs(w * (mp.polyval(c[split - 1 :: -1], x) / d - y))
            for x, y, w, d in zip(xs, ys, weights, denominators, strict=True)
        ]

    def improve() -> None:
        scale = [e * (w / d) ** 2 for e, w, d in zip(emphasis, weights, denominators, strict=True)]
        rest = [
            g - mp.fdot(c, row) for g, row in zip(goal, zip(*columns, strict=True), strict=True)
        ]
        scaled = [[s * v for s, v in zip(scale, columns[k], strict=True)] for k in free]
        normal = mp.matrix([[mp.fdot(row, columns[k]) for k in free] for row in scaled])
        for k, step in zip(
            free, mp.lu_solve(normal, [mp.fdot(r, rest) for r in scaled]), strict=True
        ):
            c[k] += step

    for iteration in range(30):
        improve()
        errors = measure()
        if iteration >= 4:
            total = mp.fdot(emphasis, errors)
            emphasis = [e * error / total for e, error in zip(emphasis, errors, strict=True)]
    while free:
        k = free.pop(0)
        c[k] = rounded(c[k], bits)
        if free:
            improve()
    return c[:split], c[split:], max(measure()) * 2**bits


def expression(fit: Fit, shape: Shape, bits: int) -> str:
    numerator, denominator, error = solve(fit, shape, bits)

    def literals(values: list[Real]) -> str:
        digits = 9 if bits == 24 else 17
        return ", ".join(f"{float(v):.{digits}g}" for v in values)

    text = f"polynomial(x, {literals([shape.scale * each for each in numerator])})"
    if denominator:
        text = f"ordinary_quotient({text}, monic_polynomial(x, {literals(denominator)}))"
    return f"// On [{shape.low}, {shape.high}]; adds {float(error):.2f} ULP.\nreturn {text};"


def function(fit: Fit) -> str:
    body = expression(fit, fit.single, 24)
    if fit.double:
        double = expression(fit, fit.double, 53)
        body = f"if constexpr (kIsSingle<V>) {{\n{body}\n}} else {{\n{double}\n}}"
    return f"// {fit.doc}\ntemplate <class V>\nNL_FN V {fit.name}(V x) {{\n{body}\n}}\n"


def header(path: Path) -> str:
    text = (
        "// Generated by `python tools/fit.py`. Do not edit.\n//\n"
        "// Near-minimax fits. Each gives its interval, and the error that it adds to the\n"
        "// function built from it, not counting the roundings of its evaluation.\n"
        '#pragma once\n\n#include "math/polynomial.h"\n\nnamespace nonlin {\n\n'
        + "\n".join(map(function, HEADERS[path]))
        + "\n}  // namespace nonlin\n"
    )
    command = ["clang-format-14", f"--assume-filename={path}"]
    return subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit the coefficients of src/math.")
    parser.add_argument("--check", action="store_true", help="fail if a header is stale")
    check = parser.parse_args().check
    for path in HEADERS:
        if not check:
            path.write_text(header(path))
        elif path.read_text() != header(path):
            sys.exit(f"{path} is stale: run `python tools/fit.py`")


if __name__ == "__main__":
    main()
