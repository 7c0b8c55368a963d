"""The rows of the end-to-end suite, and their targets. It imports no PyTorch."""

from nonlin_bench.head.targets import Row


def _row(builder: str, work: str, speed: float, *compared: str) -> Row:
    return Row(
        work,
        dtype="bfloat16",
        speeds={"torch": speed},
        compared=compared,
        builder=f"end_to_end.{builder}",
        bounds_peak=False,
    )


_CALLS = [f"{op}-{way}" for way in ("eager", "graph") for op in ("gelu", "silu", "softmax")]
# With the peers that apply. torch.compile cannot differentiate twice.
_STEPS = {
    "physics": (),
    "cnn": ("torch.compile",),
    "vocoder": ("torch.compile",),
    "llama": ("torch.compile", "liger"),
    "experts": ("torch.compile", "liger"),
}

# The quickest come first, as a run may be cut short.
ROWS = {
    **{f"call-{work}": _row("calls", work, 1 / 1.2) for work in _CALLS},
    **{f"step-{work}": _row("steps", work, 1, *peers) for work, peers in _STEPS.items()},
}
