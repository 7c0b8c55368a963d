"""The places in a function's own code that get a hook: activations, their products, and helpers."""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from nonlin.torch import _private
from nonlin.torch._call import OPS
from nonlin.torch._function import Function
from nonlin.torch._packed import Packing, unpack
from nonlin.torch._patch import bytecode, gates, recipes, softcaps
from nonlin.torch._patch.bytecode import Value
from nonlin.torch._patch.formulas import Formula, formula_of
from nonlin.torch._patch.functions import UNKNOWN, as_decorator, flow_of, resolve, with_code
from nonlin.torch._patch.marks import RECORD, plain_forward
from nonlin.torch._patch.report import Skip
from nonlin.torch._patch.tracing import PLAIN, POINTWISE
from nonlin.torch._route import AUTOGRAD, route_of

# Memory bounds these, or they are mostly used on a few elements: a router's gate, a loss.
_AS_QUICK = ("relu", "relu6", "hardtanh", "leaky_relu", "threshold", "sigmoid", "tanh")
_TABLE_NAME = re.compile(r"(?i)(^|_)act(ivation)?s?(\d|_|$)")  # Such as transformers' ACT2FN.
_LIBRARIES = {"torch", "nonlin", "numpy", *sys.stdlib_module_names}
_TANH = (torch.tanh, nn.functional.tanh)
_DEPTH = 3  # Of the helpers that are followed.


@dataclass
class Site:
    """A call of an activation. At each call it checks what is called, and with what."""

    call: Value
    formula: Formula | None  # None where the callee comes out of a table.
    function: Any  # None for a module, whose own patch then says what it is.
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    product: Value | None = None
    saves_memory: bool = False

    @property
    def is_bare(self) -> bool:
        """Whether it calls a function that the module does not hold."""
        return self.call.callee is not None and self.call.callee.path[:1] != ("argument",)

    def run(self, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        formula, module = None, callee if isinstance(callee, nn.Module) else None
        if self.function is None:
            if len(args) == 1 and not kwargs:
                formula = _formula_behind(module) if self.formula else _looked_up(callee)
        elif (
            callee is self.function
            and args
            and all(type(each) in PLAIN for each in (*args[1:], *kwargs.values()))
        ):
            formula = self.formula if (args[1:], kwargs) == (self.args, self.kwargs) else None
        if formula is None or not formula.takes(module, args[0]):
            return callee(*args, **kwargs)
        if self.product is None:
            result = formula.run(args[0])
        elif formula.op == "sigmoid" and not gates.is_worth_fusing(args[0]):
            return callee(*args, **kwargs)
        else:
            result = gates.activate(formula, args[0])
        if self.saves_memory:
            recipes.watch(result)
        return result


def _formula_behind(module: Any) -> Formula | None:
    """What calling a module comes to, if nobody would notice that it is not called."""
    attributes = {} if module is None else module.__dict__
    patch = "forward" in attributes and RECORD in attributes and attributes[RECORD].get("forward")
    function = patch and plain_forward(module)
    plan = patch and function and patch.plan_for(module, function)
    return plan.formula if plan else None


def _unpatched_forward(module: nn.Module) -> Any:
    """A checkpoint's two runs must save alike, and such a module may have hooks in only one."""
    return None if _private.saved_tensor_hooks() else plain_forward(module)


_formulas: dict[Any, Formula | None] = {}  # By function. Their guards hold for any instance.


def _looked_up(callee: Any) -> Formula | None:
    """A table may make a new module each time."""
    module = callee if isinstance(callee, nn.Module) else None
    function = callee if module is None else _unpatched_forward(module)
    if type(function) not in (FunctionType, BuiltinMethodType):
        return None
    if function not in _formulas and len(_formulas) < 256:
        try:
            _formulas[function] = formula_of(function, module)
        except Skip:
            _formulas[function] = None
    return _formulas.get(function)


class Hooks:
    """Finds the hooks of a method of `module`, or of a free function if that is UNKNOWN.

    Attributes:
        by_index: As `bytecode.with_hooks` takes them.
        caps: The calls of `tanh` in a softcap.
        helpers: The free functions that it calls, and what was found in each.
        left: By a call's index: why it is no site.
    """

    def __init__(self, module: Any, function: Any, saves_memory: bool, depth: int = _DEPTH) -> None:
        self.module, self.inner, self.flow = module, inspect.unwrap(function), flow_of(function)
        self._function, self._saves_memory = function, saves_memory
        self.by_index: dict[int, Callable[[Any], Any]] = {}
        self.sites: list[Site] = []
        self.caps: list[Value] = []
        self.helpers: list[Hooks] = []
        self.left: dict[int, str] = {}
        self.rewritten = function
        operations = self.flow.operations
        products = {id(each): op for op in operations if op.callee is None for each in op.args}
        for call in operations:
            if call.callee is not None:
                self._add_call(call, call.callee, products.get(id(call)))
        if depth and type(self.inner) is FunctionType:
            self._add_helpers(depth)

    def resolve(self, value: Value | None) -> Any:
        return resolve(self.module, self.inner, value)

    def rewrite(self) -> bool:
        """Set `rewritten`. If there is no way to, nothing is hooked."""
        code = self.by_index and bytecode.with_hooks(self.inner.__code__, self.by_index)
        if code and (rewritten := with_code(self._function, code)):
            self.rewritten = rewritten
            return True
        calls = [*(site.call for site in self.sites), *self.caps]
        self.left |= {call.index: "a decorator hides its caller" for call in calls}
        self.sites, self.caps, self.by_index = [], [], {}
        self.helpers = [each for each in self.helpers if not each.by_index]
        return False

    def with_helpers(self) -> Iterator["Hooks"]:
        yield self
        for helper in self.helpers:
            yield from helper.with_helpers()

    def _add_call(self, call: Value, name: Value, product: Value | None) -> None:
        callee = self.resolve(name)
        is_module = isinstance(callee, nn.Module)  # It has a patch of its own, unless it is fused.
        if _is_from_table(name) and len(call.args) == 1 and not call.keywords:
            site = Site(call, None, None, (), {})
        elif type(callee) is Function or not callable(callee) or (is_module and product is None):
            return
        else:
            try:
                site = self._site(call, name, callee)
            except Skip as skip:
                self.left[call.index] = str(skip)
                return
        formula, site.saves_memory = site.formula, self._saves_memory
        if product and product.index not in self.by_index:
            if any(callee is each for each in _TANH) and self._add_softcap(
                call, name, callee, product
            ):
                return
            if (formula is None or gates.gated_op(formula)) and self._may_wait(call, product):
                site.product = product
                self.by_index[product.index] = (
                    gates.multiply_and_save if self._saves_memory else gates.multiply
                )
                self._add_split(call, product)
        if formula and site.product is None:
            # Only nonlin's own op can be recomputed.
            is_needed = self._saves_memory and OPS[formula.op].twin.saves != "output"
            is_quick = formula.op in _AS_QUICK and id(callee) in POINTWISE and not is_needed
            if is_module or (site.is_bare and is_quick):
                self.left[call.index] = "as a bare call, it has too little to gain"
                return
        self.hook_call(name, site.run)
        self.sites.append(site)

    def hook_call(self, name: Value, run: Callable[..., Any]) -> None:
        self.by_index[name.index] = functools.partial(functools.partial, run)

    def _site(self, call: Value, name: Value, callee: Any) -> Site:
        others = [self.resolve(each) for each in call.args[1:]]
        is_known = len(call.args) > len(call.keywords) and all(type(x) in PLAIN for x in others)
        if name.stores or not is_known:
            raise Skip("how it is called is not known beforehand")
        if isinstance(callee, nn.Module):
            return Site(call, formula_of(type(callee).forward, callee, *others), None, (), {})
        count = len(others) - len(call.keywords)
        args, kwargs = tuple(others[:count]), dict(zip(call.keywords, others[count:], strict=True))
        return Site(call, formula_of(callee, None, *args, **kwargs), callee, args, kwargs)

    def _may_wait(self, call: Value, product: Value) -> bool:
        """Whether the activation can run as late as the product, and nobody would notice."""
        flow, gate = self.flow, call.args[0]
        (other,) = [each for each in product.args if each is not call] or [call]
        is_attribute = other.path[:2] == ("argument", 0) and len(other.path) > 2
        if other.path[:1] in (("constant",), ("global",)) or is_attribute:
            return False  # A number or a weight, rather than a tensor like the gate.
        if other is call or not flow.only_feeds(call, product):
            return False
        layer = self.resolve(gate.callee)
        if isinstance(layer, nn.Linear) and layer.out_features == 1:
            return False  # One number a row, which the product broadcasts.
        if not flow.may_write_between(call, product):
            return True
        # Then the gate must be a new tensor, which that code is not given.
        inner = layer.modules() if isinstance(layer, nn.Module) else ()  # A wrapper's, as LoRA's.
        sizes = ("in_features", "in_channels", "nf")
        is_layer = any(hasattr(each, size) for each in inner for size in sizes)
        return (is_layer or gate.is_arithmetic) and len(gate.loads) <= 1

    def _add_split(self, call: Value, product: Value) -> None:
        """As in `gate, up = x.chunk(2, -1)`, where neither half has another use."""
        halves = [call.args[0], *(each for each in product.args if each is not call)]
        if any(each.opname != "UNPACK_SEQUENCE" or len(each.loads) > 1 for each in halves):
            return
        name = halves[0].sources[0].callee
        is_one_call = halves[0].sources == halves[1].sources and name and not name.stores
        if name and is_one_call and name.path[-1:] in (("chunk",), ("split",)):
            self.hook_call(name, _split)

    def _add_softcap(self, call: Value, name: Value, tanh: Any, product: Value) -> bool:
        quotient, flow = call.args[0], self.flow
        if quotient.opname != "/" or quotient.index in self.by_index or len(call.args) > 1:
            return False
        (factor,) = [each for each in product.args if each is not call] or [call]
        divisor = quotient.args[1]
        if divisor is not factor and (not divisor.path or divisor.path != factor.path):
            return False
        for first, second in ((quotient, call), (call, product)):
            if not flow.only_feeds(first, second) or flow.may_write_between(first, second):
                return False
        self.by_index |= {quotient.index: softcaps.divide, product.index: gates.multiply}
        self.hook_call(name, functools.partial(softcaps.tanh, tanh))
        self.caps.append(call)
        return True

    def _add_helpers(self, depth: int) -> None:
        """A function that is named, and not called by that name, may be called through a local."""
        copies: dict[int, _Copy] = {}
        for name in self.inner.__code__.co_names:
            found = self.inner.__globals__.get(name)
            if found is None or any(found is site.function for site in self.sites):
                continue
            is_module = isinstance(found, nn.Module)
            function = as_decorator(type(found).forward) if is_module else found
            inner = inspect.unwrap(function) if type(function) is FunctionType else None
            if (
                type(inner) is FunctionType
                and str(inner.__module__).split(".")[0] not in _LIBRARIES
            ):
                original = _original(found)
                copy = _helper(original, function, inner.__code__, self._saves_memory, depth - 1)
                self.helpers.append(copy.hooks)
                copies |= {id(original): copy} if copy.hooks.by_index else {}
        loads = self.flow.callee_loads
        callees = [(index, id(_original(self.resolve(each))), each) for index, each in loads]
        unnamed = copies.keys() - {found for _, found, _ in callees}
        for index, found, value in callees:
            if found in copies or (unnamed and value.stores):
                self.by_index.setdefault(index, functools.partial(_copy_of, copies))


class _Copy(NamedTuple):
    original: Any  # A function; or the class of a module that stands for one.
    hooks: Hooks
    code: Any
    forward: Any  # That class's.


def _original(callee: Any) -> Any:
    return type(callee) if isinstance(callee, nn.Module) else callee


@functools.lru_cache(maxsize=4096)
def _helper(original: Any, function: Any, code: Any, saves_memory: bool, depth: int) -> _Copy:
    hooks = Hooks(UNKNOWN, function, saves_memory, depth)
    copy = _Copy(original, hooks, code, None if original is function else original.forward)
    if hooks.rewrite() and copy.forward:  # It may pass the call on to another of its class.
        hook, outer = functools.partial(_copy_of, {id(original): copy}), function.__code__
        loads = [index for index, each in bytecode.flow_of(outer).callee_loads if each.stores]
        hooks.rewritten.__code__ = bytecode.with_hooks(outer, dict.fromkeys(loads, hook))
    return copy


def _copy_of(copies: dict[int, _Copy], callee: Any) -> Any:
    copy = copies.get(id(_original(callee)))
    if copy is None or copy.hooks.inner.__code__ is not copy.code:
        return callee
    rewritten = copy.hooks.rewritten
    if copy.forward is None:
        is_same = rewritten.__defaults__ is callee.__defaults__
        return (
            rewritten if is_same and rewritten.__kwdefaults__ is callee.__kwdefaults__ else callee
        )
    is_plain = isinstance(callee, nn.Module) and _unpatched_forward(callee) is copy.forward
    return MethodType(rewritten, callee) if is_plain else callee


def _split(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Two equal halves of a tensor become views whose gradient is written whole."""
    parts = callee(*args, **kwargs)
    is_function = callee is torch.chunk or callee is torch.split
    x = args[0] if is_function and args else getattr(callee, "__self__", None)
    if type(x) is not Tensor or route_of((x,)) != AUTOGRAD or len(parts) != 2:
        return parts
    dims = [dim for dim, size in enumerate(parts[0].shape) if size != x.shape[dim]]
    is_even = len(dims) == 1 and parts[0].shape == parts[1].shape
    return unpack(x, Packing(False, dim=dims[0])) if is_even else parts


def _is_from_table(callee: Value) -> bool:
    table = callee.sources[0].path if callee.opname in bytecode.SUBSCRIPTS else ()
    return table[:1] == ("global",) and bool(_TABLE_NAME.search(table[-1])) and not callee.stores
