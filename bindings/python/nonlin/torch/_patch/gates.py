"""`act(gate) * up` as one op: the activation waits until the product has its other factor.

A checkpoint matches what its two runs save by position, and only one of them may be free to fuse:
the activation may have hooks in the other. So under saved-tensor hooks a fused product fills the
very slots that the unfused one does, and a recomputation, which must fill them all, is not fused.
"""

import functools
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from nonlin.torch import _private
from nonlin.torch._call import call
from nonlin.torch._patch import recipes
from nonlin.torch._patch.formulas import Formula
from nonlin.torch._patch.softcaps import Capping
from nonlin.torch._route import AUTOGRAD, STANDARD, are_interchangeable, route_of, state

_GATED = {"silu": "swiglu", "gelu": "geglu", "relu": "reglu", "sigmoid": "sigmoid_glu"}
# A smaller sigmoid, as in a recurrent cell, is quicker in PyTorch's two ops.
LEAST_SIGMOID = 1 << 14


def gated_op(formula: Formula) -> str | None:
    return None if formula.inplace else _GATED.get(formula.op)


def is_worth_fusing(gate: Tensor) -> bool:
    """Of a sigmoid. It fills its slot with its result, so it is never fused under hooks."""
    return gate.numel() >= LEAST_SIGMOID and not _private.saved_tensor_hooks()


class Waiting:
    """An activation that has not run. Only `multiply` ever sees one."""

    __slots__ = ("formula", "gate", "hooks", "slots", "version")

    def __init__(self, formula: Formula, gate: Tensor, hooks: Any) -> None:
        if not formula.keeps_input and gate.requires_grad and torch.is_grad_enabled():
            gate = gate.clone()  # Its owner may change it before backward.
        self.formula, self.gate, self.hooks = formula, gate, hooks
        self.version = None if gate.is_inference() else gate._version
        self.slots = [[_pack(hooks, gate)]] if hooks and gate.requires_grad else []

    def times(self, up: Any, is_left: bool) -> Any:
        gate, formula = self.gate, self.formula
        if self.version is not None and gate._version != self.version:
            raise RuntimeError(
                "a fused gate was changed in place before its product; unpatch this module"
            )
        if not (are_interchangeable(gate, up) or _is_alike(gate, up, is_left)):
            alone = self._into_slots(formula.run, gate)
            return alone * up if is_left else up * alone
        if not self.slots:
            return call(_GATED[formula.op], (gate, up), formula.params)
        # The gate stands in for the activation's result, whose value is not used.
        order = 1 if is_left == _product_saves_right_first() else -1
        self.slots.append([_pack(self.hooks, each) for each in (up, gate)[::order]][::order])
        return self._into_slots(call, _GATED[formula.op], (gate, up), formula.params)

    def _into_slots(self, function: Any, *args: Any) -> Any:
        """What the function saves goes to the slots that were filled for it."""
        slots = self.slots
        if not slots:
            return function(*args)
        with saved_tensors_hooks(lambda _: slots.pop(0), functools.partial(_unpack, self.hooks)):
            return function(*args)


_LATE = (Waiting, Capping)


def _is_alike(gate: Tensor, up: Any, is_left: bool) -> bool:
    if not isinstance(up, Tensor) or route_of((up,)) == STANDARD:
        return False
    # With one factor frozen, PyTorch's product keeps less than a fused one would.
    if up.requires_grad != gate.requires_grad and torch.is_grad_enabled():
        return False
    # A product is laid out as its left factor is, and a fused one as its gate.
    if not is_left and up.stride() != gate.stride() and not all(map(_is_row_major, (gate, up))):
        return False
    return bool(
        up.dtype is gate.dtype and up.shape == gate.shape and up.get_device() == gate.get_device()
    )


def _is_row_major(x: Tensor) -> bool:
    return all(outer >= inner > 0 for outer, inner in pairwise(x.stride()))


def activate(formula: Formula, gate: Tensor) -> Any:
    """Return a `Waiting` where the product may be fused, and else the activation's result."""
    hooks = _private.saved_tensor_hooks() if torch.is_grad_enabled() else None
    # A selective checkpoint, which is a dispatch mode, matches the ops of its two runs too.
    is_pinned = hooks and (_private.is_in_backward() or _private.has_dispatch_mode())
    if is_pinned or formula.inplace or formula.op not in _GATED:
        return formula.run(gate)
    is_transformed = state((gate,)) > AUTOGRAD and _private.is_transformed()  # The first is quick.
    if is_transformed or (formula.is_widened and formula.widens(gate)):
        return formula.run(gate)
    return Waiting(formula, gate, hooks)


def multiply(factors: tuple[Any, Any]) -> Any:
    left, right = factors
    if type(left) in _LATE:
        return left.times(right, True)
    return right.times(left, False) if type(right) in _LATE else left * right


def multiply_and_save(factors: tuple[Any, Any]) -> Any:
    """Under `save_memory`, a product that is not fused does not keep the activation's result."""
    result = multiply(factors)
    if recipes.is_active():
        recipes.recipe_of(result)
    return result


def _pack(hooks: Any, tensor: Tensor) -> Any:
    with torch.no_grad():  # As autograd calls it.
        return hooks[0](tensor)


def _unpack(hooks: Any, slots: list[Any]) -> Any:
    for spare in slots[1:]:  # An offloader frees what it holds when that is unpacked.
        hooks[1](spare)
    return hooks[1](slots[0])


@functools.cache
def _product_saves_right_first() -> bool:
    sizes: list[int] = []
    left, right = (torch.ones(size, requires_grad=True, device="cpu") for size in (1, 2))
    with saved_tensors_hooks(lambda tensor: sizes.append(len(tensor)), lambda _: left):
        left * right
    return sizes[0] == 2
