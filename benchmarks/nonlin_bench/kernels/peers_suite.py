"""The suite that sets nonlin against the fastest peer on each row."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any

import nonlin
from nonlin_bench.kernels.case import ALLOCATING, FROM_C, KI, MI, Case
from nonlin_bench.kernels.rows import BEST_PEER, PLAIN_COPY, SMOOTH, Mean, Row, both_passes

PARTS = ("ops", "matrix", "large")

_REPRESENTATIVES = ("softshrink", "prelu", "gelu", "silu", "swiglu", "softmax")
_IN_CACHE, _SMALL, _LARGE, _HUGE = 128 * KI, 64, 32 * MI, 320 * MI
_HARD_SIGMAS = (1e-40, 100.0, 1e30, math.nan)  # Subnormal, large and NaN inputs.
_AT_THE_LIMIT = 0.9
_LARGE_ROUNDS = 4  # A turn is a whole call of tens of ms, and varies little.
_MEANS = {
    "float32": (BEST_PEER, 1.7),
    "bfloat16": (BEST_PEER, 5),
    "float16": (BEST_PEER, 3),
    "float64": ("torch", 2),
}


def _is_smooth(case: Case) -> bool:
    return case.variant in SMOOTH or case.op.family == "gated"


def _large_target(case: Case) -> tuple[str, dict[str, float]]:
    if case.layout in ALLOCATING:
        return "an allocating call with a 128 MiB result", {"torch": 3}
    if case.size == _HUGE:
        return "", {}
    if case.op.family == "row":
        return _dense_target(case)
    if not _is_smooth(case):
        return "piecewise ops, 32 Mi", {"copy": 0.9}
    if case.threads == nonlin.info()["threads"]:
        return "smooth and gated ops, 32 Mi, all threads", {PLAIN_COPY: 1 / 1.6}
    return "", {}


def _dense_target(case: Case) -> tuple[str, dict[str, float]]:
    if case.op.family == "row":
        if case.pass_name == "forward" and case.op.name in ("softmax", "log_softmax"):
            return "softmax and log_softmax, forward", {BEST_PEER: 0.85, "torch": 1.5}
        return "row ops, the other rows", {BEST_PEER: 0.85}
    if case.op.name == "prelu":
        return "piecewise ops, prelu", {BEST_PEER: 1}
    if not _is_smooth(case):
        return "piecewise ops, in cache", {BEST_PEER: 0.95}
    if case.dtype == "float64":
        return "", {}
    if case.dtype == "float32":
        return "smooth and gated ops, float32, in cache", {BEST_PEER: 1.2}
    return "smooth and gated ops, 16-bit, in cache", {BEST_PEER: 2.5}


def _target(case: Case) -> tuple[str, dict[str, float]]:
    """The name of the case's group of rows, and their targets."""
    if case.size >= _LARGE:
        return _large_target(case)
    if case.layout == FROM_C:
        return "a 64-element call from C", {"torch": 5}
    if case.size == _SMALL:
        return "a 64-element call from Python", {"torch": 1}
    if case.sigma in _HARD_SIGMAS:
        return "subnormal, large or NaN inputs", {"torch": 1}
    if case.layout != "contiguous":
        group = "awkward layouts"
    elif case.pass_name.startswith("double"):
        group = "double backward"
    else:
        return _dense_target(case)
    if case.variant in SMOOTH:
        return f"{group}, smooth ops", {BEST_PEER: 1, "torch": 4}
    return f"{group}, other ops", {BEST_PEER: 1}


def _varied(**changes: Any) -> Iterator[Case]:
    """The representatives' two passes in float32, in cache, on one thread, but for the changes."""
    for op, name in itertools.product(_REPRESENTATIVES, ("forward", "backward")):
        usual = Case(op, name, "float32", _IN_CACHE, 1)
        if case := dataclasses.replace(usual, **changes).resolved():
            yield case


def _cases(part: str) -> Iterator[Case]:
    every = nonlin.info()["threads"]
    if part == "ops":
        for dtype in ("float32", "bfloat16"):
            yield from both_passes(dtype, _IN_CACHE, 1)
    elif part == "matrix":
        for dtype in ("float16", "float64"):
            yield from _varied(dtype=dtype)
        for dtype in ("float32", "bfloat16"):
            yield from _varied(dtype=dtype, sigma=3.0)
            yield from _varied(dtype=dtype, pass_name="double_backward")
        for layout in ("stride2", "transposed", "broadcast"):
            yield from _varied(layout=layout)
        for sigma in _HARD_SIGMAS:
            yield from _varied(sigma=sigma)
        yield from _varied(size=_SMALL)
        yield from _varied(size=_SMALL, layout=FROM_C)
        yield from _varied(threads=every)
    else:
        for threads in (1, every):
            yield from _varied(size=_LARGE, threads=threads)
        for op in ("softshrink", "gelu"):
            yield Case(op, "forward", "float32", _HUGE, every)
        for op, layout in itertools.product(("softshrink", "gelu", "silu"), ALLOCATING):
            yield Case(op, "forward", "float32", _LARGE, 1, layout)


def _compared(case: Case, part: str) -> tuple[str, ...]:
    if case.sigma in _HARD_SIGMAS or case.layout in (*ALLOCATING, FROM_C) or case.size == _HUGE:
        return ()
    # A graph takes seconds to compile, so rows that only vary another's size or inputs go without.
    compiled = part == "ops" or case.pass_name.startswith("double")
    return (BEST_PEER, "torch.compile") if compiled else (BEST_PEER,)


def _row(case: Case, part: str) -> Row:
    group, targets = _target(case)
    # On a small call the copy is no limit: its time is NumPy's overhead.
    limited = case.size != _SMALL and case.layout not in ALLOCATING
    return Row(
        case,
        targets,
        compared=_compared(case, part),
        enough_of_copy=_AT_THE_LIMIT if limited else None,
        group=group,
        part=part,
        most_rounds=_LARGE_ROUNDS if part == "large" else None,
    )


def _counts_in_a_mean(case: Case) -> bool:
    usual = (case.size, case.threads, case.layout, case.sigma) == (_IN_CACHE, 1, "contiguous", 1)
    return usual and _is_smooth(case) and not case.pass_name.startswith("double")


def rows(_threads: int) -> Iterator[Row]:
    """Its rows have their own thread counts: one, and all."""
    parts: dict[Case, str] = {}
    for part in PARTS:
        for case in _cases(part):
            parts.setdefault(case, part)
    counts = collections.Counter(case.dtype for case in parts if _counts_in_a_mean(case))
    for case, part in parts.items():
        row = _row(case, part)
        if _counts_in_a_mean(case):
            name = f"smooth and gated ops, {case.dtype}, in cache"
            row = dataclasses.replace(row, mean=Mean(name, *_MEANS[case.dtype], counts[case.dtype]))
        yield row
