"""Measures a row, in a worker process."""

import functools
import importlib
from collections.abc import Sequence

import torch
from torch import Tensor

from nonlin_bench.head.job import Job
from nonlin_bench.head.memory import Weighed, weigh
from nonlin_bench.head.targets import Row
from nonlin_bench.kernels.memory import cuda_events
from nonlin_bench.report import Record
from nonlin_bench.timing import Runner, interleave, wall_clock

# Of the length of a result or a gradient.
_TOLERANCE = {"float32": 1e-3, "bfloat16": 1e-2}


def _check(ours: Sequence[Tensor], theirs: Sequence[Tensor], runner: str, tolerance: float) -> None:
    for mine, other in zip(ours, theirs, strict=True):
        error = ((mine.float() - other.float()).norm() / other.float().norm()).item()
        if not error <= tolerance:
            raise RuntimeError(f"nonlin's results differ from {runner}'s by {error:.2g}")


def _enter(
    row: Row, job: Job, peers: Sequence[str], device: str
) -> tuple[dict[str, Runner], dict[str, Weighed[None]], dict[str, str]]:
    """The runners, each checked and weighed, and a note on any that was left out."""
    runners, weights, notes = {}, {}, {}
    expected: Sequence[Tensor] = ()
    for name in ["nonlin", *peers]:
        try:
            step = job.step_of(name)
            # A first call may compile, so the second is weighed. A model's is too long to repeat.
            first = job.summary(step()) if row.work != "model" else ()
            weighed = weigh(step, device)
            results = first or job.summary(weighed.result)
            expected = expected or results
            _check(expected, results, name, job.tolerance or _TOLERANCE[row.dtype])
        except Exception as error:
            if name not in row.compared:  # No target needs those, so their failure costs no row.
                raise
            notes[name] = f"failed: {type(error).__name__}: {error}".splitlines()[0]
            continue
        runners[name], weights[name] = (
            Runner(step, repeats=job.repeats),
            Weighed(None, *weighed[1:]),
        )
    return runners, weights, notes


def _copy(traffic: int, device: str) -> Runner:
    source = torch.ones(traffic // 8, device=device)
    return Runner(functools.partial(torch.zeros_like(source).copy_, source))


def measure(row: Row, peers: Sequence[str], rounds: int, tiny: bool, device: str = "cpu") -> Record:
    torch.manual_seed(0)
    module = importlib.import_module(f"nonlin_bench.{row.builder}")  # Some need `transformers`.
    job: Job = module.build(row, tiny, device)
    runners, weights, notes = _enter(row, job, [name for name in peers if name != "copy"], device)
    if "copy" in peers:
        runners["copy"] = _copy(job.traffic, device)
    timings = interleave(
        [*runners.values()],
        min(rounds, row.most_rounds or rounds),
        torch.get_num_threads() > 1,
        wall_clock if device == "cpu" else cuda_events,
        long_calls=device == "cpu",
    )
    named = dict(zip(runners, timings, strict=True))
    return {
        "size": job.size,
        "tokens": job.tokens,
        "seconds": {name: timing.best for name, timing in named.items()},
        "median_seconds": {name: timing.median for name, timing in named.items()},
        "peak_bytes": {name: each.peak for name, each in weights.items()},
        "resident_bytes": {name: each.resident for name, each in weights.items()},
        "gradient_bytes": job.gradient_bytes,
        "traffic_bytes": job.traffic,
        "notes": notes,
    }
