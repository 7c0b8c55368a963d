"""The rows of the head suite, and their targets. It imports no PyTorch."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field

CLASSES = 49_152


@dataclass(frozen=True)
class Row:
    work: str  # The builder's name for it.
    tokens: int = 0
    dtype: str = "float32"
    width: int = 0
    # The least speed, as a multiple of the named runner's.
    speeds: Mapping[str, float] = field(default_factory=dict)
    # Runners that are timed too, beside `torch` and those of the targets.
    compared: tuple[str, ...] = ()
    # Beside the gradient of the logits or of the weight, the peak may be PyTorch's divided by this.
    # With none, it may be a few numbers a token.
    peak_divisor: int | None = None
    most_rounds: int | None = None
    builder: str = "head.losses"  # The module that makes its Job.
    bounds_peak: bool = True

    @property
    def peers(self) -> list[str]:
        return list(dict.fromkeys(["torch", *self.speeds, *self.compared]))


def _linear(width: int, speed: float) -> Row:
    row = Row("linear_cross_entropy", 2048, width=width, speeds={"torch": speed})
    return dataclasses.replace(row, peak_divisor=8, most_rounds=5)


_ON_THE_CPU = {
    "cross-entropy": Row("cross_entropy", 512, speeds={"torch": 2, "torch.compile": 1}),
    "cross-entropy-bfloat16": Row(
        "cross_entropy", 512, "bfloat16", speeds={"torch": 4, "torch.compile": 1}
    ),
    "log-prob": Row("log_prob", 512, speeds={"torch": 10}, compared=("torch.compile",)),
    "linear-128": _linear(128, 1.2),
    "linear-576": _linear(576, 1),
    "smollm2": Row(
        "model", 2048, speeds={"torch": 1}, peak_divisor=3, most_rounds=2, builder="head.model"
    ),
}
_GPU_PEERS = {
    "cross_entropy": ("torch.compile", "liger"),
    "log_prob": ("torch.compile",),
    "linear_cross_entropy": ("torch.compile", "liger"),
    "model": (),
}


def _on_a_gpu(row: Row) -> Row:
    """With enough tokens to outlast a launch. Memory's speed does not bound a matrix product."""
    speeds = {"copy": 0.9} if row.work in ("cross_entropy", "log_prob") else {}
    compared = _GPU_PEERS[row.work]
    return dataclasses.replace(row, tokens=8192, speeds=speeds, compared=compared, most_rounds=None)


# By device.
ROWS = {"cpu": _ON_THE_CPU, "cuda": {name: _on_a_gpu(row) for name, row in _ON_THE_CPU.items()}}
