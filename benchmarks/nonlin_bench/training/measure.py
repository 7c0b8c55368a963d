"""Measures a job, in a worker process."""

from collections.abc import Callable
from typing import Any

import torch

import nonlin.torch
from nonlin_bench.timing import Runner, interleave, wall_clock
from nonlin_bench.training import jobs

# Of the length of the whole gradient. Stock bfloat16 rounds twice where nonlin rounds once.
_TOLERANCE, TOLERANCE_IN_16_BITS = 1e-3, 0.1
_SAMPLE = 10_007  # Elements of each gradient that are compared, at least.


def sample(x: torch.Tensor) -> torch.Tensor:
    return x.detach().flatten()[:: x.numel() // _SAMPLE | 1].clone()


def _results(runner: Runner) -> list[Any]:
    with runner.setting():
        return list(runner.results())


def check_agreement(ours: Runner, stock: Runner) -> None:
    """A faster step counts only if it gives the same loss and gradients."""
    for mine, theirs in zip(_results(ours), _results(stock), strict=True):
        error = ((mine - theirs).norm() / theirs.norm()).item()
        if not error <= (TOLERANCE_IN_16_BITS if mine.element_size() == 2 else _TOLERANCE):
            raise RuntimeError(f"nonlin's results differ from PyTorch's by {error:.2g}")


def until_the_gpu_is_done(call: Callable[[], Any], calls: int) -> float:
    torch.cuda.synchronize()
    return wall_clock(call, calls) + wall_clock(torch.cuda.synchronize, 1)


def measure(name: str, rounds: int, tiny: bool, device: str = "cpu") -> dict[str, Any]:
    """Times and weighs nonlin's version, and the fastest of the stock ones."""
    job = jobs.build(name, tiny, device)
    stopwatch = wall_clock if device == "cpu" else until_the_gpu_is_done
    uses_onednn = torch.backends.mkldnn.enabled
    try:
        for version in job.stock.values():
            check_agreement(job.ours.runner, version.runner)
        runners = [version.runner for version in (job.ours, *job.stock.values())]
        ours, *others = interleave(runners, rounds, torch.get_num_threads() > 1, stopwatch)
    finally:
        nonlin.torch.disable()
        torch.backends.mkldnn.enabled = uses_onednn
    timings = dict(zip(job.stock, others, strict=True))
    best = min(timings, key=lambda label: timings[label].best)
    sides = {"nonlin": job.ours, "torch": job.stock[best]}
    return {
        "size": job.size,
        "adopted_by": job.adopted_by,
        "seconds": {"nonlin": ours.best, "torch": timings[best].best},
        "median_seconds": {"nonlin": ours.median, "torch": timings[best].median},
        "saved_bytes": {side: v.saved_bytes() for side, v in sides.items() if v.saved_bytes},
        "stock_versions": {label: timing.best for label, timing in timings.items() if label},
    }
