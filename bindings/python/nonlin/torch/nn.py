"""Every op as a module. Where `torch.nn` has a twin, this is a subclass with the same state."""

import math
from abc import ABCMeta
from typing import Any

import torch
from torch import Tensor, nn

from nonlin.torch import functional as F
from nonlin.torch._ops import TORCH_OPS

__all__ = [*dict.fromkeys(op.module for op in TORCH_OPS.values()), "CrossEntropyLoss"]


class _TwinType(ABCMeta):
    """A patched module keeps PyTorch's class, and counts as an instance of nonlin's too."""

    def __instancecheck__(cls, instance: Any) -> bool:
        if cls.__module__ == __name__ and type(instance) is getattr(nn, cls.__name__, None):
            return "_nonlin_patch" in vars(instance)
        return super().__instancecheck__(instance)


class _Twin(nn.Module, metaclass=_TwinType):
    _option = ""  # The keyword that PyTorch's module lacks. Its default is a class attribute.


class _WithOption(_Twin):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        chosen = {name: kwargs.pop(name) for name in [self._option] if name in kwargs}
        super().__init__(*args, **kwargs)
        vars(self).update(chosen)

    def extra_repr(self) -> str:
        chosen = [f"{k}={v!r}" for k, v in vars(self).items() if k == self._option]
        return ", ".join(filter(None, [super().extra_repr(), *chosen]))


class _WithTails(_WithOption):
    _option, exact_tails = "exact_tails", False


class Threshold(_Twin, nn.Threshold):
    def forward(self, input: Tensor) -> Tensor:
        return F.threshold(input, self.threshold, self.value, self.inplace)


class ReLU(_WithTails, nn.ReLU):
    def forward(self, input: Tensor) -> Tensor:
        return F.relu(input, self.inplace, exact_tails=self.exact_tails)


class ReLU6(_Twin, nn.ReLU6):
    def forward(self, input: Tensor) -> Tensor:
        if (self.min_val, self.max_val) != (0, 6):
            return F.hardtanh(input, self.min_val, self.max_val, self.inplace)
        return F.relu6(input, self.inplace)


class Hardtanh(_Twin, nn.Hardtanh):
    def forward(self, input: Tensor) -> Tensor:
        return F.hardtanh(input, self.min_val, self.max_val, self.inplace)


class LeakyReLU(_WithTails, nn.LeakyReLU):
    def forward(self, input: Tensor) -> Tensor:
        return F.leaky_relu(input, self.negative_slope, self.inplace, exact_tails=self.exact_tails)


class Hardshrink(_Twin, nn.Hardshrink):
    def forward(self, input: Tensor) -> Tensor:
        return F.hardshrink(input, self.lambd)


class Softshrink(_Twin, nn.Softshrink):
    def forward(self, input: Tensor) -> Tensor:
        return F.softshrink(input, self.lambd)


class Tanhshrink(_Twin, nn.Tanhshrink):
    def forward(self, input: Tensor) -> Tensor:
        return F.tanhshrink(input)


class ELU(_WithTails, nn.ELU):
    def forward(self, input: Tensor) -> Tensor:
        return F.elu(input, self.alpha, self.inplace, exact_tails=self.exact_tails)


class CELU(_WithTails, nn.CELU):
    def forward(self, input: Tensor) -> Tensor:
        return F.celu(input, self.alpha, self.inplace, exact_tails=self.exact_tails)


class SELU(_WithTails, nn.SELU):
    def forward(self, input: Tensor) -> Tensor:
        return F.selu(input, self.inplace, exact_tails=self.exact_tails)


class GELU(_Twin, nn.GELU):
    def forward(self, input: Tensor) -> Tensor:
        return F.gelu(input, self.approximate)


class SiLU(_Twin, nn.SiLU):
    def forward(self, input: Tensor) -> Tensor:
        return F.silu(input, self.inplace)


class Mish(_Twin, nn.Mish):
    def forward(self, input: Tensor) -> Tensor:
        return F.mish(input, self.inplace)


class Softplus(_Twin, nn.Softplus):
    def forward(self, input: Tensor) -> Tensor:
        return F.softplus(input, self.beta, self.threshold)


class Softsign(_Twin, nn.Softsign):
    def forward(self, input: Tensor) -> Tensor:
        return F.softsign(input)


class Sigmoid(_WithTails, nn.Sigmoid):
    def forward(self, input: Tensor) -> Tensor:
        return F.sigmoid(input, exact_tails=self.exact_tails)


class LogSigmoid(_Twin, nn.LogSigmoid):
    def forward(self, input: Tensor) -> Tensor:
        return F.logsigmoid(input)


class Tanh(_WithTails, nn.Tanh):
    def forward(self, input: Tensor) -> Tensor:
        return F.tanh(input, exact_tails=self.exact_tails)


class Hardsigmoid(_Twin, nn.Hardsigmoid):
    def forward(self, input: Tensor) -> Tensor:
        return F.hardsigmoid(input, self.inplace)


class Hardswish(_Twin, nn.Hardswish):
    def forward(self, input: Tensor) -> Tensor:
        return F.hardswish(input, self.inplace)


class PReLU(_Twin, nn.PReLU):
    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)


class RReLU(_Twin, nn.RReLU):
    def forward(self, input: Tensor) -> Tensor:
        return F.rrelu(input, self.lower, self.upper, self.training, self.inplace)


class GLU(_Twin, nn.GLU):
    def forward(self, input: Tensor) -> Tensor:
        return F.glu(input, self.dim)


class Softmax(_WithOption, nn.Softmax):
    _option, masked = "masked", "nan"

    def forward(self, input: Tensor) -> Tensor:
        return F.softmax(input, self.dim, 5, masked=self.masked)


class LogSoftmax(_Twin, nn.LogSoftmax):
    def forward(self, input: Tensor) -> Tensor:
        return F.log_softmax(input, self.dim, 5)


class Softmin(_Twin, nn.Softmin):
    def forward(self, input: Tensor) -> Tensor:
        return F.softmin(input, self.dim, 5)


class _Activation(nn.Module):
    """The base of the modules that PyTorch lacks."""

    def __init__(self) -> None:
        super().__init__()

    def extra_repr(self) -> str:
        settings = [(k, v) for k, v in vars(self).items() if k[0] != "_" and k != "training"]
        return ", ".join(f"{name}={value!r}" for name, value in settings)


class QuickGELU(_Activation):
    def forward(self, input: Tensor) -> Tensor:
        return F.quick_gelu(input)


class ReLUSquared(_Activation):
    def forward(self, input: Tensor) -> Tensor:
        return F.relu_squared(input)


class Softcap(_Activation):
    def __init__(self, cap: float) -> None:
        super().__init__()
        self.cap = cap

    def forward(self, input: Tensor) -> Tensor:
        return F.softcap(input, self.cap)


class Sine(_Activation):
    def __init__(self, omega: float = 30.0) -> None:
        super().__init__()
        self.omega = omega

    def forward(self, input: Tensor) -> Tensor:
        return F.sine(input, self.omega)


class SwiGLU(_Activation):
    def forward(self, gate: Tensor, up: Tensor, weight: Tensor | None = None) -> Tensor:
        return F.swiglu(gate, up, weight=weight)


class GeGLU(_Activation):
    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, gate: Tensor, up: Tensor, weight: Tensor | None = None) -> Tensor:
        return F.geglu(gate, up, self.approximate, weight=weight)


class ReGLU(_Activation):
    def forward(self, gate: Tensor, up: Tensor, weight: Tensor | None = None) -> Tensor:
        return F.reglu(gate, up, weight=weight)


class SigmoidGLU(_Activation):
    def forward(self, gate: Tensor, up: Tensor, weight: Tensor | None = None) -> Tensor:
        return F.sigmoid_glu(gate, up, weight=weight)


class ClampedSwiGLU(_Activation):
    def __init__(self, alpha: float = 1.702, limit: float = 7.0, offset: float = 1.0) -> None:
        super().__init__()
        self.alpha, self.limit, self.offset = alpha, limit, offset

    def forward(self, gate: Tensor, up: Tensor, weight: Tensor | None = None) -> Tensor:
        return F.clamped_swiglu(gate, up, self.alpha, self.limit, self.offset, weight=weight)


class LogSumExp(_Activation):
    def __init__(self, dim: int = -1, keepdim: bool = False) -> None:
        super().__init__()
        self.dim, self.keepdim = dim, keepdim

    def forward(self, input: Tensor) -> Tensor:
        return F.logsumexp(input, self.dim, self.keepdim)


class CrossEntropyLoss(nn.CrossEntropyLoss):
    """PyTorch's, with the `scale`, `softcap` and `z_loss` of `functional.cross_entropy`."""

    def __init__(
        self,
        *args: Any,
        scale: float = 1.0,
        softcap: float | None = None,
        z_loss: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.scale, self.softcap, self.z_loss = scale, softcap, z_loss

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
            scale=self.scale,
            softcap=self.softcap,
            z_loss=self.z_loss,
        )


class XIELU(_Activation):
    """As in Apertus, the weights are `softplus(alpha_p)` and `beta + softplus(alpha_n)`.

    They start at `alpha_p_init` and `alpha_n_init`.
    """

    def __init__(
        self,
        num_parameters: int = 1,
        alpha_p_init: float = 0.8,
        alpha_n_init: float = 0.8,
        dim: int = -1,
        beta: float = 0.5,
        eps: float = -1e-6,
        *,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if not (alpha_p_init > 0 and alpha_n_init > beta):
            raise ValueError("XIELU: alpha_p_init must be above 0, and alpha_n_init above beta")
        self.num_parameters, self.dim, self.beta, self.eps = num_parameters, dim, beta, eps
        self.alpha_p_init, self.alpha_n_init = alpha_p_init, alpha_n_init
        self.alpha_p = nn.Parameter(torch.empty(num_parameters, device=device, dtype=dtype))
        self.alpha_n = nn.Parameter(torch.empty(num_parameters, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.constant_(self.alpha_p, math.log(math.expm1(self.alpha_p_init)))
        nn.init.constant_(self.alpha_n, math.log(math.expm1(self.alpha_n_init - self.beta)))

    def forward(self, input: Tensor) -> Tensor:
        dtype = torch.promote_types(input.dtype, torch.float32)
        alpha_p = nn.functional.softplus(self.alpha_p.to(dtype))
        alpha_n = nn.functional.softplus(self.alpha_n.to(dtype)) + self.beta
        return F.xielu(input, alpha_p, alpha_n, self.dim, self.beta, self.eps)


class _Rippled(_Activation):
    """A module with `num_parameters` of each weight, which start at `init`.

    With `alpha_logscale`, as in BigVGAN, the Parameters are the logarithms of the weights.
    """

    _weights: tuple[str, ...]

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 1.0,
        dim: int = 1,
        eps: float = 1e-9,
        *,
        alpha_logscale: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if alpha_logscale and not init > 0:
            raise ValueError(f"{type(self).__name__}: with alpha_logscale, init must be above 0")
        self.num_parameters, self.init, self.dim, self.eps = num_parameters, init, dim, eps
        self.alpha_logscale = alpha_logscale
        for name in self._weights:
            setattr(
                self, name, nn.Parameter(torch.empty(num_parameters, device=device, dtype=dtype))
            )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        start = math.log(self.init) if self.alpha_logscale else self.init
        for name in self._weights:
            nn.init.constant_(getattr(self, name), start)

    def _effective(self, stored: Tensor, input: Tensor) -> Tensor:
        if not self.alpha_logscale:
            return stored
        return stored.to(torch.promote_types(input.dtype, torch.float32)).exp()


class Snake(_Rippled):
    """x + sin²(alpha x) / (alpha + eps), with a learnable `alpha` of shape (num_parameters,)."""

    _weights = ("alpha",)
    alpha: Tensor

    def forward(self, input: Tensor) -> Tensor:
        return F.snake(input, self._effective(self.alpha, input), self.dim, self.eps)


class SnakeBeta(_Rippled):
    """x + sin²(alpha x) / (beta + eps), with a learnable `alpha` and `beta`."""

    _weights = ("alpha", "beta")
    alpha: Tensor
    beta: Tensor

    def forward(self, input: Tensor) -> Tensor:
        alpha, beta = self._effective(self.alpha, input), self._effective(self.beta, input)
        return F.snake_beta(input, alpha, beta, self.dim, self.eps)


class DyT(_Activation):
    """weight tanh(alpha x) + bias, with one `alpha`, and a `weight` and `bias` for each feature."""

    def __init__(
        self,
        num_features: int = 1,
        alpha_init: float = 0.5,
        dim: int = -1,
        *,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_features, self.alpha_init, self.dim = num_features, alpha_init, dim
        self.alpha = nn.Parameter(torch.empty(1, device=device, dtype=dtype))
        self.weight = nn.Parameter(torch.empty(num_features, device=device, dtype=dtype))
        self.bias = nn.Parameter(torch.empty(num_features, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.constant_(self.alpha, self.alpha_init)
        nn.init.ones_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.dyt(input, self.alpha, self.weight, self.bias, self.dim)


class _Thresholded(_Activation):
    """A module with `num_parameters` learnable thresholds, which start at `init`."""

    num_parameters: int
    init: float

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.5,
        dim: int = -1,
        *,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init, self.dim = num_parameters, init, dim
        self.threshold = nn.Parameter(torch.empty(num_parameters, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.constant_(self.threshold, self.init)


class SoftThreshold(_Thresholded):
    def forward(self, input: Tensor) -> Tensor:
        return F.soft_threshold(input, self.threshold, self.dim)


class JumpReLU(_Thresholded):
    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.5,
        dim: int = -1,
        bandwidth: float = 0.001,
        *,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(num_parameters, init, dim, device=device, dtype=dtype)
        self.bandwidth = bandwidth

    def forward(self, input: Tensor) -> Tensor:
        return F.jumprelu(input, self.threshold, self.dim, self.bandwidth)
