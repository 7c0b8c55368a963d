"""Pointwise kernels under `torch.func` and forward mode."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from nonlin.torch._step import Params, Step

if TYPE_CHECKING:
    from nonlin.torch._calculus import Pointwise


@dataclass(frozen=True)
class Derivative:
    """`f(x)` for order 0, and `grad * f^(order)(x)` for the others."""

    calculus: "Pointwise"
    step: Step
    order: int
    params: Params

    def __call__(self, *tensors: Tensor) -> Any:
        return _Transformable.apply(self, *tensors)

    def partial(self, index: int, vector: Tensor, saved: list[Tensor]) -> Any:
        """Return `vector` times the slope in one input. It serves both modes, being diagonal."""
        *grad, x = saved
        if self.step.keeps_output:
            return self.calculus.from_output(vector, x, self.params)
        if index < len(grad):
            return self.calculus.derivative(self.order, vector, x, self.params)
        scaled = vector * grad[0] if grad else vector
        return self.calculus.derivative(self.order + 1, scaled, x, self.params)


class _Transformable(torch.autograd.Function):
    @staticmethod
    def forward(derivative: Derivative, *tensors: Tensor) -> Any:
        return derivative.step.operator(*tensors, *derivative.params)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.derivative, *tensors = inputs
        saved = [output] if ctx.derivative.step.keeps_output else tensors
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor | None) -> Any:
        saved = ctx.saved_tensors
        return None, *(
            ctx.derivative.partial(i, cotangent, saved) if need and cotangent is not None else None
            for i, need in enumerate(ctx.needs_input_grad[1:])
        )

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:
        # PyTorch turns forward mode off here, which would silently drop an outer level's tangents.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = [dual.primal for dual in map(forward_ad.unpack_dual, ctx.saved_tensors)]
            terms = [
                ctx.derivative.partial(i, tangent.to(saved[0].dtype), saved)
                for i, tangent in enumerate(tangents)
                if tangent is not None
            ]
            return sum(terms[1:], terms[0])

    @staticmethod
    def vmap(info: Any, dims: tuple[Any, ...], derivative: Derivative, *tensors: Tensor) -> Any:
        batched = (
            tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
            for tensor, dim in zip(tensors, dims[1:], strict=True)
        )
        return derivative(*batched), 0
