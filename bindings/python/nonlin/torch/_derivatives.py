"""Each op's kernels, tied together by the rules that differentiate one into the next."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

import nonlin
from nonlin.torch._kernel import Kernel, Needs, Params, Tensors, autograd_function
from nonlin.torch._ops import TorchOp
from nonlin.torch._standard import Gradients, pull_back


class Pointwise:
    """Derivatives of order k are `grad * f^(k)(x)`: kernels to the third, and then PyTorch's.

    `forward` keeps what PyTorch keeps, and `exact` the input.
    """

    def __init__(self, key: str, op: nonlin.Op, twin: TorchOp) -> None:
        self._key, self._op, self._twin = key, op, twin
        self._singles = self._kernels("backward", self._standard_single, self._single_rule)
        self._pairs = self._kernels("double_backward", self._standard_pair, self._pair_rule)
        forward = partial(
            Kernel, engine=op, standard=twin.standard, contiguous=twin.contiguous, diagonal=True
        )
        if twin.from_output is not None:
            name = "backward_from_output"
            self._from_output = Kernel(f"{key}_{name}", op.passes[name], twin.from_output)
        exact = partial(forward, rule=self._input_rule, first=self._singles[1])
        if twin.saves == "output":
            self.forward = forward(
                key, rule=self._output_rule, first=self._from_output, keeps_output=True
            )
            self.exact = exact(f"{key}.exact_tails")
        else:
            self.forward = self.exact = exact(key)
        if twin.inplace:
            self.overwrite = self._define_in_place()

    def _kernels(self, name: str, standard: Any, rule: Any) -> dict[int, Kernel]:
        return {
            order: Kernel(
                f"{self._key}_{name}" + f".order{order}" * (order > 1),
                self._op.passes[name],
                partial(standard, order),
                partial(rule, order),
                order=order,
                diagonal=name == "backward",
            )
            for order in range(1, self._op.passes[name].max_order + 1)
        }

    def _input_rule(
        self, saved: Tensors, cotangents: Tensors, params: Params, _: Needs
    ) -> Gradients:
        return (self._singles[1].call(cotangents + saved, params),)

    def _output_rule(
        self, saved: Tensors, cotangents: Tensors, params: Params, _: Needs
    ) -> Gradients:
        # A further derivative must flow through y, but the kernels give those in x.
        if torch.is_grad_enabled():
            return (self._from_output.standard(*cotangents, *saved, *params),)
        return (self._from_output.call(cotangents + saved, params),)

    def _single(self, order: int, grad: Tensor, x: Tensor, *params: Any) -> Any:
        """Return `grad * f^(order)(x)`."""
        if order in self._singles:
            return self._singles[order].call((grad, x), params)
        return self._standard_single(order, grad, x, *params)

    def _standard_single(self, order: int, grad: Tensor, x: Tensor, *params: Any) -> Any:
        def lower(t: Tensor) -> Any:
            if order == 1:
                return (self._twin.differentiable or self._twin.standard)(t, *params)
            return self._standard_single(order - 1, torch.ones_like(t), t, *params)

        return pull_back(lower, (x.to(grad.dtype),), (grad,))[0]

    def _pair(self, order: int, tensors: Tensors, params: Params, needs: Needs) -> Any:
        """Return `(a * f^(order)(x), a * b * f^(order + 1)(x))` for the tensors `(a, b, x)`."""
        if order in self._pairs:
            return self._pairs[order].call(tensors, params, needs)
        return self._standard_pair(order, *tensors, *params, needs=needs)

    def _standard_pair(
        self, order: int, a: Tensor, b: Tensor, x: Tensor, *params: Any, needs: Needs = (True, True)
    ) -> Gradients:
        return (
            self._single(order, a, x, *params) if needs[0] else None,
            self._single(order + 1, a * b, x, *params) if needs[1] else None,
        )

    def _single_rule(
        self, order: int, saved: Tensors, cotangents: Tensors, params: Params, needs: Needs
    ) -> Any:
        return self._pair(order, cotangents + saved, params, needs)

    def _pair_rule(
        self, order: int, saved: Tensors, cotangents: Tensors, params: Params, needs: Needs
    ) -> Gradients:
        (a, b, x), (first, second), (need_a, need_b, need_x) = saved, cotangents, needs
        d_a = d_b = d_x = None
        if first is not None and (need_a or need_x):
            d_a, d_x = self._pair(order, (first, a, x), params, (need_a, need_x))
        if second is not None:
            lower, upper = self._pair(order + 1, (second, a, x), params, (need_a or need_b, need_x))
            d_a = _add_product(d_a, lower, b) if need_a else None
            d_b = lower * a if need_b else None
            d_x = _add_product(d_x, upper, b) if need_x else None
        return d_a, d_b, d_x

    def _define_in_place(self) -> Any:
        def forward(ctx: Any, x: Tensor, copy: Tensor | None, params: Params) -> Tensor:
            self._op(x, *params, out=x)
            ctx.mark_dirty(x)
            ctx.save_for_backward(x if copy is None else copy)
            ctx.params, ctx.keeps_output = params, copy is None
            # So that the result can be had again. `mark_dirty` adds a version.
            ctx.nonlin_call, ctx.nonlin_version = (self.exact, params, None), x._version + 1
            return x

        def backward(ctx: Any, grad: Tensor) -> Gradients:
            rule = self._output_rule if ctx.keeps_output else self._input_rule
            # PyTorch 2.10's compiled autograd takes no None for a tensor that needs a gradient.
            d_copy = (
                torch.zeros_like(grad) if is_dynamo_compiling() and not ctx.keeps_output else None
            )
            return rule(ctx.saved_tensors, (grad,), ctx.params, (True,))[0], d_copy, None

        return autograd_function(f"{self._key}_in_place", forward, backward)


def _add_product(total: Tensor | None, a: Tensor, b: Tensor) -> Tensor:
    return a * b if total is None else torch.addcmul(total, a, b)


class SecondOrder:
    """All but pointwise ops: kernels to the second derivative, and then PyTorch's."""

    def __init__(self, key: str, op: nonlin.Op, twin: TorchOp) -> None:
        self._key, self._twin, self._count = key, twin, len(op.inputs)
        ending = "_from_output" * (twin.saves == "output")
        first, second = f"backward{ending}", f"double_backward{ending}"
        self.forward = self.exact = Kernel(
            key,
            op,
            twin.standard,
            self._forward_rule,
            keeps_output=twin.saves == "output",
            contiguous=twin.contiguous,
        )
        standard_first = twin.from_output or self._standard_first
        self.first = Kernel(f"{key}_{first}", op.passes[first], standard_first, self._first_rule)
        self._second = Kernel(f"{key}_{second}", op.passes[second], self._standard_second)

    def _forward_rule(
        self, saved: Tensors, cotangents: Tensors, params: Params, needs: Needs
    ) -> Any:
        if self._count == 1:
            return (self.first.call(cotangents + saved, params),)
        return self.first.call(cotangents + saved, params, needs)

    def _first_rule(self, saved: Tensors, cotangents: Tensors, params: Params, needs: Needs) -> Any:
        if self._key == "prelu":  # PyTorch's second derivatives count 0 to the right side.
            grad, x, weight = saved
            saved = grad, x.masked_fill(x == 0, 1), weight
        return self._second.call(cotangents + saved, params, needs)

    def _standard_first(self, grad: Tensor, *arguments: Any) -> Any:
        inputs, params = arguments[: self._count], arguments[self._count :]
        results = pull_back(lambda *t: self._twin.standard(*t, *params), inputs, (grad,))
        return results if self._count > 1 else results[0]

    def _standard_second(self, *arguments: Any) -> Gradients:
        count = self._count
        cotangents, inputs = arguments[:count], arguments[count : 2 * count + 1]
        params = arguments[2 * count + 1 :]
        return pull_back(lambda *t: self.first.standard(*t, *params), inputs, cotangents)


class Widening:
    """A row op from 16 bits into float32, and its gradient back, with no copy either way."""

    def __init__(
        self, name: str, op: nonlin.Op, twin: TorchOp, plain: SecondOrder, dtype: torch.dtype
    ) -> None:
        from_output = twin.from_output
        assert from_output is not None

        def first_rule(saved: Tensors, cotangents: Tensors, params: Params, needs: Needs) -> Any:
            return plain.first.rule(saved, (cotangents[0].float(),), params, needs)

        first = Kernel(
            f"{name}_backward_from_output",
            op.passes["backward_from_output"],
            lambda *arguments: from_output(*arguments).to(dtype),
            first_rule,
            dtype=dtype,
        )
        self.forward = self.exact = Kernel(
            name,
            op,
            lambda x, *params: twin.standard(x.float(), *params),
            lambda saved, cotangents, params, _: (first.call(cotangents + saved, params),),
            dtype=torch.float32,
            keeps_output=True,
            contiguous=True,
        )
