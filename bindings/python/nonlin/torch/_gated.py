"""A gated function's arguments: two tensors or a packed one, and perhaps a weight for each row."""

import torch
from torch import Tensor

from nonlin.torch._call import call
from nonlin.torch._kernel import Params
from nonlin.torch._packed import PACKINGS, unpack


def gated(
    name: str,
    gate: Tensor,
    up: Tensor | None,
    params: Params,
    packing: str | None,
    weight: Tensor | float | None,
) -> Tensor:
    if packing is None and up is not None and weight is None:
        return call(name, (gate, up), params)
    for each in (gate, up, weight):
        if isinstance(each, torch.fx.Proxy):
            arguments = (name, gate, up, params, packing, weight)
            return each.tracer.create_proxy("call_function", gated, arguments, {})
    if packing is not None or up is None:
        _check_packed(name, gate, up, packing)
    if weight is None:
        return call(name, unpack(gate, PACKINGS[packing or ""]), params)

    tensors = [gate] if up is None else [gate, up]
    for label, each in zip(("gate", "up"), tensors, strict=False):
        if not isinstance(each, Tensor):
            raise TypeError(f"{name}: {label}: must be a Tensor, not {type(each).__name__}")
    if tensors[0].shape != tensors[-1].shape:
        tensors = list(torch.broadcast_tensors(*tensors))  # type: ignore[no-untyped-call]
    shape = tensors[0].shape
    if isinstance(weight, Tensor):
        if weight.numel() != 1 and weight.shape not in (shape[:-1], (*shape[:-1], 1)):
            raise ValueError(
                f"{name}: weight: has shape {list(weight.shape)}, but a gate of shape "
                f"{list(shape)} takes one for each row: {list(shape[:-1])}, or {[*shape[:-1], 1]}"
            )
        weight = weight.flatten()
    rows = [each.flatten(0, -2) if each.dim() > 1 else each.reshape(1, -1) for each in tensors]
    pair = rows if packing is None else unpack(rows[0], PACKINGS[packing])
    y = call(f"weighted_{name}", (*pair, weight), (0, *params))
    return y if len(shape) == 2 else y.reshape((*shape[:-1], y.shape[-1]) if shape else ())


def _check_packed(name: str, x: Tensor, up: Tensor | None, packing: str | None) -> None:
    if packing is None or up is not None:
        raise TypeError(
            f"{name}: takes `gate` and `up`, or one tensor and its `packing`: {list(PACKINGS)}"
        )
    if not isinstance(packing, str) or packing not in PACKINGS:
        raise ValueError(f"{name}: packing: must be one of {list(PACKINGS)}, not {packing!r}")
    if not isinstance(x, Tensor):
        raise TypeError(f"{name}: gate: must be a Tensor, not {type(x).__name__}")
    if x.dim() == 0 or x.shape[-1] % 2:
        raise ValueError(
            f"{name}: gate: has shape {list(x.shape)}, but a packed tensor's last size must be even"
        )
