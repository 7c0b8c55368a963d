"""What changes inside one method of one module. Making a plan changes nothing."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import torch
from torch import nn

from nonlin.torch import nn as nonlin_nn
from nonlin.torch._call import BUILT_IN_OPS
from nonlin.torch._patch import losses
from nonlin.torch._patch.elementwise import Elementwise, Unmatched, elementwise_of
from nonlin.torch._patch.formulas import Formula, formula_of
from nonlin.torch._patch.heads import Head, head_of
from nonlin.torch._patch.recompute import Saving
from nonlin.torch._patch.report import Skip
from nonlin.torch._patch.sites import Hooks, Site


class Twin(NamedTuple):
    """nonlin's `forward` for one of PyTorch's modules, which calls `home.<op>`."""

    op: str
    forward: Callable[..., Any]
    home: ModuleType
    function: Any  # What that was: another tool may replace it.


def _twin(op: str, module: str) -> Twin:
    home = torch if op in ("sigmoid", "tanh") else nn.functional
    return Twin(op, getattr(nonlin_nn, module).forward, home, getattr(home, op))


# By PyTorch's `forward`. ReLU6 has Hardtanh's; a seeded RReLU would draw other numbers.
TWINS = {
    getattr(nn, op.twin.module).forward: _twin(op.name, op.twin.module)
    for op in BUILT_IN_OPS.values()
    if op.is_native and op.name not in ("relu6", "rrelu")
}


@dataclass
class Plan:
    function: Any  # The class's own, for which this holds.
    twin: Twin | None = None
    formula: Formula | None = None
    elementwise: Elementwise | None = None
    hooks: Hooks | None = None  # Unless it is replaced whole.
    no_formula: str = ""  # Why there is none.
    head: Head | None = None
    no_head: str = ""  # Why there is none, if there nearly is.

    def __post_init__(self) -> None:
        self.rewritten = self.function
        self.inner = inspect.unwrap(self.function)
        self.code = getattr(self.inner, "__code__", None)

    @property
    def sites(self) -> list[Site]:
        return self.hooks.sites if self.hooks else []

    def every_hooks(self) -> list[Hooks]:
        """Its own and its helpers', each once."""
        return list(dict.fromkeys(self.hooks.with_helpers())) if self.hooks else []

    def run(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.twin is not None:
            op, forward, home, function = self.twin
            if getattr(home, op) is function:
                return forward(module, *args, **kwargs)
        elif (self.formula or self.elementwise) and len(args) + len(kwargs) == 1:
            x = args[0] if args else kwargs.get(self.inner.__code__.co_varnames[1])
            if self.formula and self.formula.takes(module, x):
                return self.formula.run(x)  # type: ignore[arg-type]
            if self.elementwise and (result := self.elementwise.run(module, x)) is not None:
                return result
        if self.head is not None:
            return losses.run(self.rewritten, self.head.labels, (module, *args), kwargs)
        return self.rewritten(module, *args, **kwargs)


@dataclass
class Patch:
    """One patched method of one module. A copy makes its plan when it first runs."""

    name: str
    plan: Plan | None = None
    define: bool = False
    loss: bool = False
    saving: int = Saving.NONE

    @property
    def options(self) -> tuple[bool, bool, int]:
        return self.define, self.loss, int(self.saving)

    def plan_for(self, module: nn.Module, function: Any) -> Plan | None:
        """None if the class has another function by now, or a reloader has given it other code."""
        if self.plan is None:
            self.plan = plan_of(module, self.name, self.define, self.loss, bool(self.saving))
        plan = self.plan
        is_current = (
            plan.function is function and getattr(plan.inner, "__code__", None) is plan.code
        )
        return plan if is_current else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Patch, (self.name, None, *self.options)


def plan_of(
    module: nn.Module,
    name: str,
    define: bool = False,
    loss: bool = False,
    save_memory: bool = False,
) -> Plan:
    function = inspect.getattr_static(type(module), name, None)
    plan = Plan(function)
    if type(function) is not FunctionType:
        return plan
    plan.twin = TWINS.get(function)
    try:
        plan.formula = formula_of(function, module)
    except Skip as skip:
        plan.no_formula = str(skip)
    if plan.twin or plan.formula:
        return plan
    if name == "forward":
        try:
            plan.elementwise = elementwise_of(function, module, define)
            return plan
        except Skip as skip:
            plan.no_formula = str(skip) if define or type(skip) is Unmatched else plan.no_formula

    hooks = plan.hooks = Hooks(module, function, save_memory)
    try:
        plan.head = head_of(module, function) if loss else None
    except Skip as skip:
        plan.no_head = str(skip)
    for call in plan.head.calls if plan.head else ():
        assert call.callee is not None
        hooks.hook_call(call.callee, losses.call_head)
    if not hooks.rewrite() and plan.head:
        plan.head, plan.no_head = None, "a decorator hides the call of the head"
    plan.rewritten = hooks.rewritten
    return plan
