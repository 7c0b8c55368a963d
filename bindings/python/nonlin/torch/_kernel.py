"""A pass of the engine as a differentiable function of tensors, on every route."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from nonlin import Argument, Op, Pass
from nonlin._infer import TensorType, output_types
from nonlin.torch import _private
from nonlin.torch._packed import packed_gradients
from nonlin.torch._route import (
    AUTOGRAD,
    ENGINE,
    OPERATOR,
    STANDARD,
    TRANSFORM,
    remember,
    repeat,
    route_of,
)
from nonlin.torch._standard import Gradients, pull_back

Tensors = tuple[Any, ...]
Params = tuple[Any, ...]
Needs = tuple[bool, ...]
# (saved tensors, cotangents, params, which inputs need a gradient) -> a gradient per input
Rule = Callable[[Tensors, Tensors, Params, Needs], Gradients]

library: Any = torch.library.Library("nonlin", "DEF")  # type: ignore[no-untyped-call]
_SCHEMA_TYPES = {"real": "float", "dim": "int", "choice": "str"}


def autograd_function(
    name: str,
    forward: Callable[..., Any],
    backward: Callable[..., Any],
    eager_backward: Callable[..., Any] | None = None,
) -> Any:
    """Return the `apply` of a new `autograd.Function`, whose name shows in graphs and profiles.

    `eager_backward` gives what `backward` does, by short cuts that compiled autograd cannot trace.
    """
    title = "Nonlin" + name.title().replace("_", "").replace(".", "")
    # Dynamo's guard on the saved tensors would unpack them, which a checkpoint allows only once.
    for each in (backward, eager_backward or backward):
        _private.hide_from_dynamo(each)
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function = type(title, (torch.autograd.Function,), methods)
    _private.set_direct_backward(function, eager_backward or backward)
    return _private.direct_apply(function)


def define_operator(name: str, engine: Pass) -> Any:
    """Declare `torch.ops.nonlin.<name>`, with a pass's signature. An overload follows a dot."""
    pairs = [(f"Tensor{'?' * tensor.optional}", tensor.name) for tensor in engine.inputs]
    pairs += [(_SCHEMA_TYPES[param.kind], param.name) for param in engine.params]
    is_defined = name.startswith("defined_")  # Its author's names may mean something in a schema.
    arguments = [f"{kind} {f'a{i}' if is_defined else own}" for i, (kind, own) in enumerate(pairs)]
    results = ", ".join("Tensor" for _ in engine.outputs)
    library.define(
        f"{name}({', '.join(arguments)}) -> ({results})", tags=(torch.Tag.pt2_compliant_tag,)
    )
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.nonlin, packet), overload or "default")


def type_of(x: Tensor) -> TensorType:
    """Return a tensor's dtype and shape, as the engine's inference takes them."""
    return TensorType(str(x.dtype).removeprefix("torch."), x.shape)


def _with_extras(engine: Pass, *arguments: Any, out: Any = None, needs: Needs = ()) -> Any:
    """Run a pass on all its inputs and then its parameters. A result that is not needed is None."""
    names, count = [extra.name for extra in engine.extras], len(engine.inputs)
    if len(engine.outputs) > 1:
        needs = needs or (True,) * len(engine.outputs)
        results = engine(*arguments, **dict(zip(names, needs[1:], strict=True)), out=out)
        found = iter(results if any(needs[1:]) else [results])
        return tuple([next(found) if need else None for need in needs])
    first = count - len(names)
    extras = dict(zip(names, arguments[first:count], strict=True))
    return engine(*arguments[:first], *arguments[count:], **extras, out=out)


class Kernel:
    """One pass, with its derivative and its standard form.

    Args:
        name: The operator's name.
        engine: The pass.
        standard: The same in PyTorch's own ops, of `(*tensors, *params)`.
        rule: Its derivative. With none, the standard form is differentiated.
        first: The kernel that `rule` comes to, on the cotangent and what was saved, if it is one.
        order: The pass's `order`.
        dtype: That of its result, where it is not the one that the engine infers.
        keeps_output: Whether `rule` takes the result, rather than the inputs.
        contiguous: Whether the result is contiguous, rather than laid out as the input.
        diagonal: Whether it has one result, whose elements depend on their own inputs alone.
    """

    def __init__(
        self,
        name: str,
        engine: Pass,
        standard: Callable[..., Any],
        rule: Rule | None = None,
        *,
        first: "Kernel | None" = None,
        order: int = 1,
        dtype: torch.dtype | None = None,
        keeps_output: bool = False,
        contiguous: bool = False,
        diagonal: bool = False,
    ) -> None:
        self.engine = engine
        self.standard = standard
        self.rule = rule or self._standard_rule
        self.keeps_output = keeps_output
        self.contiguous = contiguous
        self.diagonal = diagonal
        self.launch: Callable[..., Any] = partial(engine, order=order) if order > 1 else engine
        if dtype is not None:
            self.launch = partial(engine, dtype=dtype)
        if engine.extras:
            self.launch = partial(_with_extras, engine)
        self._dtype = dtype
        self._index = next((i for i, x in enumerate(engine.inputs) if x.dtype == "index"), None)
        self._data = [i for i, x in enumerate(engine.inputs) if x.role in ("data", "half")]
        passes = engine.passes if isinstance(engine, Op) and not keeps_output else {}
        self.with_value = passes.get("backward_and_value")
        self._packable = passes.get("backward") if self._data == [0, 1] else None
        self.cache: dict[bytes, Any] = {}
        self._record = self._define_function(name, first)
        self._operator = define_operator(name, engine)
        library.impl(name, self._compute, "CompositeExplicitAutograd")
        library.impl(name, self._allocate, "Meta")
        torch.library.register_autograd(
            f"nonlin::{name}", self._operator_backward, setup_context=self._setup, lib=library
        )

    def call(self, tensors: Tensors, params: Params, needs: Needs = ()) -> Any:
        """Run a derivative's pass. Of several results, one that is not needed may be None."""
        if is_dynamo_compiling():  # Compiled autograd.
            return self._operator(*tensors, *params)
        result = repeat(self.cache, tensors, params + needs)
        if result is not None:
            return result
        # Saved-tensor hooks may give back another dtype, which PyTorch's backward ops promote.
        dtypes = {tensors[i].dtype for i in self._data if tensors[i] is not None}
        return self.run(
            self._route(tensors) if len(dtypes) == 1 else STANDARD, tensors, params, needs
        )

    def _route(self, tensors: Tensors) -> int:
        if (at := self._index) is None:
            return route_of(tensors)
        return route_of(tensors[:at] + tensors[at + 1 :], tensors[at])

    def run(self, route: int, tensors: Tensors, params: Params, needs: Needs = ()) -> Any:
        """Take the route. The caller has checked the arguments, so like ones need no check."""
        if route == OPERATOR:
            return self._operator(*tensors, *params)
        if route == TRANSFORM and self.diagonal:
            return _Transformable.apply(_Call(self, params), *tensors)
        if route > AUTOGRAD:
            return self.standard(*tensors, *params)
        launch: Any = (
            self.launch if not self.contiguous or tensors[0].is_contiguous() else self._compute
        )
        if needs and not all(needs):
            launch = partial(launch, needs=needs)
        function, rest = (
            (launch, params) if route == ENGINE else (self._record, ((self, params, launch),))
        )
        remember(self.cache, tensors, params + needs, function, rest)
        return function(*tensors, *rest)

    def run_ahead(self, node: Any, grad: Tensor, saved: Tensors) -> Tensor | None:
        """Work out what this kernel's node will give for `grad`, and return its result again."""
        if not self._suits_engine(grad, saved):
            return None
        *gradients, result = self._run_backward(self.with_value, node, grad, saved)
        node.nonlin_ahead = grad, grad._version, gradients
        return result  # type: ignore[no-any-return]

    def _suits_engine(self, grad: Tensor, saved: Tensors) -> bool:
        agree = all(saved[i].dtype == grad.dtype for i in self._data)
        return agree and route_of((grad, *saved)) == ENGINE

    def _run_backward(self, engine: Any, node: Any, grad: Tensor, saved: Tensors) -> Any:
        """A backward pass, which writes a packed input's gradient whole."""
        rest = len(engine.outputs) - len(saved)
        needs = (*node.needs_input_grad[: len(saved)], *[True] * rest)
        parts = packed_gradients(node, grad) if self._packable else None
        out = parts and (*parts, *[None] * (len(needs) - 2))
        return engine(grad, *saved, *node.nonlin_call[1], out=out, needs=needs)

    def _standard_rule(self, saved: Tensors, cotangents: Tensors, params: Params, _: Needs) -> Any:
        return pull_back(lambda *tensors: self.standard(*tensors, *params), saved, cotangents)

    def _define_function(self, name: str, first: "Kernel | None") -> Any:
        rule, keeps_output, is_single = self.rule, self.keeps_output, len(self.engine.outputs) == 1
        packable, cache = self._packable, first and first.cache

        def forward(ctx: Any, *arguments: Any) -> Any:
            tensors = arguments[:-1]
            _, params, launch = ctx.nonlin_call = arguments[-1]
            result = launch(*(tensors + params))
            if not is_single:
                ctx.set_materialize_grads(False)
            ctx.save_for_backward(*((result,) if keeps_output else tensors))
            return result

        def backward(ctx: Any, *cotangents: Any) -> Gradients:
            needs = ctx.needs_input_grad[:-1]
            return *rule(ctx.saved_tensors, cotangents, ctx.nonlin_call[1], needs), None

        def eager_backward(ctx: Any, *cotangents: Any) -> Gradients:
            saved, grad, state = ctx.saved_tensors, cotangents[0], ctx.__dict__
            params, ahead = state["nonlin_call"][1], state.pop("nonlin_ahead", None)
            if ahead and ahead[0] is grad and ahead[1] == grad._version:
                return *ahead[2], None
            if cache and (d_x := repeat(cache, cotangents + saved, params)) is not None:
                return d_x, None
            is_packed = packable and hasattr(ctx.next_functions[0][0], "nonlin_packing")
            if is_packed and self._suits_engine(grad, saved):
                return *self._run_backward(packable, ctx, grad, saved), None
            return *rule(saved, cotangents, params, ctx.needs_input_grad[:-1]), None

        return autograd_function(name, forward, backward, eager_backward)

    def _setup(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        count = len(self.engine.inputs)
        ctx.nonlin_call = self, inputs[count:], None
        ctx.save_for_backward(*((output,) if self.keeps_output else inputs[:count]))
        ctx.set_materialize_grads(len(self.engine.outputs) == 1)

    def _operator_backward(self, ctx: Any, *cotangents: Any) -> Gradients:
        params, needs = ctx.nonlin_call[1], tuple(ctx.needs_input_grad[: len(self.engine.inputs)])
        gradients = self.rule(ctx.saved_tensors, cotangents, params, needs)
        wanted = (d if need else None for d, need in zip(gradients, needs, strict=True))
        return *wanted, *(None for _ in params)

    def _compute(self, *arguments: Any) -> Any:
        # Compiled code relies on the strides that `_allocate` gives. The engine's own results,
        # which get huge pages, are sure to have those only beside a dense input.
        kept = [self._keeps_strides(output, arguments) for output in self.engine.outputs]
        out = None
        if not all(kept):
            out = tuple(None if k else y for k, y in zip(kept, self._empty(arguments), strict=True))
        with torch.no_grad():
            return self.launch(*arguments, out=out)

    def _keeps_strides(self, output: Argument, arguments: Sequence[Any]) -> bool:
        like = arguments[output.like]
        if output.role in ("half", "row") or like.numel() == 0:
            return False
        if self.contiguous:
            return like.is_contiguous() and 1 not in like.shape
        return bool(like.is_contiguous() or like.is_contiguous(memory_format=torch.channels_last))

    def _allocate(self, *arguments: Any) -> Any:
        results = self._empty(arguments)
        return results if len(results) > 1 else results[0]

    def _empty(self, arguments: Sequence[Any]) -> tuple[Tensor, ...]:
        count = len(self.engine.inputs)
        given = [None if x is None else type_of(x) for x in arguments[:count]]
        types = output_types(self.engine, given, arguments[count:])
        results = []
        for output, (name, shape) in zip(self.engine.outputs, types, strict=True):
            like, dtype = arguments[output.like], self._dtype or getattr(torch, name)
            if self.contiguous or output.role == "row":
                results.append(like.new_empty(shape, dtype=dtype))
            else:
                part = like.as_strided(shape, like.stride()) if output.role == "half" else like
                results.append(torch.empty_like(part, dtype=dtype))
        return tuple(results)


@dataclass(frozen=True)
class _Call:
    kernel: Kernel
    params: Params


class _Transformable(torch.autograd.Function):
    """A diagonal kernel under `torch.func` and forward mode. One rule serves both modes."""

    @staticmethod
    def forward(call: _Call, *tensors: Tensor) -> Any:
        return call.kernel.call(tensors, call.params)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.kernel, ctx.params = inputs[0].kernel, inputs[0].params
        saved = [output] if ctx.kernel.keeps_output else inputs[1:]
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        needs = ctx.needs_input_grad[1:]
        if grad is None:
            return None, *(None for _ in needs)
        return None, *ctx.kernel.rule(ctx.saved_tensors, (grad,), ctx.params, needs)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:
        # PyTorch turns forward mode off here, which would silently drop an outer level's tangents.
        with _private.enable_forward_mode(True):
            saved = tuple(dual.primal for dual in map(forward_ad.unpack_dual, ctx.saved_tensors))
            terms = []
            for i, tangent in enumerate(tangents):
                if tangent is not None:
                    vector, needs = (
                        tangent.to(saved[0].dtype),
                        [j == i for j in range(len(tangents))],
                    )
                    terms.append(ctx.kernel.rule(saved, (vector,), ctx.params, tuple(needs))[i])
            return sum(terms[1:], terms[0])

    @staticmethod
    def vmap(info: Any, dims: tuple[Any, ...], call: _Call, *tensors: Tensor) -> Any:
        batched = tuple(
            tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
            for tensor, dim in zip(tensors, dims[1:], strict=True)
        )
        return call.kernel.call(batched, call.params), 0
