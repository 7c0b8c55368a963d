"""Measures a row, in a worker process."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

import torch
import transformers
from torch import Tensor

import nonlin.torch
from nonlin_bench.architectures.catalogue import Architecture
from nonlin_bench.architectures.models import Model
from nonlin_bench.architectures.products import batched_products_in_float32, hollow_products
from nonlin_bench.head.memory import weigh
from nonlin_bench.report import Record
from nonlin_bench.timing import Runner, interleave, wall_clock
from nonlin_bench.training.measure import check_agreement, sample, until_the_gpu_is_done
from nonlin_bench.training.memory import saved_bytes
from nonlin_bench.training.twin import twin

_GPU_BATCH = 4  # Times the size that a CPU weighs.
_TINY = {"tokens": 16, "frames": 2, "images": 2}
# A step that takes longer gets fewer rounds.
_SECONDS_A_ROUND, _FEWEST_ROUNDS = 0.2, 3


def _lacks_hardware(dtype: str, device: str) -> bool:
    if (dtype, device) != ("bfloat16", "cpu"):
        return False
    onednn: Any = torch.backends.mkldnn
    return not (onednn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _counts(
    architecture: Architecture, is_slow: bool, tiny: bool, device: str
) -> tuple[float, float]:
    """The sizes of the timed step, and of the weighed one."""
    if tiny or device == "cuda":
        count = _TINY[architecture.unit] if tiny else _GPU_BATCH * architecture.weighed
        return count, count
    return architecture.timed[is_slow], architecture.weighed


def _runners(models: Mapping[str, Model], x: Tensor) -> dict[str, Runner]:
    """Forward and backward from a given gradient, which add to gradients that exist already."""
    leaves = [each for each in (x, *models["torch"].parameters()) if each.requires_grad]
    for leaf in leaves:
        if leaf.grad is None:
            leaf.grad = torch.zeros_like(leaf)
    gradients = [leaf.grad for leaf in leaves if leaf.grad is not None]
    with torch.no_grad():
        incoming = torch.randn_like(models["torch"](x))

    def step(model: Model) -> Tensor:
        y: Tensor = model(x)
        torch.autograd.backward(y, incoming)
        return y

    def results(model: Model) -> list[Tensor]:
        for gradient in gradients:
            gradient.zero_()
        torch.manual_seed(1)  # Dropout draws alike on both sides.
        y = sample(step(model))
        # The check takes its tolerance from the dtype, and LoRA's gradients are always float32.
        return [y, torch.cat([sample(each).to(x.dtype) for each in gradients])]

    return {
        side: Runner(functools.partial(step, model), functools.partial(results, model))
        for side, model in models.items()
    }


def _times(models: Mapping[str, Model], x: Tensor, rounds: int) -> Record:
    runners = _runners(models, x)
    stopwatch = until_the_gpu_is_done if x.is_cuda else wall_clock
    seconds = stopwatch(lambda: check_agreement(runners["nonlin"], runners["torch"]), 1) / 2
    if not x.is_cuda:
        rounds = min(rounds, max(_FEWEST_ROUNDS, round(rounds * _SECONDS_A_ROUND / seconds)))
    threaded = torch.get_num_threads() > 1
    timings = interleave([*runners.values()], rounds, threaded, stopwatch, long_calls=not x.is_cuda)
    named = dict(zip(runners, timings, strict=True))
    return {
        "rounds": rounds,
        "seconds": {side: timing.best for side, timing in named.items()},
        "median_seconds": {side: timing.median for side, timing in named.items()},
    }


def memory(models: Mapping[str, Model], x: Tensor) -> Record:
    runners = _runners(models, x)
    return {
        "peak_bytes": {
            side: weigh(each.call, x.device.type).peak for side, each in runners.items()
        },
        "saved_bytes": {
            side: saved_bytes(functools.partial(model, x)) for side, model in models.items()
        },
    }


def sides(stock: Model) -> dict[str, Model]:
    patched = twin(stock)
    nonlin.torch.patch(patched, save_memory=True)
    return {"torch": stock, "nonlin": patched}


def measure(
    name: str, dtype: str, lora: bool, rounds: int, tiny: bool, device: str = "cpu"
) -> Record:
    library: Any = transformers
    library.logging.set_verbosity_error()  # It warns of the vocabulary and of absent kernels.
    torch.manual_seed(0)
    is_slow = _lacks_hardware(dtype, device)
    with torch.device(device):
        stock = Model(name, getattr(torch, dtype), lora, tiny)
        architecture = stock.architecture
        counts = _counts(architecture, is_slow, tiny, device)
        timed, weighed = map(stock.batch, counts)
    models = sides(stock)
    record: Record = {"title": architecture.title, "note": architecture.note}
    record |= {"unit": architecture.unit, "timed": counts[0], "weighed": counts[1]}
    record["widened"] = is_slow and lora and architecture.adapts_experts
    with batched_products_in_float32() if record["widened"] else contextlib.nullcontext():
        record |= _times(models, timed, rounds)
    with hollow_products() if device == "cpu" else contextlib.nullcontext():
        return record | memory(models, weighed)
