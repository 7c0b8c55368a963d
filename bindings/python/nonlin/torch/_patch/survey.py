"""Decides which methods `patch` changes in a model, and writes the report. It changes nothing."""

from typing import Any

import torch
from torch import fx, nn

from nonlin.torch import _private
from nonlin.torch._function import Function
from nonlin.torch._patch import gates, mentions
from nonlin.torch._patch.bytecode import Value
from nonlin.torch._patch.consumers import Consumers
from nonlin.torch._patch.functions import UNKNOWN
from nonlin.torch._patch.heads import Head
from nonlin.torch._patch.methods import place_of
from nonlin.torch._patch.plans import Plan, plan_of
from nonlin.torch._patch.recompute import Saving
from nonlin.torch._patch.report import PatchEntry, PatchReport
from nonlin.torch._patch.sites import Hooks, Site
from nonlin.torch._patch.tracing import ACTIVATIONS, POINTWISE

_RANDOM = "nonlin's would draw other random numbers from the same seed"
_FAST_PATH = "; PyTorch's inference fast path keeps its own kernel"
_UNCALLED = "no method of the model is seen to call it; if other code does, nonlin's op runs"
_INLINED = "as part of the op of the module that calls it"
_OUT_OF_REACH = "it is called in a place or a way that `patch` does not reach"
_LOSS_STAYS = "the loss is left alone, as "
_NO_HEAD = "no `forward` is seen to call a Linear that is as wide as an Embedding's vocabulary"


class Survey:
    """`changes` has each method's module and plan. A layer that is to recompute has no plan."""

    def __init__(self, model: nn.Module, save_memory: bool, define: bool, loss: bool) -> None:
        self._define, self._loss, self._has_head = define, loss, False
        self._save_memory = save_memory
        self.savings: dict[tuple[int, str], Saving] = {}
        self._inlined: set[int] = set()
        self.report = PatchReport([], [], [], [])
        self.changes: dict[tuple[int, str], tuple[nn.Module, Plan | None]] = {}
        self._paths = {id(module): path for path, module in model.named_modules()}
        self._called = mentions.reachable(model, frozenset(), {id(model)})
        for module in model.modules():
            if not _is_nonlins(module):
                self._visit(module)
        if loss and not self._has_head:
            self._note("skipped", model, _LOSS_STAYS + _NO_HEAD)
        if save_memory:
            self._add_consumers(model)

    def _add_consumers(self, model: nn.Module) -> None:
        plans = {key: plan for key, (_, plan) in self.changes.items() if plan}
        for key, (module, _) in self.changes.items():
            if not mentions.may_write_unseen(module):
                self.savings[key] = Saving.SOURCE
        for key, (module, saving, op) in Consumers(model, plans).found.items():
            is_layer = saving != Saving.CONSUMER
            if place_of(module, key[1]) is None or (is_layer and key in plans):
                continue
            if key not in plans:
                self.changes[key] = module, None if is_layer else plan_of(module, key[1])
            self.savings[key] = saving
            if op is not None and id(module) in self._called:
                self._note("recomputed", module, f"recomputes {op}")

    def _note(
        self, section: str, module: nn.Module, detail: str, inner: str = "", was: str = ""
    ) -> None:
        path = ".".join(filter(None, [self._paths[id(module)], inner]))
        if id(module) in self._inlined:
            section, detail = "replaced", _INLINED
        entries = getattr(self.report, section)
        if entries and entries[-1].name == path:  # Another place in the same module.
            detail = "; ".join(dict.fromkeys([*entries.pop().detail.split("; "), detail]))
        entries.append(PatchEntry(path, was or type(module).__name__, detail))

    def _visit(self, module: nn.Module) -> None:
        is_activation = mentions.looks_like_an_activation(self._paths[id(module)], module)
        is_generated = isinstance(module, torch.jit.ScriptModule | fx.GraphModule)
        if is_activation and (is_generated or _private.missing):
            self._note("skipped", module, "its code, or this PyTorch, is not understood")
        left = dict.fromkeys(mentions.activations_in(type(module)), _OUT_OF_REACH)
        left = {k: v for k, v in left.items() if not hasattr(module, k) and not is_activation}
        if isinstance(module, nn.RNN | nn.RNNCell):
            left[module.nonlinearity] = "it is inside PyTorch's recurrent kernel"
        plans, saves = [], self._save_memory and not mentions.may_write_unseen(module)
        for name in (
            () if is_generated or _private.missing else mentions.running_methods(type(module))
        ):
            plans.append(plan := plan_of(module, name, self._define, self._loss, saves))
            self._has_head |= bool(plan.head or plan.no_head)
            if plan.no_head:
                self._note("skipped", module, _LOSS_STAYS + plan.no_head)
            is_whole = name == "forward" and (plan.twin or plan.formula or plan.elementwise)
            # An activation is judged as a whole, and not by its parts.
            has_parts = any(_is_gate(site) or not site.is_bare for site in plan.sites)
            has_parts = has_parts or bool(plan.head) or bool(plan.formula and plan.formula.split)
            has_hooks = bool(plan.hooks and plan.hooks.by_index)
            if is_whole or has_parts or ((plan.formula or has_hooks) and not is_activation):
                self._change(module, name, plan)
            elif is_activation and name == "forward":
                self._note(
                    "skipped", module, _RANDOM if isinstance(module, nn.RReLU) else plan.no_formula
                )
            if is_whole:
                return
        left = {k: v for k, v in left.items() if not any(k in _taken(plan) for plan in plans)}
        for plan in () if is_activation else plans:
            for hooks in plan.every_hooks():
                left |= _left_calls(hooks)
        for name, reason in left.items():
            self._note("skipped", module, reason, name, _name_of(vars(module).get(name), name))

    def _change(self, module: nn.Module, name: str, plan: Plan) -> None:
        if place_of(module, name) is None:
            return self._note("skipped", module, f"another tool has replaced its `{name}`")
        self.changes[id(module), name] = module, plan
        if id(module) not in self._called:
            return self._note("skipped", module, _UNCALLED)
        where = "" if name == "forward" else f", wherever `{name}` is called"
        if plan.formula and plan.formula.split:
            gate = f", gated by the {plan.formula.split.describe()} of its input"
            self._note("fused", module, plan.formula.describe() + gate + where)
        elif plan.elementwise:
            self._note("replaced", module, plan.elementwise.describe())
            self._inlined |= plan.elementwise.inlined
        elif plan.formula or plan.twin:
            what = plan.formula.describe() if plan.formula else plan.twin and plan.twin.op
            self._note("replaced", module, f"{what}{where}")
        for hooks in plan.every_hooks():
            is_helper = hooks.module is UNKNOWN
            place = f", in `{hooks.inner.__name__}`" * is_helper + where
            for call, site in [
                *((s.call, s) for s in hooks.sites),
                *((c, None) for c in hooks.caps),
            ]:
                when = place + ", if that line runs" * (
                    is_helper or hooks.flow.is_conditional(call)
                )
                if site is None:
                    self._note("fused", module, f"softcap{when}")
                else:
                    self._describe(module, site, hooks, when)
        if plan.head:
            self._describe_loss(module, name, plan.head)
        return None

    def _describe_loss(self, module: nn.Module, method: str, head: Head) -> None:
        labels = " or ".join(f"`{each}`" for each in head.labels)
        detail = f"linear_cross_entropy, when `{method}` is given {labels}"
        if readers := " or ".join(f"`{each}`" for each in dict.fromkeys(head.readers)):
            detail += f"; if {readers} runs, it makes the whole logits"
        if not isinstance(head.layer, nn.Module):
            return self._note("fused", module, detail, "linear", "linear")
        if not all(map(_private.is_called_plainly, head.layer.modules())):
            detail += "; unless a hook on the head uses the logits or their gradient"
        return self._note("fused", head.layer if id(head.layer) in self._paths else module, detail)

    def _describe(self, module: nn.Module, site: Site, hooks: Hooks, when: str) -> None:
        callee, name = hooks.resolve(site.call.callee), _called_name(site.call)
        if site.formula is None:
            table = site.call.callee.sources[0].path[-1]  # type: ignore[union-attr]
            detail = "its choice, if nonlin has that op" + ", with its product" * bool(site.product)
            return self._note("replaced", module, detail + when, table, f"{table}[...]")
        if site.formula.split:
            self._note("fused", module, f"{site.formula.describe()}, in `{name}`{when}")
        elif site.function is not None and not (site.is_bare and site.product):
            fast_path = _FAST_PATH * bool(getattr(module, "activation_relu_or_gelu", 0))
            detail = site.formula.describe() + when + fast_path
            self._note("replaced", module, detail, name, _name_of(callee, name))
        if site.product is None or (site.function is None and "forward" in vars(callee)):
            return None
        if site.function is None and _is_nonlins(callee):  # Its patch tells the product what it is.
            self.changes[id(callee), "forward"] = callee, plan_of(callee, "forward")
        if site.function is None and not _private.is_called_plainly(callee):
            when += "; unfused for as long as its activation has hooks"
        if site.formula.op == "sigmoid":
            when += (
                f"; where both factors have one shape, of {gates.LEAST_SIGMOID} elements or more"
            )
        layer = site.call.args[0].callee
        (other,) = [each.callee for each in site.product.args if each is not site.call]
        if len({_is_trained(hooks.resolve(each)) for each in (layer, other)} - {None}) > 1:
            when += "; as one projection is frozen, only where its input needs a gradient"
        is_own = layer and isinstance(hooks.resolve(layer), nn.Module)
        gate = f", gated by {layer.path[-1]}" if layer and is_own else ""
        detail = site.formula.describe(gates.gated_op(site.formula)) + gate + when
        return self._note("fused", module, detail)


def _is_gate(site: Site) -> bool:
    """A sigmoid times the input is how most activations are written."""
    return bool(site.product and site.formula and site.formula.op != "sigmoid")


def _taken(plan: Plan) -> set[str]:
    """The names of the functions that a plan replaces, alone or inside a formula."""
    sites = [site for hooks in plan.every_hooks() for site in hooks.sites]
    calls = [*(site.call for site in sites), *(c for each in plan.every_hooks() for c in each.caps)]
    formulas = [plan.formula, *(site.formula for site in sites)]
    return {name for each in formulas if each for name in each.names} | {*map(_called_name, calls)}


def _left_calls(hooks: Hooks) -> dict[str, str]:
    """The calls of activation functions that stay PyTorch's, with the reason."""
    taken, left = [*(site.call for site in hooks.sites), *hooks.caps], {}
    for call in hooks.flow.operations:
        callee, name = hooks.resolve(call.callee), _called_name(call)
        is_known = POINTWISE.get(id(callee), name).rstrip("_") in ACTIVATIONS
        is_named = callable(callee) and mentions.ACTIVATION_NAME.search(name)
        is_function = not isinstance(callee, nn.Module | Function) and not hasattr(
            type(hooks.module), name
        )
        if (is_known or is_named) and is_function and call not in taken:
            left[name] = hooks.left.get(call.index, _OUT_OF_REACH)
    return left


def _is_trained(layer: Any) -> bool | None:
    is_module = isinstance(layer, nn.Module)
    return any(each.requires_grad for each in layer.parameters()) if is_module else None


def _is_nonlins(module: nn.Module) -> bool:
    return type(module).__module__.startswith("nonlin.torch.")


def _called_name(call: Value) -> str:
    return str(call.callee.path[-1]) if call.callee and call.callee.path else ""


def _name_of(function: Any, otherwise: str) -> str:
    return getattr(getattr(function, "func", function), "__name__", otherwise)
