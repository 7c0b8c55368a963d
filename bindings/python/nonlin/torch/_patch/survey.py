"""Decides what `patch` changes in a model, and changes nothing itself."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import fx, nn
from torch.nn.utils import parametrize

from nonlin.torch._patch import activations, classes, gated, stored, tracing
from nonlin.torch._patch.report import PatchEntry, PatchReport, Skip
from nonlin.torch._patch.stored import Record


def _require_plain_class(module: nn.Module, method: str = "forward") -> None:
    if method in vars(module):
        raise Skip(f"another tool has replaced its `{method}`")
    if isinstance(module, classes.Patched) or parametrize.is_parametrized(module):
        raise Skip("another tool has replaced its class")
    if isinstance(module, fx.GraphModule | nn.modules.lazy.LazyModuleMixin):
        raise Skip("its class is generated or not yet final")


def _is_linear(module: nn.Module) -> bool:
    """A Linear, or a layer like GPT-2's Conv1D, which is one with its weight transposed."""
    if isinstance(module, nn.Linear):
        return True
    weight = module._parameters.get("weight")
    if weight is None or nn.parameter.is_lazy(weight):
        return False
    return weight.dim() == 2 and "bias" in module._parameters and not module._modules


def _describe(op: str, params: dict[str, Any]) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in params.items())
    return f"{op}({arguments})" if arguments else op


class _Change(NamedTuple):
    module: nn.Module
    cls: type[nn.Module]
    record: Record


class Survey:
    """Decides what to change, and writes the report."""

    def __init__(self, model: nn.Module, save_memory: bool) -> None:
        self.report = PatchReport([], [], [], [])
        self.changes: dict[int, _Change] = {}
        self.functions: list[tuple[nn.Module, str, Record]] = []
        self._save_memory = save_memory
        self._modules = [module for _, module in model.named_modules()]
        self._paths = {id(module): path for path, module in model.named_modules()}
        self._known: dict[str, Any] = {}
        self._checked_twins: set[str] = set()
        # For each recognised activation, by the id of the module or by (id of its holder, name).
        self._found: dict[object, tuple[Callable[..., Any], Record]] = {}

        for module in self._modules:
            self._attempt(module, self._activation)
        for module in self._modules:
            if id(module) not in self.changes and not isinstance(module, torch.jit.ScriptModule):
                self._held_functions(module)
                self._attempt(module, self._gated)
        if save_memory:
            for module in self._modules:
                self._followers(module)

    def _attempt(self, module: nn.Module, step: Callable[[nn.Module], None]) -> None:
        try:
            step(module)
        except gated.NotGated:
            pass
        except Skip as skip:
            self._forget_skip(module)
            self._note(self.report.skipped, module, str(skip))

    def _forget_skip(self, module: nn.Module) -> None:
        """A gate is first taken for an activation that does not match."""
        path = self._paths[id(module)]
        self.report.skipped[:] = [entry for entry in self.report.skipped if entry.name != path]

    def _note(self, section: list[PatchEntry], module: nn.Module, detail: str) -> None:
        section.append(PatchEntry(self._paths[id(module)], type(module).__name__, detail))

    def _record(self, role: str, op: str | None, params: dict[str, Any]) -> Record:
        offer = self._save_memory and op is not None
        if offer and op is not None and role != "gated":
            offer = activations.saves_its_input(op, params)
        record = {"version": stored.VERSION, "role": role, "settings": {}}
        return record | {"op": op, "params": params, "offer": offer}

    def _activation(self, module: nn.Module) -> None:
        if isinstance(module, torch.jit.ScriptModule):
            if activations.sounds_like_one(self._paths[id(module)], module):
                raise Skip("it is compiled by TorchScript")
        elif twins := activations.twins_of(type(module)):
            self._twin(module, *twins)
        elif not module._modules and not _is_nonlins(module):
            try:
                self._look_alike(module)
            except activations.NotAnActivation:
                if activations.sounds_like_one(self._paths[id(module)], module):
                    raise

    def _twin(self, module: nn.Module, stock: type[nn.Module], ours: type[nn.Module]) -> None:
        _require_plain_class(module)
        key = f"{stock} {tracing.settings_of(module)}"
        if key not in self._checked_twins:
            activations.check_twin(module, stock, ours)
            self._checked_twins.add(key)
        function = tracing.stand_in(module, stock, {})
        try:
            record = self._record("twin", *activations.identify(function.forward, self._known))
            self._found[id(module)] = (function, record)
        except Skip:  # It is not pointwise, so it is neither fused nor recomputed.
            record = self._record("twin", None, {})
        record["stock"] = type(module) is stock
        cls = classes.patched_class(ours, "activation") if record["offer"] else ours
        self.changes[id(module)] = _Change(module, cls, record)
        if record["stock"]:
            self._note(self.report.replaced, module, f"nonlin.torch.nn.{ours.__name__}")

    def _look_alike(self, module: nn.Module) -> None:
        function = tracing.stand_in(module, type(module), {})
        forward = function.forward
        if not tracing.takes_one_argument(forward):
            raise activations.NotAnActivation("its `forward` does not take exactly one argument")
        op, params = activations.identify(forward, self._known)
        _require_plain_class(module)
        record = self._record("activation", op, params)
        cls = classes.patched_class(type(module), "activation")
        self.changes[id(module)] = _Change(module, cls, record)
        self._found[id(module)] = (function, record)
        self._note(self.report.replaced, module, _describe(op, params))

    def _held_functions(self, module: nn.Module) -> None:
        for name, function in tracing.settings_of(module).items():
            if not (tracing.is_function(function) and activations.is_worth_calling(name, function)):
                continue
            path = f"{self._paths[id(module)]}.{name}".lstrip(".")
            was = getattr(getattr(function, "func", function), "__name__", "function")
            try:
                op, params = activations.identify(function, self._known)
            except Skip as skip:
                self.report.skipped.append(PatchEntry(path, was, str(skip)))
                continue
            record = self._record("activation", op, params)
            self.functions.append((module, name, record))
            self._found[id(module), name] = (function, record)
            detail = _describe(op, params)
            if getattr(module, "activation_relu_or_gelu", 0):
                detail += "; PyTorch's inference fast path keeps its own kernel"
            self.report.replaced.append(PatchEntry(path, was, detail))

    def _activations_of(self, module: nn.Module) -> dict[str, tuple[Callable[..., Any], Record]]:
        keys: dict[str, object] = {name: (id(module), name) for name in vars(module)}
        keys |= {name: id(child) for name, child in module._modules.items()}
        return {name: self._found[key] for name, key in keys.items() if key in self._found}

    def _gated(self, module: nn.Module) -> None:
        if _is_nonlins(module) or isinstance(module, fx.GraphModule):
            return
        method = "_apply_gate" if hasattr(type(module), "_apply_gate") else "forward"
        own = self._activations_of(module)
        fields = gated.plan(module, method, {n: each[0] for n, each in own.items()}, self._known)
        _require_plain_class(module, method)
        record = self._record("gated", fields["op"], fields["params"]) | copy.deepcopy(fields)
        record["absorbed"] = {
            name: [own[name][1]["op"], own[name][1]["params"]] for name in fields["absorbed"]
        }
        record["offer"] &= method == "forward"
        self.changes[id(module)] = _Change(
            module, classes.patched_class(type(module), method), record
        )

        sources = fields["projections"] or ["its input"]
        gate = f"the {fields['layout']} of {sources[0]}"
        if len(sources) == 2:
            gate = sources[fields["layout"] == "second"]
        detail = f"{_describe(fields['op'], fields['params'])}, gated by {gate}"
        if method != "forward":
            detail += f", wherever `{method}` is called"
        if any(classes.has_hooks(getattr(module, name)) for name in fields["absorbed"]):
            detail += "; unfused for as long as its activation has hooks"
        self._note(self.report.fused, module, detail)
        self._forget_skip(module)

    def _followers(self, module: nn.Module) -> None:
        """Marks the Linears that may get an offer. Whether one does is settled at each call."""
        for layer, source in self._consumers(module):
            for linear in filter(_is_linear, layer.modules()):
                if id(linear) not in self.changes:
                    self._attempt(linear, functools.partial(self._recompute_in, source))

    def _recompute_in(self, source: str, linear: nn.Module) -> None:
        _require_plain_class(linear)
        cls = classes.patched_class(type(linear), "linear")
        self.changes[id(linear)] = _Change(linear, cls, self._record("linear", None, {}))
        self._note(self.report.recomputed, linear, f"recomputes {source}")

    def _consumers(self, module: nn.Module) -> list[tuple[nn.Module, str]]:
        own = {name: record for name, (_, record) in self._activations_of(module).items()}
        offers = {name: record["op"] for name, record in own.items() if record["offer"]}
        record = self.changes[id(module)].record if id(module) in self.changes else None
        if record is not None and record["role"] == "gated" and record["offer"]:
            layers = [getattr(module, name) for name in record["after"]]
            layers = [layer for layer in layers if not gated.is_transparent(layer)]
            return [(each, record["op"]) for each in layers] or self._next_linear(
                module, record["op"]
            )
        if not offers:
            return []
        try:
            tracer, result = gated.trace(module, "forward", own)
        except Skip:
            # Of two Linears beside an activation, the second most often follows it.
            linears = [child for child in module.children() if _is_linear(child)]
            source = f"{next(iter(offers.values()))}, if that is its input"
            return [(linears[1], source)] if len(linears) == 2 else []
        consumers = []
        pending = [(n, offers[n.target]) for n in tracer.graph.nodes if n.target in offers]
        while pending:
            node, op = pending.pop(0)
            if node is result:
                consumers += self._next_linear(module, op)
            for user in node.users:
                layer = module._modules.get(str(user.target)) if user.op == "call_module" else None
                if gated.is_transparent(layer):
                    pending.append((user, op))
                elif layer is not None and (_is_linear(layer) or hasattr(layer, "in_features")):
                    consumers.append((layer, op))
        return consumers

    def _next_linear(self, module: nn.Module, op: str) -> list[tuple[nn.Module, str]]:
        """The first layer with weights after `module`, if it is a Linear: BERT's is a cousin."""
        inside = {id(each) for each in module.modules()}
        start = next(index for index, each in enumerate(self._modules) if each is module)
        for each in self._modules[start:]:
            if id(each) not in inside and each._parameters:
                return [(each, f"{op}, if that is its input")] if _is_linear(each) else []
        return []


def _is_nonlins(module: nn.Module) -> bool:
    return type(module).__module__.startswith("nonlin.torch.")
