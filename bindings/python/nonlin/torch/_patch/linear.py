"""A Linear whose input comes back from the activation's backward pass, at no further pass.

Its node works out its input's gradient, runs the activation's `backward_and_value` on that, and
uses the value for its weight's gradient. It leaves the other results with the activation's node,
which takes them only if the gradient that reaches it is that very one.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from nonlin.torch import _private
from nonlin.torch._patch import recipes
from nonlin.torch._route import AUTOGRAD, route_of

LEAST_ELEMENTS = 1 << 17  # A smaller input is recomputed in less time than this node costs.
_FORWARD, _LINEAR = nn.Linear.forward, nn.functional.linear


def run(module: nn.Module, function: Any, x: Tensor, recipe: recipes.Recipe) -> Tensor | None:
    """None if the Linear's own code is to run."""
    if function is not _FORWARD or nn.functional.linear is not _LINEAR or _private.is_autocasting():
        return None
    weight, bias = module._parameters.get("weight"), module._parameters.get("bias")
    if weight is None or module.weight is not weight or module.bias is not bias:
        return None
    if not weight.requires_grad or route_of((x, weight, bias)) != AUTOGRAD or weight.dim() != 2:
        return None
    if (
        x.numel() < LEAST_ELEMENTS
        or not x.is_contiguous()
        or (bias is not None and bias.dim() != 1)
    ):
        return None
    node: Any = x.grad_fn
    inputs = recipes.inputs_of(node)
    if inputs is None or hasattr(node, "nonlin_version") or node.nonlin_call[0].with_value is None:
        return None
    # Later hooks go to the table that this makes.
    x.register_hook(lambda _: None).remove()  # type: ignore[no-untyped-call]
    # Only of a node that is no leaf's can backward ask whether its gradient is wanted.
    result: Tensor = _apply(x, weight.t(), bias, (inputs, x._backward_hooks))
    recipes.swap(_private.every_raw_saved(result.grad_fn)[0], recipe)
    return result


_freed = (-1, 0)  # A backward pass, and the bytes of its largest such Linear's input so far.


def _has_room(d_x: Tensor) -> bool:
    """The one pass holds all its results at once, which must not raise the step's peak.

    That comes as backward starts. There is room once a Linear as large has freed its activation.
    """
    global _freed
    if torch.is_grad_enabled() or _private.keeps_graph():
        return False
    task = _private.graph_task()
    before = _freed[1] if _freed[0] == task else 0
    _freed = task, max(before, d_x.nbytes)
    return before >= d_x.nbytes


class NonlinLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, transposed: Tensor, bias: Tensor | None, kept: Any) -> Tensor:
        ctx.inputs, ctx.hooks = kept
        ctx.weight = transposed, transposed._version  # Saved apart, so as to be had without x.
        ctx.save_for_backward(x)
        return _LINEAR(x, transposed.t(), bias).detach()  # A view could not be changed in place.

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        rows = grad.reshape(-1, grad.shape[-1])
        x: Any = None
        source: Any = None
        needs_x = needs_weight = True
        inputs = None
        if not is_dynamo_compiling():
            (source, _), (weight_node, _) = ctx.next_functions[:2]
            needs_x, needs_weight = map(_private.will_run, (source, weight_node))
            inputs, ctx.inputs = None if ctx.hooks else ctx.inputs, None
        d_x = (
            (rows @ recipes.unchanged(*ctx.weight).t()).view(*grad.shape[:-1], -1)
            if needs_x
            else None
        )
        if inputs and d_x is not None and needs_weight and _has_room(d_x):
            saved = tuple(each() for each in inputs)
            x = source.nonlin_call[0].run_ahead(source, d_x, saved)
        if x is None and needs_weight:
            (x,) = ctx.saved_tensors
        d_weight = (rows.t() @ x.reshape(len(rows), -1)).t() if needs_weight else None
        return d_x, d_weight, rows.sum(0) if ctx.needs_input_grad[2] else None, None


_private.hide_from_dynamo(NonlinLinear.backward)
_apply = _private.direct_apply(NonlinLinear)
