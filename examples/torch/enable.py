"""Speeds up code that calls PyTorch's own functions, with no change to it."""

import timeit

import torch
from torch.nn import functional as F

import nonlin.torch


def main() -> None:
    torch.manual_seed(0)
    x = torch.randn(1 << 17)

    def work() -> torch.Tensor:
        return F.mish(F.gelu(x, approximate="tanh"))

    def microseconds() -> float:
        return 1e6 * min(timeit.repeat(work, number=1, repeat=30))

    expected, before = work(), microseconds()
    with nonlin.torch.enable():
        result, after = work(), microseconds()
    print(f"PyTorch's kernels take {before:.0f} µs, and nonlin's {after:.0f} µs")
    print(f"Largest difference: {(result - expected).abs().max().item():.1e}")


if __name__ == "__main__":
    main()
