"""`tanh(x / cap) * cap` in several steps, as one op. Each step waits for the next."""

from typing import Any

import torch
from torch import Tensor

from nonlin.torch._call import call
from nonlin.torch._route import OPERATOR, PLAIN_TYPES, route_of


class Capping:
    """A quotient that has not been taken. Only `tanh` and the product's hook ever see one."""

    __slots__ = ("cap", "x")

    def __init__(self, x: Tensor, cap: float) -> None:
        self.x, self.cap = x, cap

    def times(self, factor: Any, is_left: bool) -> Any:
        if type(factor) not in (int, float) or factor != self.cap:
            squashed = torch.tanh(self.x / self.cap)
            return squashed * factor if is_left else factor * squashed
        if self.x.requires_grad and torch.is_grad_enabled():
            self.x = self.x.clone()  # The steps do not keep it, so its owner may yet change it.
        return call("softcap", (self.x,), (float(self.cap),))


def divide(operands: tuple[Any, Any]) -> Any:
    x, cap = operands
    is_plain = type(x) in PLAIN_TYPES and type(cap) in (int, float) and 1e-6 < cap < 1e6
    return Capping(x, cap) if is_plain and route_of((x,)) <= OPERATOR else x / cap


def tanh(expected: Any, callee: Any, x: Any) -> Any:
    if type(x) is not Capping:
        return callee(x)
    return x if callee is expected else callee(x.x / x.cap)
