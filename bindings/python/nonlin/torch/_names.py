"""The one table of what PyTorch calls each op, and how it treats it. The schema has the rest.

An op's name, its parameters' names and their defaults are those of `torch.nn.functional`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

import nonlin
from nonlin.torch._state import is_transformed

_aten = torch.ops.aten
SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


@dataclass(frozen=True)
class Names:
    """An op in PyTorch's terms.

    Attributes:
        module: Its class in `nonlin.torch.nn`, and in `torch.nn` if PyTorch has the op.
        standard: The op in PyTorch's own ops. It takes the schema's tensors and parameters.
        aten: The ATen op that has its kernel, if there is one.
        inplace: Whether PyTorch's function takes `inplace`.
        saves: What PyTorch's backward keeps. "output_in_place" is the input, unless in place.
        from_output: PyTorch's own `(grad, y, *params) -> d_x`, where it keeps the output.
        autocast: What autocast does: "lower" to its dtype, or widen to "float32" on CUDA.
        contiguous: Whether PyTorch's result is contiguous whatever the input's layout.
    """

    module: str
    standard: Callable[..., Tensor]
    aten: str | None = None
    inplace: bool = False
    saves: Literal["input", "output", "output_in_place"] = "input"
    from_output: Callable[..., Tensor] | None = None
    autocast: Literal["lower", "float32"] | None = None
    contiguous: bool = False

    @property
    def is_native(self) -> bool:
        """Whether PyTorch has the op."""
        return hasattr(torch.nn, self.module)


def _along(weight: Tensor, x: Tensor, dim: int) -> Tensor:
    if weight.numel() == 1:
        return weight.reshape(())
    return weight.reshape([-1] + [1] * (x.dim() - 1 - dim % x.dim()))


def _prelu(x: Tensor, weight: Tensor, dim: int) -> Tensor:
    if weight.dtype == torch.float32 and x.dtype in (torch.float16, torch.bfloat16):
        return _prelu(x.float(), weight, dim).to(x.dtype)
    return F.prelu(x, weight) if dim == 1 else F.prelu(x.movedim(dim, 1), weight).movedim(1, dim)


def _soft_threshold(x: Tensor, threshold: Tensor, dim: int) -> Tensor:
    width = _along(threshold, x, dim).clamp(min=0)
    return torch.where(x.abs() <= width, 0, torch.where(x > 0, x - width, x + width)).to(x.dtype)


def _jumprelu(x: Tensor, threshold: Tensor, dim: int, bandwidth: float) -> Tensor:
    edge = _along(threshold, x, dim)
    # A term that is zero, and whose slope is the threshold's straight-through gradient.
    near = torch.where((x - edge).abs() < bandwidth / 2, edge, 0)
    ramp = near * near / (-2 * bandwidth)
    return (torch.where(x <= edge, 0, x) + (ramp - ramp.detach())).to(x.dtype)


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
        return F.softmax(x, dim)
    if masked != "zero":
        raise ValueError(f"softmax: masked: must be one of ['nan', 'zero'], not {masked!r}")
    is_empty = (x == -torch.inf).all(dim, keepdim=True)
    return F.softmax(x.masked_fill(is_empty, 0), dim).masked_fill(is_empty, 0)


def _leaky(module: str, standard: Callable[..., Tensor], slope: Callable[..., Tensor]) -> Names:
    return Names(module, standard, standard.__name__, True, "output_in_place", slope)


def _row(
    module: str, f: Callable[..., Tensor], aten: str | None, d: Callable[..., Tensor]
) -> Names:
    return Names(module, f, aten, False, "output", d, "float32", contiguous=True)


def _unlisted(name: str) -> Names:
    """An op with no row here still has its kernels, and so all that needs no standard form."""

    def standard(*_: object) -> Tensor:
        raise NotImplementedError(
            f"{name} has no form in PyTorch's own ops, which export, function transforms and"
            " tensors that the kernels do not take can need"
        )

    return Names(name.title().replace("_", ""), standard)


LISTED: dict[str, Names] = {
    "threshold": Names("Threshold", F.threshold, "threshold", inplace=True),
    "relu": Names(
        "ReLU", F.relu, "relu", True, "output", lambda g, y: _aten.threshold_backward(g, y, 0)
    ),
    "relu6": Names("ReLU6", F.relu6, inplace=True),
    "hardtanh": Names("Hardtanh", F.hardtanh, "hardtanh", inplace=True),
    "leaky_relu": _leaky(
        "LeakyReLU", F.leaky_relu, lambda g, y, slope: _aten.leaky_relu_backward(g, y, slope, True)
    ),
    "hardshrink": Names("Hardshrink", F.hardshrink, "hardshrink"),
    "softshrink": Names("Softshrink", F.softshrink, "softshrink"),
    "tanhshrink": Names("Tanhshrink", F.tanhshrink),
    "elu": _leaky("ELU", F.elu, lambda g, y, alpha: _aten.elu_backward(g, alpha, 1, 1, True, y)),
    "celu": _leaky(
        "CELU", F.celu, lambda g, y, alpha: _aten.elu_backward(g, alpha, 1, 1 / alpha, True, y)
    ),
    "selu": _leaky(
        "SELU", F.selu, lambda g, y: _aten.elu_backward(g, SELU_ALPHA, SELU_SCALE, 1, True, y)
    ),
    "gelu": Names("GELU", lambda x, form: F.gelu(x, approximate=form), "gelu"),
    "silu": Names("SiLU", F.silu, "silu", inplace=True),
    "mish": Names("Mish", F.mish, "mish", inplace=True),
    "softplus": Names("Softplus", F.softplus, "softplus", autocast="float32"),
    "softsign": Names("Softsign", F.softsign),
    "sigmoid": Names(
        "Sigmoid", torch.sigmoid, "sigmoid", saves="output", from_output=_aten.sigmoid_backward
    ),
    "logsigmoid": Names("LogSigmoid", F.logsigmoid, "log_sigmoid_forward", contiguous=True),
    "tanh": Names("Tanh", torch.tanh, "tanh", saves="output", from_output=_aten.tanh_backward),
    "hardsigmoid": Names("Hardsigmoid", F.hardsigmoid, "hardsigmoid", inplace=True),
    "hardswish": Names("Hardswish", F.hardswish, "hardswish", inplace=True),
    "quick_gelu": Names("QuickGELU", lambda x: x * torch.sigmoid(1.702 * x)),
    "relu_squared": Names("ReLUSquared", lambda x: F.relu(x).square()),
    "softcap": Names("Softcap", lambda x, cap: cap * torch.tanh(x / cap)),
    "prelu": Names("PReLU", _prelu, "_prelu_kernel", autocast="lower"),
    "soft_threshold": Names("SoftThreshold", _soft_threshold),
    "jumprelu": Names("JumpReLU", _jumprelu),
    "rrelu": Names("RReLU", lambda x, slopes: torch.where(x > 0, x, x * slopes).to(x.dtype)),
    "swiglu": Names("SwiGLU", lambda gate, up: F.silu(gate) * up),
    "geglu": Names("GeGLU", lambda gate, up, form: F.gelu(gate, approximate=form) * up),
    "reglu": Names("ReGLU", lambda gate, up: F.relu(gate) * up),
    "clamped_swiglu": Names("ClampedSwiGLU", _clamped_swiglu),
    "glu": Names("GLU", _glu, "glu"),
    "softmax": _row(
        "Softmax",
        _softmax,
        "_softmax",
        lambda g, y, dim, masked: _aten._softmax_backward_data(g, y, dim, y.dtype),
    ),
    "log_softmax": _row(
        "LogSoftmax",
        F.log_softmax,
        "_log_softmax",
        lambda g, y, dim: _aten._log_softmax_backward_data(g, y, dim, y.dtype),
    ),
    "softmin": _row(
        "Softmin",
        F.softmin,
        None,
        lambda g, y, dim: -_aten._softmax_backward_data(g, y, dim, y.dtype),
    ),
}


NAMES = {name: LISTED.get(name) or _unlisted(name) for name in nonlin.ops}
