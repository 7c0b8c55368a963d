"""A pass of an op with its derivative, and the two ways in which autograd can record it.

Plain eager calls go through an `autograd.Function`. Whatever traces or intercepts gets an operator,
`torch.ops.nonlin.*`, which costs several times as much to call.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from nonlin import Argument, Pass
from nonlin.torch._standard import Gradients
from nonlin.torch._state import REFUSALS, RUN, gate, is_transformed

Params = tuple[Any, ...]
Needs = tuple[bool, ...]
# (saved tensors, cotangents, params, which inputs need a gradient) -> a gradient per input
Rule = Callable[[Sequence[Any], Sequence[Any], Params, Needs], Gradients]

_library = torch.library.Library("nonlin", "DEF")  # type: ignore[no-untyped-call]
_SCHEMA_TYPES = {"real": "float", "dim": "int", "choice": "str"}


def recorder(name: str, forward: Callable[..., Any], backward: Callable[..., Any]) -> Any:
    """Return the `apply` of a new `autograd.Function`, without the wrapper for `torch.func`."""
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function = type(name, (torch.autograd.Function,), methods)
    return vars(torch._C._FunctionBase)["apply"].__get__(None, function)


class Step:
    """One kernel as a differentiable function.

    Args:
        name: The operator's name, with an overload's after a dot.
        kernel: The pass.
        rule: Its derivative.
        transformed: `(tensors, params) -> results`, for `torch.func` and forward mode.
        order: The pass's `order`.
        keeps_output: Whether `rule` takes the result, rather than the inputs.
        contiguous: Whether the result is contiguous, rather than laid out as the input.
        slope: For a function of one tensor, the kernel that `rule` comes to in a plain backward.
    """

    def __init__(
        self,
        name: str,
        kernel: Pass,
        rule: Rule,
        transformed: Callable[[Sequence[Any], Params], Any],
        *,
        order: int = 1,
        keeps_output: bool = False,
        contiguous: bool = False,
        slope: Pass | None = None,
    ) -> None:
        self.kernel = kernel
        self.rule = rule
        self.transformed = transformed
        self.keeps_output = keeps_output
        self.contiguous = contiguous
        self.launch: Callable[..., Any] = partial(kernel, order=order) if order > 1 else kernel
        self.record = self._define_function(name, slope)
        self.operator = self._define_operator(name)

    def __call__(self, tensors: Sequence[Any], params: Params, needs: Needs | None = None) -> Any:
        """Run it by the cheapest route. Of several results, one not needed may be None."""
        if not is_dynamo_compiling() and (verdict := gate(*tensors)):
            try:
                if verdict != RUN:
                    return self.record(*tensors, (params, needs))
                if needs is None:
                    return self.launch(*tensors, *params)
                return self.launch(*tensors, *params, needs=needs)
            except REFUSALS:
                pass  # Meta, batched and all-zero tensors have no memory. A true error recurs.
        if is_transformed():
            return self.transformed(tensors, params)
        return self.operator(*tensors, *params)

    def _define_function(self, name: str, slope: Pass | None) -> Any:
        launch, rule, keeps_output = self.launch, self.rule, self.keeps_output
        is_single = len(self.kernel.outputs) == 1

        def forward(ctx: Any, *arguments: Any) -> Any:
            tensors = arguments[:-1]
            ctx.params, needs = arguments[-1]
            if is_single:
                results = launch(*tensors, *ctx.params)
            else:
                results = launch(*tensors, *ctx.params, needs=needs)
                ctx.set_materialize_grads(False)
            if keeps_output:
                ctx.save_for_backward(results)
            else:
                ctx.save_for_backward(*tensors)
            return results

        def backward(ctx: Any, *cotangents: Any) -> Gradients:
            needs = ctx.needs_input_grad[:-1]
            return *rule(ctx.saved_tensors, cotangents, ctx.params, needs), None

        title = name.title().replace("_", "").replace(".", "")
        if slope is None:
            return recorder(f"Nonlin{title}", forward, backward)
        return recorder(f"Nonlin{title}", *self._unary_methods(slope))

    def _unary_methods(self, slope: Pass) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """The commonest case, with as few Python frames as it can have."""
        launch, rule, keeps_output = self.launch, self.rule, self.keeps_output

        def forward(ctx: Any, x: Tensor, settings: tuple[Params, None]) -> Any:
            ctx.params = params = settings[0]
            y = launch(x, *params)
            ctx.to_save = (y if keeps_output else x,)
            return y

        def backward(ctx: Any, grad: Tensor) -> Gradients:
            saved = ctx.saved_tensors
            if not is_dynamo_compiling() and gate(grad, saved[0]) == RUN:
                try:
                    return slope(grad, saved[0], *ctx.params), None
                except REFUSALS:
                    pass
            return *rule(saved, (grad,), ctx.params, (True,)), None

        return forward, backward

    def _define_operator(self, name: str) -> Any:
        kernel, count = self.kernel, len(self.kernel.inputs)
        arguments = [f"Tensor{'?' * tensor.optional} {tensor.name}" for tensor in kernel.inputs]
        arguments += [f"{_SCHEMA_TYPES[param.kind]} {param.name}" for param in kernel.params]
        results = ", ".join("Tensor" for _ in kernel.outputs)
        schema = f"{name}({', '.join(arguments)}) -> ({results})"
        _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))  # type: ignore[no-untyped-call]
        _library.impl(name, self._compute, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
        _library.impl(name, self._allocate, "Meta")  # type: ignore[no-untyped-call]

        def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
            ctx.params = inputs[count:]
            ctx.save_for_backward(*((output,) if self.keeps_output else inputs[:count]))
            ctx.set_materialize_grads(len(kernel.outputs) == 1)

        def backward(ctx: Any, *cotangents: Any) -> Gradients:
            needs = tuple(ctx.needs_input_grad[:count])
            gradients = self.rule(ctx.saved_tensors, cotangents, ctx.params, needs)
            wanted = (d if need else None for d, need in zip(gradients, needs, strict=True))
            return *wanted, *(None for _ in ctx.params)

        torch.library.register_autograd(
            f"nonlin::{name}", backward, setup_context=setup_context, lib=_library
        )
        packet, _, overload = name.partition(".")
        return getattr(getattr(torch.ops.nonlin, packet), overload or "default")

    def _compute(self, *arguments: Any) -> Any:
        # Compiled code relies on the strides that `_allocate` gives. The kernel's own results,
        # which get huge pages, are sure to have those only beside a dense input.
        out = tuple(
            None if self._keeps_strides(output, arguments) else self._empty(output, arguments)
            for output in self.kernel.outputs
        )
        with torch.no_grad():
            return self.launch(*arguments, out=out)

    def _keeps_strides(self, output: Argument, arguments: tuple[Any, ...]) -> bool:
        like = arguments[output.like]
        if output.role == "half" or like.numel() == 0:
            return False
        if self.contiguous:
            return like.is_contiguous() and 1 not in like.shape
        return bool(like.is_contiguous() or like.is_contiguous(memory_format=torch.channels_last))

    def _allocate(self, *arguments: Any) -> Any:
        results = tuple(self._empty(output, arguments) for output in self.kernel.outputs)
        return results if len(results) > 1 else results[0]

    def _empty(self, output: Argument, arguments: tuple[Any, ...]) -> Tensor:
        like: Tensor = arguments[output.like]
        if output.role == "half" and self.kernel.inputs[output.like].role == "data":
            dim = arguments[len(self.kernel.inputs)]
            like = like.narrow(dim, 0, like.shape[dim] // 2)
        return like.new_empty(like.shape) if self.contiguous else torch.empty_like(like)
