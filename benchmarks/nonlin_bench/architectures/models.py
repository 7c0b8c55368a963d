"""Builds an architecture with random weights, and its inputs."""

import math
import warnings
from typing import Any

import peft
import torch
import transformers
from torch import Tensor, nn

from nonlin_bench.architectures.catalogue import ARCHITECTURES, Architecture

_VOCABULARY = {"vocab_size": 8, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_RANK, _DROPOUT = 16, 0.05


def _from_config(architecture: Architecture, dtype: torch.dtype, tiny: bool) -> Any:
    library: Any = transformers
    settings = {**architecture.settings, **(architecture.tiny if tiny else {})}
    if architecture.unit == "tokens":
        settings |= _VOCABULARY | {"use_cache": False}
    config = library.AutoConfig.for_model(architecture.model_type, **settings)
    if architecture.model_type == "speecht5_hifigan":  # `AutoModel` does not know it.
        return library.SpeechT5HifiGan(config).to(dtype)
    model = library.AutoModel.from_config(config, dtype=dtype, **architecture.options)
    for each in model.modules():
        if isinstance(each, nn.BatchNorm2d):  # With `transformers`' scales, the signal dies out.
            each.reset_parameters()
    return model


def _targets(architecture: Architecture, model: nn.Module) -> str | list[str]:
    if architecture.unit == "tokens":
        return list(architecture.adapted) or "all-linear"
    # peft has no adapter for a transposed convolution, nor one of this rank for a depthwise one.
    return [
        name
        for name, each in model.named_modules()
        if isinstance(each, nn.Linear | nn.Conv1d | nn.Conv2d) and getattr(each, "groups", 1) == 1
    ]


def _add_adapters(architecture: Architecture, model: Any) -> None:
    targets = _targets(architecture, model)
    dropout = 0 if architecture.adapts_experts else _DROPOUT  # peft refuses any other.
    config = peft.LoraConfig(r=_RANK, lora_dropout=dropout, target_modules=targets)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft sets it right for GPT-2.
        peft.get_peft_model(model, config)
    for name, weight in model.named_parameters():
        if "lora_B" in name:  # At zero, the other factor would have no gradient to check.
            nn.init.normal_(weight, std=0.002)


class Model(nn.Module):
    """A tensor to a tensor, in training mode. It has no embeddings, final norm or head."""

    def __init__(
        self, name: str, dtype: torch.dtype = torch.float32, lora: bool = False, tiny: bool = False
    ) -> None:
        super().__init__()
        self.architecture, self.dtype = ARCHITECTURES[name], dtype
        whole = _from_config(self.architecture, dtype, tiny)
        for each in self.architecture.left_out:
            whole.set_submodule(each, nn.Identity(), strict=True)
        if lora:
            _add_adapters(self.architecture, whole)
        self.config = whole.config
        self.body = whole.get_submodule(self.architecture.part)
        self.train()

    def forward(self, x: Tensor) -> Tensor:
        if self.architecture.arguments:
            y = self.body(**dict.fromkeys(self.architecture.arguments, x))
        elif self.architecture.model_type == "whisper":
            y = self.body(x, attention_mask=None)
        else:
            y = self.body(x)
        result: Tensor = y if isinstance(y, Tensor) else y[0]
        return result

    def batch(self, count: float) -> Tensor:
        """So many tokens, frames or images. Tokens get a gradient, as inside a deep model."""
        unit, whole = self.architecture.unit, math.ceil(count)
        if unit == "images":
            side = round(self.config.image_size * math.sqrt(count / whole))
            return torch.randn(whole, 3, side, side, dtype=self.dtype)
        length = min(whole, self.architecture.sequence)
        width = getattr(self.config, self.architecture.width)
        x = torch.randn(whole // length, length, width, dtype=self.dtype)
        if self.architecture.model_type == "dac":
            return x.mT.contiguous()
        return x.requires_grad_(unit == "tokens")
