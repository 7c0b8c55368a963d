"""Whole steps of the training suite's models, at sizes that fill a GPU."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

import nonlin.torch
from nonlin_bench.head.job import Job, Step
from nonlin_bench.head.targets import Row
from nonlin_bench.training import language, periodic, physics, vision
from nonlin_bench.training.measure import TOLERANCE_IN_16_BITS, sample
from nonlin_bench.training.twin import twin

# A model with a method `loss`, and that method's arguments.
Setup = tuple[nn.Module, list[Tensor]]


def _physics(tiny: bool) -> Setup:
    return physics.PoissonNet(), [torch.rand(64 if tiny else 1 << 18, 2)]


def _cnn(tiny: bool) -> Setup:
    images = torch.randn((4, 3, 8, 8) if tiny else (2048, 3, 32, 32))
    return vision.MishClassifier(), [images, torch.randint(10, (len(images),))]


def _vocoder(tiny: bool) -> Setup:
    model = periodic.AudioDecoder(tiny)
    repeats = (1, 1, 1) if tiny else (8, 1, 4)
    return model, [model.latents.repeat(repeats), model.audio.repeat(repeats)]


def _language(experts: bool, tiny: bool) -> Setup:
    shape = "tiny" if tiny else "cuda"
    model = language.LanguageModel(shape, experts, lora=False, checkpointed=False)
    return model, [model.tokens]


_SETUPS: dict[str, Callable[[bool], Setup]] = {
    "physics": _physics,
    "cnn": _cnn,
    "vocoder": _vocoder,
    "llama": functools.partial(_language, False),
    "experts": functools.partial(_language, True),
}


def _loss(runner: str, stock: nn.Module, tiny: bool) -> Any:
    """Of a twin, since a card cannot hold four large models with their optimizers."""
    model: Any = twin(stock)
    if runner == "nonlin":
        nonlin.torch.patch(model, loss=isinstance(model, language.LanguageModel))
    elif runner == "torch.compile":
        return torch.compile(model.loss, backend="aot_eager" if tiny else "inductor")
    elif runner == "liger":  # Its RoPE would replace that of the other runners too.
        liger = importlib.import_module("liger_kernel.transformers")
        liger._apply_liger_kernel_to_instance(model.model, rope=False)
    return model.loss


def _summary(results: Sequence[Tensor]) -> list[Tensor]:
    loss, *gradients = results
    return [loss, torch.cat(list(map(sample, gradients)))]


def build(row: Row, tiny: bool, device: str) -> Job:
    dtype = getattr(torch, row.dtype)
    with torch.device(device):
        stock, batch = _SETUPS[row.work](tiny)
    if next(stock.parameters()).dtype != dtype:  # A model made in it keeps its float32 buffers.
        stock.to(dtype)
    batch = [each.to(dtype) if each.is_floating_point() else each for each in batch]
    trained = list(stock.parameters())
    # A rate of 0 does all the work of a step, and keeps every step's work the same.
    optimizer = torch.optim.Adam(trained, lr=0, fused=True)

    def step_of(runner: str) -> Step:
        loss_of = _loss(runner, stock, tiny)

        def step() -> list[Tensor]:
            loss = loss_of(*batch)
            loss.backward()
            optimizer.step()
            gradients = [each.grad for each in trained if each.grad is not None]
            optimizer.zero_grad()
            return [loss.detach(), *gradients]

        return step

    size = "×".join(map(str, batch[0].shape))
    return Job(size, 0, step_of, summary=_summary, tolerance=TOLERANCE_IN_16_BITS)
