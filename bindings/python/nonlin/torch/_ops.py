"""The one table of how PyTorch treats each op, with its standard form. The schema has the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from nonlin.torch._private import is_transformed

_aten = torch.ops.aten
NARROW_DTYPES = (torch.float16, torch.bfloat16)
SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


@dataclass(frozen=True)
class TorchOp:
    """An op in PyTorch's terms.

    Attributes:
        module: Its class in `nonlin.torch.nn`, and in `torch.nn` if PyTorch has the op.
        standard: The op in PyTorch's own ops. It takes the schema's tensors and parameters.
        inplace: Whether PyTorch's function takes `inplace`.
        saves: What PyTorch's backward keeps. "output_in_place" is the input, unless in place.
        from_output: PyTorch's own `(grad, y, *params) -> d_x`, where it keeps the output.
        autocast: What autocast does: "lower" to its dtype, or widen to "float32" on CUDA.
        contiguous: Whether PyTorch's result is contiguous whatever the input's layout.
        differentiable: Another standard form, where PyTorch's own has too few derivatives.
    """

    module: str
    standard: Callable[..., Tensor]
    inplace: bool = False
    saves: Literal["input", "output", "output_in_place"] = "input"
    from_output: Callable[..., Tensor] | None = None
    autocast: Literal["lower", "float32"] | None = None
    contiguous: bool = False
    differentiable: Callable[..., Tensor] | None = None

    @property
    def is_native(self) -> bool:
        """Whether PyTorch has the op."""
        return hasattr(torch.nn, self.module)


def _along(weight: Tensor, x: Tensor, dim: int) -> Tensor:
    if weight.numel() == 1:
        return weight.reshape(())
    return weight.reshape([-1] + [1] * (x.dim() - 1 - dim % x.dim()))


def _prelu(x: Tensor, weight: Tensor, dim: int) -> Tensor:
    if weight.dtype == torch.float32 and x.dtype in NARROW_DTYPES:
        return _prelu(x.float(), weight, dim).to(x.dtype)
    if x.dim() == 1 and weight.numel() > 1:
        return F.prelu(x[None], weight)[0]
    if dim == 1 or weight.numel() == 1:
        return F.prelu(x, weight)
    return F.prelu(x.movedim(dim, 1), weight).movedim(1, dim)


def _soft_threshold(x: Tensor, threshold: Tensor, dim: int) -> Tensor:
    width = _along(threshold, x, dim).clamp(min=0)
    return torch.where(x.abs() <= width, 0, torch.where(x > 0, x - width, x + width)).to(x.dtype)


def _jumprelu(x: Tensor, threshold: Tensor, dim: int, bandwidth: float) -> Tensor:
    edge = _along(threshold, x, dim)
    # A term that is zero, and whose slope is the threshold's straight-through gradient.
    near = torch.where((x - edge).abs() < bandwidth / 2, edge, 0)
    ramp = near * near / (-2 * bandwidth)
    return (torch.where(x <= edge, 0, x) + (ramp - ramp.detach())).to(x.dtype)


def _widened(x: Tensor) -> Tensor:
    return x.float() if x.dtype in NARROW_DTYPES else x


def _xielu(
    x: Tensor, alpha_p: Tensor, alpha_n: Tensor, dim: int, beta: float, eps: float
) -> Tensor:
    wide = _widened(x)
    right = _along(alpha_p, x, dim) * wide * wide
    left = _along(alpha_n, x, dim) * (torch.expm1(wide.clamp(max=eps)) - wide)
    return (torch.where(wide > 0, right, left) + beta * wide).to(x.dtype)


def _sine(x: Tensor, omega: float) -> Tensor:
    y = torch.sin(omega * _widened(x))
    return y.to(x.dtype) if x.dtype in NARROW_DTYPES else y


def _snake_beta(x: Tensor, alpha: Tensor, beta: Tensor, dim: int, eps: float) -> Tensor:
    wide = _widened(x)
    wave = torch.sin(_along(alpha, x, dim) * wide)
    return (wide + wave * wave / (_widened(_along(beta, x, dim)) + eps)).to(x.dtype)


def _dyt(x: Tensor, alpha: Tensor, weight: Tensor, bias: Tensor, dim: int) -> Tensor:
    squashed = torch.tanh(_along(alpha, x, dim) * _widened(x))
    return (_along(weight, x, dim) * squashed + _along(bias, x, dim)).to(x.dtype)


def _clamped_swiglu(gate: Tensor, up: Tensor, alpha: float, limit: float, offset: float) -> Tensor:
    gate = gate.clamp(max=limit)
    return gate * torch.sigmoid(alpha * gate) * (up.clamp(-limit, limit) + offset)


def _glu(x: Tensor, dim: int) -> Tensor:
    # PyTorch's own has no second derivative in forward mode.
    if is_transformed() and x.dim() > 0 and x.shape[dim] % 2 == 0:
        value, gate = x.chunk(2, dim)
        return value * torch.sigmoid(gate)
    return F.glu(x, dim)


def _softmax(x: Tensor, dim: int, masked: str) -> Tensor:
    if masked == "nan":
        return F.softmax(x, dim, dtype=x.dtype)
    if masked != "zero":
        raise ValueError(f"softmax: masked: must be one of ['nan', 'zero'], not {masked!r}")
    is_empty = (x == -torch.inf).all(dim, keepdim=True)
    return F.softmax(x.masked_fill(is_empty, 0), dim, dtype=x.dtype).masked_fill(is_empty, 0)


def _leaky(module: str, standard: Callable[..., Tensor], slope: Callable[..., Tensor]) -> TorchOp:
    return TorchOp(module, standard, True, "output_in_place", slope)


def _gated(module: str, formula: Callable[..., Tensor]) -> TorchOp:
    def rounded_once(gate: Tensor, up: Tensor, *params: Any) -> Tensor:
        if gate.dtype in NARROW_DTYPES:
            return formula(gate.float(), up.float(), *params).to(gate.dtype)
        return formula(gate, up, *params)

    return TorchOp(module, rounded_once)


def _weighted(gated: TorchOp) -> TorchOp:
    def standard(gate: Tensor, up: Tensor, weight: Tensor, dim: int, *params: Any) -> Tensor:
        wide = gated.standard(_widened(gate), _widened(up), *params)
        return (wide * _along(weight, gate, dim)).to(
            gate.dtype if gate.is_floating_point() else wide.dtype
        )

    return TorchOp(gated.module, standard)


# Autocast has been applied by now, so a row op's standard form pins its dtype.
def _row(module: str, standard: Callable[..., Tensor], slope: Callable[..., Tensor]) -> TorchOp:
    return TorchOp(module, standard, False, "output", slope, "float32", contiguous=True)


TORCH_OPS: dict[str, TorchOp] = {
    "threshold": TorchOp("Threshold", F.threshold, inplace=True),
    "relu": TorchOp("ReLU", F.relu, True, "output", lambda g, y: _aten.threshold_backward(g, y, 0)),
    "relu6": TorchOp("ReLU6", F.relu6, inplace=True),
    "hardtanh": TorchOp("Hardtanh", F.hardtanh, inplace=True),
    "leaky_relu": _leaky(
        "LeakyReLU", F.leaky_relu, lambda g, y, slope: _aten.leaky_relu_backward(g, y, slope, True)
    ),
    "hardshrink": TorchOp("Hardshrink", F.hardshrink),
    "softshrink": TorchOp("Softshrink", F.softshrink),
    "tanhshrink": TorchOp("Tanhshrink", F.tanhshrink),
    "elu": _leaky("ELU", F.elu, lambda g, y, alpha: _aten.elu_backward(g, alpha, 1, 1, True, y)),
    "celu": _leaky(
        "CELU", F.celu, lambda g, y, alpha: _aten.elu_backward(g, alpha, 1, 1 / alpha, True, y)
    ),
    "selu": _leaky(
        "SELU", F.selu, lambda g, y: _aten.elu_backward(g, SELU_ALPHA, SELU_SCALE, 1, True, y)
    ),
    "gelu": TorchOp("GELU", lambda x, form: F.gelu(x, approximate=form)),
    "silu": TorchOp("SiLU", F.silu, inplace=True),
    "mish": TorchOp("Mish", F.mish, inplace=True),
    "softplus": TorchOp("Softplus", F.softplus, autocast="float32"),
    "softsign": TorchOp("Softsign", F.softsign),
    "sigmoid": TorchOp(
        "Sigmoid", torch.sigmoid, saves="output", from_output=_aten.sigmoid_backward
    ),
    "logsigmoid": TorchOp("LogSigmoid", F.logsigmoid, contiguous=True),
    "tanh": TorchOp("Tanh", torch.tanh, saves="output", from_output=_aten.tanh_backward),
    "hardsigmoid": TorchOp(
        "Hardsigmoid", F.hardsigmoid, inplace=True, differentiable=lambda x: F.relu6(x + 3) / 6
    ),
    "hardswish": TorchOp("Hardswish", F.hardswish, inplace=True),
    "quick_gelu": TorchOp("QuickGELU", lambda x: x * torch.sigmoid(1.702 * x)),
    "relu_squared": TorchOp("ReLUSquared", lambda x: F.relu(x).square()),
    "softcap": TorchOp("Softcap", lambda x, cap: cap * torch.tanh(x / cap)),
    "sine": TorchOp("Sine", _sine),
    "prelu": TorchOp("PReLU", _prelu, autocast="lower"),
    "soft_threshold": TorchOp("SoftThreshold", _soft_threshold),
    "jumprelu": TorchOp("JumpReLU", _jumprelu),
    "rrelu": TorchOp("RReLU", lambda x, slopes: torch.where(x > 0, x, x * slopes).to(x.dtype)),
    "xielu": TorchOp("XIELU", _xielu),
    "snake": TorchOp("Snake", lambda x, alpha, dim, eps: _snake_beta(x, alpha, alpha, dim, eps)),
    "snake_beta": TorchOp("SnakeBeta", _snake_beta),
    "dyt": TorchOp("DyT", _dyt),
    "swiglu": _gated("SwiGLU", lambda gate, up: F.silu(gate) * up),
    "geglu": _gated("GeGLU", lambda gate, up, form: F.gelu(gate, approximate=form) * up),
    "reglu": _gated("ReGLU", lambda gate, up: F.relu(gate) * up),
    "sigmoid_glu": _gated("SigmoidGLU", lambda gate, up: torch.sigmoid(gate) * up),
    "clamped_swiglu": _gated("ClampedSwiGLU", _clamped_swiglu),
    "glu": TorchOp("GLU", _glu),
    "softmax": _row(
        "Softmax",
        _softmax,
        lambda g, y, dim, masked: _aten._softmax_backward_data(g, y, dim, y.dtype),
    ),
    "log_softmax": _row(
        "LogSoftmax",
        lambda x, dim: F.log_softmax(x, dim, dtype=x.dtype),
        lambda g, y, dim: _aten._log_softmax_backward_data(g, y, dim, y.dtype),
    ),
    "softmin": _row(
        "Softmin",
        lambda x, dim: F.softmin(x, dim, dtype=x.dtype),
        lambda g, y, dim: -_aten._softmax_backward_data(g, y, dim, y.dtype),
    ),
    "logsumexp": TorchOp(
        "LogSumExp", lambda x, dim: torch.logsumexp(_widened(x), dim), contiguous=True
    ),
}
TORCH_OPS |= {
    f"weighted_{name}": _weighted(TORCH_OPS[name])
    for name in ("swiglu", "geglu", "reglu", "sigmoid_glu", "clamped_swiglu")
}
