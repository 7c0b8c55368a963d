"""The numerical check: values and gradients in float64, on the CPU, with no weights involved."""

import contextlib
import itertools
import math
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

import nonlin

# (relative, absolute). The first admits a constant written to eight digits, but no epsilon guard.
_VALUE_TOLERANCE = (5e-8, 1e-14)
_GRADIENT_TOLERANCE = (1e-6, 1e-7)
_MOST_CONSTANTS = 8


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Keeps the caller's modes out of the checks, and the checks out of the caller's generators."""
    with (
        contextlib.ExitStack() as stack,
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.device("cpu"),
        torch.autocast("cpu", enabled=False),
        torch.random.fork_rng(devices=[]),
        warnings.catch_warnings(action="ignore"),
    ):
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        yield


def points(constants: Sequence[float], on_kinks: bool = True) -> Tensor:
    """Dense near 0, out to 1e30 to expose a clamp, and on and beside every likely kink."""
    kinks = [abs(each) for each in (0.5, 1, 3, 6, *constants) if math.isfinite(each)]
    magnitudes = [index / 8 + 0.03 for index in range(96)]
    magnitudes += [1.7 * 10.0**power for power in (*range(-6, 7), 9, 12, 20, 30)]
    magnitudes += [kink * factor for kink in kinks for factor in (0.999, 1.001)]
    magnitudes += kinks * on_kinks
    return torch.tensor([0, *magnitudes, *(-each for each in magnitudes)], dtype=torch.float64)


def probe(values: Tensor, leading: tuple[int, ...], width: int, seed: int) -> Tensor:
    """Every value at least four times, shuffled, in the shape (rows, *leading, width)."""
    row = math.prod(leading) * width
    rows = -(-4 * len(values) // row)
    order = torch.randperm(rows * row, generator=torch.Generator().manual_seed(seed))
    return values[order % len(values)].reshape(rows, *leading, width)


def candidates(family: str, constants: Sequence[float]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each op of a family with its defaults; then with parameters drawn from `constants`."""
    ops = {name: op for name, op in nonlin.ops.items() if op.family == family and name != "glu"}
    for name, op in ops.items():
        if all(param.default is not None for param in op.params):
            yield name, {}
        if any(param.name == "approximate" for param in op.params):
            yield name, {"approximate": "tanh"}
    numbers = [float(each) for each in dict.fromkeys([*constants[:_MOST_CONSTANTS], 0, 1])]
    for name, op in ops.items():
        names = [param.name for param in op.params]
        if names and "approximate" not in names:
            for values in itertools.product(numbers, repeat=len(names)):
                yield name, dict(zip(names, values, strict=True))


class Reference:
    """What the original gives on some inputs, to hold candidates against."""

    def __init__(self, function: Callable[..., Tensor], inputs: Sequence[Tensor]) -> None:
        self._function = function
        self._inputs = inputs
        self._value, self.writes_input = self._forward(function)
        self.values_matched = False
        """Whether some candidate has had the right values, whatever its gradients."""

    def matches(self, function: Callable[..., Tensor], scale: Tensor | float = 1.0) -> bool:
        """`scale` is a factor of each result, which also multiplies its absolute error."""
        try:
            value, writes_input = self._forward(function)
        except (TypeError, ValueError, RuntimeError):  # The op refuses these arguments.
            return False
        if value.shape != self._value.shape or value.dtype != self._value.dtype:
            return False
        if not _close(value / scale, self._value / scale, _VALUE_TOLERANCE):
            return False
        self.values_matched = True
        ours, theirs = self._gradients(function, scale), self._gradients(self._function, scale)
        return writes_input == self.writes_input and _close(ours, theirs, _GRADIENT_TOLERANCE)

    def _forward(self, function: Callable[..., Tensor]) -> tuple[Tensor, bool]:
        inputs = [each.clone() for each in self._inputs]
        torch.default_generator.manual_seed(0)
        value = function(*inputs)
        return value, any(each._version > 0 for each in inputs)

    def _gradients(self, function: Callable[..., Tensor], scale: Tensor | float) -> Tensor:
        leaves = [each.clone().requires_grad_() for each in self._inputs]
        torch.default_generator.manual_seed(0)
        value = function(*(each.clone() for each in leaves))
        # Uneven, or a softmax's gradient would be zero.
        grad = 2 + torch.arange(value.numel(), dtype=value.dtype).cos().reshape(value.shape)
        return torch.cat([g.flatten() for g in torch.autograd.grad(value, leaves, grad / scale)])


def _close(ours: Tensor, theirs: Tensor, tolerance: tuple[float, float]) -> bool:
    """A formula may overflow where nonlin does not, but only at a few points."""
    finite = theirs.isfinite()
    close = torch.isclose(ours, theirs, *tolerance)
    return bool(close[finite].all()) and 5 * int(finite.sum()) >= 4 * finite.numel()


def mismatch(*references: Reference) -> str:
    """Why no candidate was kept."""
    if any(reference.values_matched for reference in references):
        return "its values match an op of nonlin's, but its gradients or in-place writes do not"
    return "its values match no op of nonlin's"
