"""A gate and its `up` as two views of one tensor, whose gradient is written whole.

`unpack` puts a node of its own where `chunk` would be. The gated op's backward finds that node,
and writes both gradients into one tensor, which the node passes on. So the graph keeps its shape,
and if a hook or a second use changes either gradient, the node joins the two as `chunk`'s does.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from nonlin.torch import _private
from nonlin.torch._route import AUTOGRAD, route_of


class Packing(NamedTuple):
    is_interleaved: bool
    has_up_first: bool = False
    dim: int = -1  # The last, if it is interleaved.

    def parts(self, x: Tensor) -> Any:
        """The two views, in their order in `x`."""
        if self.is_interleaved:
            return x.unflatten(-1, (x.shape[-1] // 2, 2)).unbind(-1)  # type: ignore[no-untyped-call]
        return x.split([x.shape[self.dim] // 2] * 2, self.dim)  # type: ignore[no-untyped-call]

    def joined(self, parts: tuple[Tensor, ...]) -> Tensor:
        if self.is_interleaved:
            return torch.stack(parts, -1).flatten(-2)
        return torch.cat(parts, self.dim)

    def describe(self) -> str:
        """Where the gate lies."""
        names = ("even columns", "odd columns") if self.is_interleaved else _HALVES
        return names[self.has_up_first]


_HALVES = ("first half", "second half")
PACKINGS = {
    "gate_up": Packing(False),
    "up_gate": Packing(False, True),
    "interleaved_gate_up": Packing(True),
    "interleaved_up_gate": Packing(True, True),
}


def unpack(x: Tensor, packing: Packing) -> Any:
    """Return `(gate, up)`."""
    is_recorded = not is_dynamo_compiling() and route_of((x,)) == AUTOGRAD and x.is_contiguous()
    first, second = _unpack(x, packing) if is_recorded else packing.parts(x)
    return (second, first) if packing.has_up_first else (first, second)


def packed_gradients(node: Any, like: Tensor) -> tuple[Tensor, Tensor] | None:
    """Where a gated op's node is to write its two gradients, if its inputs were packed."""
    (source, gate), (other, up) = node.next_functions[:2]
    if source is not other or gate == up or not hasattr(source, "nonlin_packing"):
        return None
    whole = like.new_empty(source.nonlin_shape)
    parts = source.nonlin_packing.parts(whole)
    source.nonlin_gradient = whole, parts
    return parts[gate], parts[up]


class NonlinUnpack(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, packing: Packing) -> Any:
        ctx.nonlin_packing, ctx.nonlin_shape, ctx.nonlin_gradient = packing, x.shape, None
        return packing.parts(x)

    @staticmethod
    def backward(ctx: Any, *parts: Tensor) -> tuple[Tensor, None]:
        if not is_dynamo_compiling() and ctx.nonlin_gradient is not None:
            (whole, written), ctx.nonlin_gradient = ctx.nonlin_gradient, None
            if parts[0] is written[0] and parts[1] is written[1]:
                return whole, None
        return ctx.nonlin_packing.joined(parts), None


_private.hide_from_dynamo(NonlinUnpack.backward)
_unpack = _private.direct_apply(NonlinUnpack)
