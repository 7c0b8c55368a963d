"""Each op's steps, tied together by the rules that differentiate one into the next."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

import nonlin
from nonlin.torch._names import NAMES
from nonlin.torch._standard import Gradients, nth_derivative, pull_back
from nonlin.torch._state import is_transformed
from nonlin.torch._step import Needs, Params, Step, recorder
from nonlin.torch._transforms import Derivative

Tensors = Sequence[Any]


class Calculus:
    """An op's steps. `forward` keeps what PyTorch keeps; `exact` keeps the input where it can."""

    forward: Step
    exact: Step

    def __init__(self, op: nonlin.Op) -> None:
        self.op = op
        self.names = NAMES[op.name]

    def _require_native(self, order: int) -> None:
        if not self.names.is_native:
            raise NotImplementedError(
                f"{self.op.name}: derivatives go up to order {order}, and PyTorch has no such op "
                "to take higher ones from; write it with PyTorch's own ops"
            )


class Pointwise(Calculus):
    """Derivatives of order k are `grad * f^(k)(x)`: kernels to the third, and then PyTorch's."""

    def __init__(self, op: nonlin.Op) -> None:
        super().__init__(op)
        self._singles = self._steps("backward", self._single_rule, self._transformed_single)
        self._pairs = self._steps("double_backward", self._pair_rule, self._unfused_pair)
        keeps_output = self.names.saves == "output"
        self.forward = self._forward_step(op.name, keeps_output)
        self.exact = self.forward
        if keeps_output:
            self.exact = self._forward_step(f"{op.name}.exact_tails", False)
        if self.names.from_output is not None:
            self._from_output = Step(
                f"{op.name}_backward_from_output",
                op.passes["backward_from_output"],
                self._from_output_rule,
                self._standard_from_output,
            )
        if self.names.inplace:
            title = f"Nonlin{self.names.module}InPlace"
            self.record_in_place = recorder(title, self._overwrite, self._overwrite_rule)

    def derivative(self, order: int, grad: Tensor, x: Tensor, params: Params) -> Any:
        """Return `grad * f^(order)(x)`."""
        if order in self._singles:
            return self._singles[order]((grad, x), params)
        self._require_native(len(self._singles))
        return grad * nth_derivative(lambda t: self.names.standard(t, *params), order, x)

    def from_output(self, grad: Tensor, y: Tensor, params: Params) -> Any:
        """Return `grad * f'(x)`, given `y = f(x)`."""
        # A further derivative must flow through y, but the kernels give those in x.
        if torch.is_grad_enabled():
            return self._standard_from_output((grad, y), params)
        return self._from_output((grad, y), params)

    def _steps(self, name: str, rule: Any, transformed: Any) -> dict[int, Step]:
        kernel = self.op.passes[name]
        return {
            order: Step(
                f"{self.op.name}_{name}" + f".order{order}" * (order > 1),
                kernel,
                partial(rule, order),
                partial(transformed, order),
                order=order,
            )
            for order in range(1, kernel.max_order + 1)
        }

    def _forward_step(self, name: str, keeps_output: bool) -> Step:
        first = self._singles[1]

        def rule(saved: Tensors, cotangents: Tensors, params: Params, _: Needs) -> Gradients:
            if keeps_output:
                return (self.from_output(cotangents[0], saved[0], params),)
            return (first((cotangents[0], saved[0]), params),)

        def transformed(tensors: Tensors, params: Params) -> Any:
            return Derivative(self, step, 0, params)(*tensors)

        step = Step(
            name,
            self.op,
            rule,
            transformed,
            keeps_output=keeps_output,
            slope=self.op.passes["backward_from_output" if keeps_output else "backward"],
            contiguous=self.names.contiguous,
        )
        return step

    def _transformed_single(self, order: int, tensors: Tensors, params: Params) -> Any:
        return Derivative(self, self._singles[order], order, params)(*tensors)

    def _pair(self, order: int, tensors: Tensors, params: Params, needs: Needs) -> Any:
        """Return `(a * f^(order)(x), a * b * f^(order + 1)(x))` for the tensors `(a, b, x)`."""
        if order in self._pairs and not is_transformed():
            return self._pairs[order](tensors, params, needs)
        return self._unfused_pair(order, tensors, params, needs)

    def _unfused_pair(
        self, order: int, tensors: Tensors, params: Params, needs: Needs = (True, True)
    ) -> Gradients:
        a, b, x = tensors
        return (
            self.derivative(order, a, x, params) if needs[0] else None,
            self.derivative(order + 1, a * b, x, params) if needs[1] else None,
        )

    def _single_rule(
        self, order: int, saved: Tensors, cotangents: Tensors, params: Params, needs: Needs
    ) -> Any:
        return self._pair(order, (cotangents[0], *saved), params, needs)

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

    def _standard_from_output(self, tensors: Tensors, params: Params) -> Any:
        assert self.names.from_output is not None
        return self.names.from_output(*tensors, *params)

    def _from_output_rule(
        self, saved: Tensors, cotangents: Tensors, params: Params, _: Needs
    ) -> Gradients:
        return pull_back(lambda *t: (self._standard_from_output(t, params),), saved, cotangents)

    def _overwrite(self, ctx: Any, x: Tensor, copy: Tensor | None, params: Params) -> Tensor:
        self.op(x, *params, out=x)
        ctx.mark_dirty(x)
        ctx.save_for_backward(x if copy is None else copy)
        ctx.params, ctx.keeps_output = params, copy is None
        return x

    def _overwrite_rule(self, ctx: Any, grad: Tensor) -> Gradients:
        (saved,) = ctx.saved_tensors
        if ctx.keeps_output:
            return self.from_output(grad, saved, ctx.params), None, None
        return self.derivative(1, grad, saved, ctx.params), None, None


def _add_product(total: Tensor | None, a: Tensor, b: Tensor) -> Tensor:
    return a * b if total is None else torch.addcmul(total, a, b)


class SecondOrder(Calculus):
    """Weighted, gated and row ops: kernels to the second derivative, and then PyTorch's."""

    def __init__(self, op: nonlin.Op) -> None:
        super().__init__(op)
        self._keeps_output = self.names.saves == "output"
        first, second = (name for name in op.passes if name != "forward")
        self.forward = self.exact = Step(
            op.name,
            op,
            self._forward_rule,
            lambda tensors, params: self.names.standard(*tensors, *params),
            keeps_output=self._keeps_output,
            slope=op.passes[first] if len(op.inputs) == 1 else None,
            contiguous=self.names.contiguous,
        )
        self._first = Step(
            f"{op.name}_{first}",
            op.passes[first],
            self._first_rule,
            lambda tensors, params: _bare(self._standard_first(tensors, params)),
        )
        self._second = Step(
            f"{op.name}_{second}", op.passes[second], self._second_rule, self._standard_second
        )
        self._count = len(op.inputs)

    def _forward_rule(
        self, saved: Tensors, cotangents: Tensors, params: Params, needs: Needs
    ) -> Any:
        if self._count == 1:
            return (self._first((*cotangents, *saved), params),)
        return self._first((*cotangents, *saved), params, needs)

    def _first_rule(self, saved: Tensors, cotangents: Tensors, params: Params, needs: Needs) -> Any:
        return self._second((*cotangents, *saved), params, needs)

    def _second_rule(
        self, saved: Tensors, cotangents: Tensors, params: Params, _: Needs
    ) -> Gradients:
        self._require_native(2)
        return pull_back(lambda *t: self._standard_second(t, params), saved, cotangents)

    def _standard_first(self, tensors: Tensors, params: Params) -> Gradients:
        if self.names.from_output is not None:
            return (self.names.from_output(*tensors, *params),)
        return pull_back(lambda *t: (self.names.standard(*t, *params),), tensors[1:], tensors[:1])

    def _standard_second(self, tensors: Tensors, params: Params) -> Gradients:
        cotangents, inputs = tensors[: self._count], tensors[self._count :]
        return pull_back(lambda *t: self._standard_first(t, params), inputs, cotangents)


def _bare(results: Gradients) -> Any:
    return results if len(results) > 1 else results[0]


CALCULI: dict[str, Calculus] = {
    name: (Pointwise if op.family == "pointwise" else SecondOrder)(op)
    for name, op in nonlin.ops.items()
}
