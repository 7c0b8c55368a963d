"""The rows of the training suite, and their targets. It imports no PyTorch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """The least speed, as a multiple of stock PyTorch's, and the least share of bytes to drop."""

    speed: float
    fewer_bytes: float | None = None


_COMPILED = Target(0.97, 0)

TARGETS = {
    "physics-silu": Target(1.6, 0.5),
    "physics-gelu": Target(1.6, 0.5),
    "physics-gelu-save-memory": Target(1.6, 0.5),
    "physics-silu-256": Target(1),
    "physics-gelu-256": Target(1),
    "mish-cnn": Target(1.5),
    "mish-cnn-compiled": _COMPILED,
    "silu-cnn-compiled": _COMPILED,
    "mish-depthwise-compiled": _COMPILED,
    "silu-depthwise-compiled": _COMPILED,
    "super-resolution": Target(1.12),
    "lista": Target(1.2),
    "autoencoder": Target(1.2),
    "dac": Target(1),
    "siren": Target(1),
    "gpt2": Target(1, 0.35),
    "gpt2-built-in-gelu": Target(1),
    "llama": Target(1, 0.15),
    "lm": Target(1),
    "lm-save-memory": Target(0.98),
    "lm-lora": Target(1),
    "lm-lora-checkpoint": Target(1),
    "lm-experts": Target(1),
    "lm-compiled-save-memory": _COMPILED,
    "lm-decoding": Target(0.99),
    "policy-tanh": Target(0.9),
    "policy-silu": Target(0.9),
    **{
        f"{way}-{op}{grad}": Target(0.85 if grad else 0.9)
        for way in ("functional", "enable")
        for op in ("gelu", "silu", "elu")
        for grad in ("", "-autograd")
    },
}
