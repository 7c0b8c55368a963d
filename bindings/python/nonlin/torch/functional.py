"""Every op as a function of tensors, with the signature that `torch.nn.functional` gives it.

With `exact_tails=True`, backward keeps the input where PyTorch keeps the output, and so the
gradient is right where the output has rounded to its limit.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from nonlin.torch._call import autocast_dtype, call, widening_key
from nonlin.torch._gated import gated
from nonlin.torch._head.functions import (
    cross_entropy,
    linear_cross_entropy,
    linear_log_prob,
    log_prob,
)
from nonlin.torch._ops import NARROW_DTYPES, TORCH_OPS
from nonlin.torch._private import implicit_softmax_dim

__all__ = [*TORCH_OPS, "threshold_", "relu_", "hardtanh_", "leaky_relu_", "elu_", "celu_", "selu_"]
__all__ += ["cross_entropy", "linear_cross_entropy", "linear_log_prob", "log_prob", "rrelu_"]


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`value` where x ≤ `threshold`, else x."""
    return call("threshold", (input,), (threshold, value), inplace)


def relu(input: Tensor, inplace: bool = False, *, exact_tails: bool = False) -> Tensor:
    """max(x, 0)."""
    return call("relu", (input,), (), inplace, exact_tails)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """min(max(x, 0), 6)."""
    return call("relu6", (input,), (), inplace)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """min(max(x, min_val), max_val)."""
    return call("hardtanh", (input,), (min_val, max_val), inplace)


def leaky_relu(
    input: Tensor, negative_slope: float = 0.01, inplace: bool = False, *, exact_tails: bool = False
) -> Tensor:
    """x if x > 0, else negative_slope x."""
    return call("leaky_relu", (input,), (negative_slope,), inplace, exact_tails)


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 where |x| ≤ `lambd`, else x."""
    return call("hardshrink", (input,), (lambd,))


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 if |x| <= lambd, else x - sign(x) lambd."""
    return call("softshrink", (input,), (lambd,))


def tanhshrink(input: Tensor) -> Tensor:
    """x - tanh(x)."""
    if isinstance(input, Tensor) and input.requires_grad and torch.is_grad_enabled():
        input = input.clone()  # PyTorch does not keep the input, so its caller may yet change it.
    return call("tanhshrink", (input,))


def elu(
    input: Tensor, alpha: float = 1.0, inplace: bool = False, *, exact_tails: bool = False
) -> Tensor:
    """x if x > 0, else alpha (exp(x) - 1)."""
    return call("elu", (input,), (alpha,), inplace, exact_tails)


def celu(
    input: Tensor, alpha: float = 1.0, inplace: bool = False, *, exact_tails: bool = False
) -> Tensor:
    """x if x > 0, else alpha (exp(x / alpha) - 1)."""
    return call("celu", (input,), (alpha,), inplace, exact_tails)


def selu(input: Tensor, inplace: bool = False, *, exact_tails: bool = False) -> Tensor:
    """The scaled exponential linear unit, 1.0507 elu(x, alpha=1.6733)."""
    return call("selu", (input,), (), inplace, exact_tails)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x Φ(x), or its tanh form with `approximate="tanh"`."""
    return call("gelu", (input,), (approximate,))


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x sigmoid(x)."""
    return call("silu", (input,), (), inplace)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x tanh(softplus(x))."""
    return call("mish", (input,), (), inplace)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """x if beta x > threshold, else log(1 + exp(beta x)) / beta."""
    return call("softplus", (input,), (beta, threshold))


def softsign(input: Tensor) -> Tensor:
    """x / (1 + |x|)."""
    return call("softsign", (input,))


def sigmoid(input: Tensor, *, exact_tails: bool = False) -> Tensor:
    """1 / (1 + exp(-x))."""
    return call("sigmoid", (input,), (), False, exact_tails)


def logsigmoid(input: Tensor) -> Tensor:
    """-log(1 + exp(-x))."""
    return call("logsigmoid", (input,))


def tanh(input: Tensor, *, exact_tails: bool = False) -> Tensor:
    """tanh(x)."""
    return call("tanh", (input,), (), False, exact_tails)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """min(max(x + 3, 0), 6) / 6."""
    return call("hardsigmoid", (input,), (), inplace)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """x hardsigmoid(x)."""
    return call("hardswish", (input,), (), inplace)


def quick_gelu(input: Tensor) -> Tensor:
    """x sigmoid(1.702 x)."""
    return call("quick_gelu", (input,))


def relu_squared(input: Tensor) -> Tensor:
    """max(x, 0)^2."""
    return call("relu_squared", (input,))


def softcap(input: Tensor, cap: float) -> Tensor:
    """cap tanh(x / cap)."""
    return call("softcap", (input,), (cap,))


def sine(input: Tensor, omega: float = 30.0) -> Tensor:
    """sin(omega x)."""
    return call("sine", (input,), (omega,))


def prelu(input: Tensor, weight: Tensor | float, dim: int = 1) -> Tensor:
    """x if x > 0, else weight x, with one weight in all, or one per index of `dim`."""
    return call("prelu", (input, weight), (dim,))


def soft_threshold(input: Tensor, threshold: Tensor | float, dim: int = -1) -> Tensor:
    """`softshrink` by a learnable `threshold`: one in all, or one per index of `dim`."""
    return call("soft_threshold", (input, threshold), (dim,))


def jumprelu(
    input: Tensor, threshold: Tensor | float, dim: int = -1, bandwidth: float = 0.001
) -> Tensor:
    """0 where x ≤ the learnable `threshold`, whose gradient is taken over `bandwidth`."""
    return call("jumprelu", (input, threshold), (dim, bandwidth))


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
    x = (
        input if inplace or input.layout != torch.strided else input.contiguous()
    )  # As PyTorch's result is.
    if training:
        return call("rrelu", (x, torch.empty_like(x).uniform_(lower, upper)))
    return leaky_relu(x, (lower + upper) / 2, inplace)


def xielu(
    input: Tensor,
    alpha_p: Tensor | float,
    alpha_n: Tensor | float,
    dim: int = -1,
    beta: float = 0.5,
    eps: float = -1e-6,
) -> Tensor:
    """alpha_p x² + beta x if x > 0, else alpha_n (expm1(min(x, eps)) - x) + beta x."""
    return call("xielu", (input, alpha_p, alpha_n), (dim, beta, eps))


def snake(input: Tensor, alpha: Tensor | float, dim: int = 1, eps: float = 1e-9) -> Tensor:
    """x + sin²(alpha x) / (alpha + eps)."""
    return call("snake", (input, alpha), (dim, eps))


def snake_beta(
    input: Tensor, alpha: Tensor | float, beta: Tensor | float, dim: int = 1, eps: float = 1e-9
) -> Tensor:
    """x + sin²(alpha x) / (beta + eps)."""
    return call("snake_beta", (input, alpha, beta), (dim, eps))


def dyt(
    input: Tensor,
    alpha: Tensor | float,
    weight: Tensor | float,
    bias: Tensor | float,
    dim: int = -1,
) -> Tensor:
    """weight tanh(alpha x) + bias."""
    return call("dyt", (input, alpha, weight, bias), (dim,))


def swiglu(
    gate: Tensor,
    up: Tensor | None = None,
    *,
    packing: str | None = None,
    weight: Tensor | float | None = None,
) -> Tensor:
    """silu(gate) up, rounded once. The other gated functions take the same keywords.

    Args:
        gate: The gate; or, with `packing`, the tensor that has both along its last dimension.
        up: The other factor.
        packing: "gate_up" or "up_gate" for two halves, "interleaved_gate_up" or
            "interleaved_up_gate" for alternate columns. Backward writes one packed gradient.
        weight: One more factor for each row, such as a router's, in the same pass.
    """
    return gated("swiglu", gate, up, (), packing, weight)


def geglu(
    gate: Tensor,
    up: Tensor | None = None,
    approximate: str = "none",
    *,
    packing: str | None = None,
    weight: Tensor | float | None = None,
) -> Tensor:
    """gelu(gate) up, rounded once."""
    return gated("geglu", gate, up, (approximate,), packing, weight)


def reglu(
    gate: Tensor,
    up: Tensor | None = None,
    *,
    packing: str | None = None,
    weight: Tensor | float | None = None,
) -> Tensor:
    """relu(gate) up."""
    return gated("reglu", gate, up, (), packing, weight)


def sigmoid_glu(
    gate: Tensor,
    up: Tensor | None = None,
    *,
    packing: str | None = None,
    weight: Tensor | float | None = None,
) -> Tensor:
    """sigmoid(gate) up, rounded once."""
    return gated("sigmoid_glu", gate, up, (), packing, weight)


def clamped_swiglu(
    gate: Tensor,
    up: Tensor | None = None,
    alpha: float = 1.702,
    limit: float = 7.0,
    offset: float = 1.0,
    *,
    packing: str | None = None,
    weight: Tensor | float | None = None,
) -> Tensor:
    """With g = min(gate, limit): g sigmoid(alpha g) (clamp(up, ±limit) + offset)."""
    return gated("clamped_swiglu", gate, up, (alpha, limit, offset), packing, weight)


def weighted_swiglu(gate: Tensor, up: Tensor, weight: Tensor | float, dim: int = 0) -> Tensor:
    """`swiglu` times a weight for each index of `dim`."""
    return call("weighted_swiglu", (gate, up, weight), (dim,))


def weighted_geglu(
    gate: Tensor, up: Tensor, weight: Tensor | float, dim: int = 0, approximate: str = "none"
) -> Tensor:
    """`geglu` times a weight for each index of `dim`."""
    return call("weighted_geglu", (gate, up, weight), (dim, approximate))


def weighted_reglu(gate: Tensor, up: Tensor, weight: Tensor | float, dim: int = 0) -> Tensor:
    """`reglu` times a weight for each index of `dim`."""
    return call("weighted_reglu", (gate, up, weight), (dim,))


def weighted_sigmoid_glu(gate: Tensor, up: Tensor, weight: Tensor | float, dim: int = 0) -> Tensor:
    """`sigmoid_glu` times a weight for each index of `dim`."""
    return call("weighted_sigmoid_glu", (gate, up, weight), (dim,))


def weighted_clamped_swiglu(
    gate: Tensor,
    up: Tensor,
    weight: Tensor | float,
    dim: int = 0,
    alpha: float = 1.702,
    limit: float = 7.0,
    offset: float = 1.0,
) -> Tensor:
    """`clamped_swiglu` times a weight for each index of `dim`."""
    return call("weighted_clamped_swiglu", (gate, up, weight), (dim, alpha, limit, offset))


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of x along `dim`, times the sigmoid of the second."""
    return call("glu", (input,), (dim,))


def softmax(
    input: Tensor,
    dim: int | None = None,
    _stacklevel: int = 3,
    dtype: torch.dtype | None = None,
    *,
    masked: str = "nan",
) -> Tensor:
    """exp(x) / Σ exp(x) along `dim`. With `masked="zero"`, a row of −∞ alone gives zeros."""
    return _along_rows("softmax", input, dim, _stacklevel, dtype, masked)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """x − log Σ exp(x) along `dim`."""
    return _along_rows("log_softmax", input, dim, _stacklevel, dtype)


def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """softmax(−x) along `dim`."""
    return _along_rows("softmin", input, dim, _stacklevel, dtype)


def logsumexp(
    input: Tensor,
    dim: int | Sequence[int] = -1,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """log Σ exp(x) along `dim`, as `torch.logsumexp`. `dtype=torch.float32` copies no input."""
    dims = list(dim) if isinstance(dim, Sequence) else [dim]
    if len(dims) != 1 or not isinstance(input, Tensor) or not input.is_floating_point():
        return torch.logsumexp(input if dtype is None else input.to(dtype), dims, keepdim)
    if dtype is None:
        dtype = autocast_dtype("float32", input)
    widens = dtype == torch.float32 and input.dtype in NARROW_DTYPES
    y = call("logsumexp", (input if widens else input.to(dtype),), (dims[0],)).to(dtype)
    return y.unsqueeze(dims[0]) if keepdim and input.dim() > 0 else y


def _along_rows(
    name: str, x: Tensor, dim: int | None, stacklevel: int, dtype: torch.dtype | None, *more: str
) -> Tensor:
    if dim is None:
        dim = implicit_softmax_dim(name, x.dim(), stacklevel + 1)
    if dtype is None:
        return call(name, (x,), (dim, *more))
    if dtype == torch.float32 and isinstance(x, Tensor) and x.dtype in NARROW_DTYPES:
        return call(widening_key(name, x.dtype), (x,), (dim, *more), autocast=False)
    return call(name, (x.to(dtype),), (dim, *more), autocast=False)


def _in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def in_place(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return function(input, *args, inplace=True, **kwargs)

    in_place.__name__ = in_place.__qualname__ = f"{function.__name__}_"
    in_place.__doc__ = f"`{function.__name__}`, in place."
    return in_place


threshold_ = _in_place(threshold)
relu_ = _in_place(relu)
hardtanh_ = _in_place(hardtanh)
leaky_relu_ = _in_place(leaky_relu)
elu_ = _in_place(elu)
celu_ = _in_place(celu)
selu_ = _in_place(selu)
rrelu_ = _in_place(rrelu)
