"""Follows each activation's result through a model's code, to the layers that take it.

It decides which methods look for a recipe, and what the report claims. No result rests on it,
except that it stays away from code that may write through `.data`.
"""

import inspect
import re
from types import FunctionType
from typing import Any, NamedTuple

from torch import nn

from nonlin.torch._call import OPS
from nonlin.torch._function import Function
from nonlin.torch._patch import gates, mentions, recipes, recompute
from nonlin.torch._patch.formulas import Formula
from nonlin.torch._patch.functions import flow_of, resolve
from nonlin.torch._patch.plans import Plan
from nonlin.torch._patch.recompute import CONVOLUTIONS, DROPOUTS, Saving

_CASTS = {"to", "float", "half", "bfloat16", "type_as", "clone", "contiguous"}
_VIEWS = {"view", "reshape", "flatten", "transpose", "permute", "unsqueeze", "squeeze", "t"}
_PRODUCTS = re.compile(r"^(linear|matmul|einsum|conv(_transpose)?\dd)$|mm$")


class _Source(NamedTuple):
    """The op that made a tensor, and could make it again."""

    op: str
    is_certain: bool = True
    is_kept: bool = False  # By that op anyway, so that there is nothing to gain.
    is_direct: bool = True  # No view, cast or dropout stands between.


class Found(NamedTuple):
    module: nn.Module
    saving: Saving
    op: str | None  # If it would now save that op's result.


def _is_linear(module: nn.Module) -> bool:
    """A Linear, or a layer like GPT-2's Conv1D, which is one with its weight transposed."""
    weight = module._parameters.get("weight")
    if weight is None or nn.parameter.is_lazy(weight):
        return isinstance(module, nn.Linear)
    return weight.dim() == 2 and "bias" in module._parameters and not module._modules


def _is_layer(module: nn.Module) -> bool:
    return isinstance(module, CONVOLUTIONS) or _is_linear(module)


def _source_of(formula: Formula | None) -> _Source:
    if formula is None:
        return _Source("its activation", is_certain=False)
    saves = OPS[formula.op].twin.saves
    keeps_output = saves == "output" or (saves == "output_in_place" and formula.inplace)
    return _Source(formula.op, is_kept=keeps_output and not formula.exact_tails)


def _dropped(x: _Source | None, p: Any) -> _Source | None:
    return x if x is None or p == 0 else x._replace(is_kept=False, is_direct=False)


def _trains(module: nn.Module) -> bool:
    return any(each.requires_grad for name, each in module.named_parameters() if "bias" not in name)


class Consumers:
    """`found` has each such method, by its module's id and its name."""

    def __init__(self, model: nn.Module, plans: dict[tuple[int, str], Plan]) -> None:
        self.found: dict[tuple[int, str], Found] = {}
        self._plans = plans
        self._results: dict[object, _Source | None] = {}
        modules = list(model.modules())
        # A block's activation often feeds the next block's convolution, through a loop.
        if not any(mentions.may_write_unseen(each) or each._forward_hooks for each in modules):
            for each in modules:
                if isinstance(each, CONVOLUTIONS):
                    self._add(each, Saving.SOURCE)
        for module in modules:
            for name in mentions.running_methods(type(module)):
                self._result(module, name, ())

    def _add(
        self, module: nn.Module, saving: Saving, x: _Source | None = None, name: str = "forward"
    ) -> None:
        saves = x and x.is_certain and not x.is_kept and _trains(module)
        if saves or self.found.get((id(module), name), (None,) * 3)[2] is None:
            self.found[id(module), name] = Found(module, saving, x.op if x and saves else None)

    def _result(
        self, module: nn.Module, name: str, inputs: tuple[_Source | None, ...]
    ) -> _Source | None:
        key = id(module), name, inputs if any(inputs) else ()
        if key not in self._results:
            self._results[key] = None  # For a method that calls itself.
            self._results[key] = self._run(module, name, inputs)
        return self._results[key]

    def _run(
        self, module: nn.Module, name: str, inputs: tuple[_Source | None, ...]
    ) -> _Source | None:
        plan, x = self._plans.get((id(module), name)), inputs[0] if inputs else None
        function = inspect.getattr_static(type(module), name, None)
        # A hook may change the result, and a write through `.data` leaves no trace.
        if mentions.may_write_unseen(module) or (module._forward_hooks and not _is_layer(module)):
            return None
        if plan and plan.formula:
            return _source_of(plan.formula)
        if plan and plan.elementwise:
            return _Source(plan.elementwise.op, is_direct=plan.elementwise.returns_result)
        if function is nn.PReLU.forward and plan:
            return _Source("prelu")
        if isinstance(module, DROPOUTS):
            if x and not module.inplace:
                self._add(module, Saving.SOURCE)
            return None if module.inplace and module.p else _dropped(x, module.p)
        if function is nn.Sequential.forward:
            for layer in module._modules.values():
                x = None if layer is None else self._result(layer, "forward", (x,))
            return x
        is_wrapper = hasattr(module, "in_features") or "base_layer" in module._modules
        if x and name == "forward" and (_is_layer(module) or is_wrapper):
            self._consume(module, x)
            return None
        if name == "forward" and hasattr(type(module), "_apply_gate"):
            # Transformers runs such experts in one of several functions of its own.
            self._add(module, Saving.CONSUMER, self._result(module, "_apply_gate", ()))
        return (
            self._follow(module, name, function, inputs) if type(function) is FunctionType else None
        )

    def _follow(
        self, module: nn.Module, name: str, function: Any, inputs: tuple[_Source | None, ...]
    ) -> _Source | None:
        plan, inner = self._plans.get((id(module), name)), inspect.unwrap(function)
        flow, known = flow_of(function), dict[int, _Source | None]()

        known |= {id(flow.parameters.get(i, flow)): each for i, each in enumerate(inputs, 1)}

        def source(value: Any) -> _Source | None:
            return known.get(id(value))

        for site in plan.sites if plan else ():
            known[id(site.call)] = made = _source_of(site.formula)
            if site.product is not None:
                op = site.formula and gates.gated_op(site.formula)
                callee = resolve(module, inner, site.call.callee)
                is_hooked = isinstance(callee, nn.Module) and bool(callee._forward_hooks)
                known[id(site.product)] = _Source(op or made.op, made.is_certain and not is_hooked)
        for value in flow.results:
            if value.opname == "@" and (x := next(filter(None, map(source, value.sources)), None)):
                self._add(module, Saving.CONSUMER, x, name)
            if value.callee is None or not value.callee.path or id(value) in known:
                continue
            callee, path = resolve(module, inner, value.callee), value.callee.path
            given = tuple(map(source, value.args[: len(value.args) - len(value.keywords)]))
            owner = (
                path[0]
                if len(path) == 2
                else flow.parameters.get(path[1] if len(path) == 3 else "")
            )
            x = next(filter(None, (source(owner), *given)), None)
            if isinstance(callee, nn.Module):
                known[id(value)] = self._result(callee, "forward", given)
            elif type(callee) is Function:
                is_repeatable = recipes.is_repeatable(OPS[callee.key].kernels.forward)
                known[id(value)] = _Source(callee.op.name) if is_repeatable else None
            elif path[:2] == ("argument", 0) and len(path) == 3:
                known[id(value)] = self._result(module, path[2], given)
            elif x is None:
                continue
            elif path[-1].endswith("_"):
                known[id(owner if source(owner) else value.args[0])] = None  # Changed in place.
            elif path[-1] in _CASTS | _VIEWS and source(owner):
                # A cast under a condition, as T5 has, is for the rare case.
                known[id(value)] = x if flow.is_conditional(value) else x._replace(is_direct=False)
            elif callee is nn.functional.dropout:
                p = [
                    v
                    for k, v in zip(value.keywords[::-1], value.args[::-1], strict=False)
                    if k == "p"
                ]
                known[id(value)] = _dropped(
                    x, resolve(module, inner, next(iter(p or value.args[1:]), None))
                )
            elif _PRODUCTS.search(path[-1]):
                self._add(module, Saving.CONSUMER, x, name)
        results = set(map(source, flow.returns))
        return results.pop() if len(results) == 1 else None

    def _consume(self, outer: nn.Module, x: _Source) -> None:
        """A wrapper such as LoRA's passes its input on, perhaps cast and dropped."""
        width = _width(outer) or _width(outer._modules.get("base_layer"))
        for each in outer.modules():
            if isinstance(each, DROPOUTS):
                self._add(each, Saving.SOURCE)
                x = _dropped(x, each.p) or x
        for layer in filter(_is_layer, outer.modules()):
            if (layer is outer or _width(layer) == width) and not mentions.may_write_unseen(layer):
                is_certain = x.is_certain and not (
                    _may_pad(layer) or recompute.has_pre_hooks(layer)
                )
                saving = Saving.SOLE_LINEAR if layer is outer and x.is_direct else Saving.SOURCE
                self._add(layer, saving, x._replace(is_certain=is_certain))


def _may_pad(layer: Any) -> bool:
    """A convolution that pads its input first saves the copy."""
    if not isinstance(layer, CONVOLUTIONS):
        return False
    is_stock = any(type(layer).forward is each.forward for each in CONVOLUTIONS)
    sizes = zip(layer.kernel_size, layer.dilation, strict=True)
    is_uneven = layer.padding == "same" and any((k - 1) * d % 2 for k, d in sizes)
    return not is_stock or is_uneven or layer.padding_mode != "zeros"


def _width(layer: Any) -> int | None:
    return getattr(layer, "in_features", None) or getattr(layer, "in_channels", None)
