"""A small call's latency: launched from Python, and replayed in a CUDA graph."""

import functools
from typing import Any

import torch
from torch import Tensor

import nonlin.torch
from nonlin_bench.head.job import Job, Step
from nonlin_bench.head.targets import Row

_ELEMENTS = 4096
_CALLS = 100  # In a step, so that they share the launch of a graph.


def _replayed(step: Step) -> Step:
    step()  # A first call loads its kernel.
    cuda: Any = torch.cuda
    graph = cuda.CUDAGraph()
    with cuda.graph(graph):
        results = step()

    def replay() -> list[Tensor]:
        graph.replay()
        return list(results)

    return replay


def build(row: Row, tiny: bool, device: str) -> Job:
    op, way = row.work.split("-")
    x = torch.randn(_ELEMENTS, dtype=getattr(torch, row.dtype), device=device)
    arguments = (x, -1) if op == "softmax" else (x,)

    def step_of(runner: str) -> Step:
        functional = nonlin.torch.functional if runner == "nonlin" else torch.nn.functional
        call = functools.partial(getattr(functional, op), *arguments)

        def step() -> list[Tensor]:
            for _ in range(_CALLS):
                y = call()
            return [y]

        return _replayed(step) if way == "graph" and x.is_cuda else step

    return Job(str(_ELEMENTS), 0, step_of, repeats=_CALLS)
