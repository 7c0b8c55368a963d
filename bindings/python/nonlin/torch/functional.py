"""Every op as a function of tensors, with the signature that `torch.nn.functional` gives it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

import nonlin
from nonlin.torch._source import function_of

_functions = {name: function_of(op) for name, op in nonlin.ops.items()}
_with_slopes = _functions["rrelu"]
_leaky_relu = _functions["leaky_relu"]


def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """A leaky ReLU whose slopes are drawn from [lower, upper] in training, and else their mean."""
    # Only PyTorch's own in-place kernel does without a copy of the input.
    if lower > upper or (training and (inplace or not input.is_floating_point())):
        return torch.nn.functional.rrelu(input, lower, upper, training, inplace)
    if training:
        return _with_slopes(input, torch.empty_like(input).uniform_(lower, upper))
    return _leaky_relu(input, (lower + upper) / 2, inplace)


def _in_place(name: str) -> Callable[..., Tensor]:
    function = _functions[name]

    def in_place(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return function(input, *args, inplace=True, **kwargs)

    in_place.__name__ = in_place.__qualname__ = f"{name}_"
    in_place.__doc__ = f"`{name}`, in place."
    return in_place


_functions["rrelu"] = rrelu
_functions |= {
    f"{name}_": _in_place(name) for name in nonlin.ops if hasattr(torch.nn.functional, f"{name}_")
}
globals().update(_functions)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., Tensor]: ...

else:
    __all__ = list(_functions)
