"""The classes of patched modules.

A module is patched by giving it a subclass of its own class. It stays the same object, so its
hooks, Parameters, mode and every reference to it are untouched. A call that differs from what was
checked goes to the original method.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as module_globals

from nonlin.torch._patch import recompute, stored
from nonlin.torch._patch.stored import Record

LAYOUTS = ("first half", "second half", "even columns", "odd columns")
"""Where the gate lies in a packed projection."""


class Patched(nn.Module):
    _nonlin_patch: Record | None = None
    _nonlin_origin: tuple[type[nn.Module], str]

    def __reduce_ex__(self, protocol: Any) -> Any:
        if "_nonlin_origin" not in vars(type(self)):  # Another tool has subclassed it since.
            return super().__reduce_ex__(protocol)
        return stored.restore, (stored.VERSION, *self._nonlin_origin), self.__getstate__()  # type: ignore[no-untyped-call]

    def _get_name(self) -> str:
        return f"nonlin.{super()._get_name()}"  # type: ignore[no-untyped-call]


class _Activation(Patched):
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        record = self._nonlin_patch
        if record is not None and _holds(self) and stored.is_one_float_tensor(args, kwargs):
            return recompute.run(record, args)
        return super().forward(*args, **kwargs)


class _Linear(Patched):
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or self._nonlin_patch is None or not args:
            return super().forward(*args, **kwargs)
        with recompute.instead_of_saving(args[0]):
            return super().forward(*args, **kwargs)


class _Gated(Patched):
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        record = self._nonlin_patch
        if record is not None and _may_fuse(self, record, args, kwargs):
            return run_gated(self, record, args[0])
        return super().forward(*args, **kwargs)


class _Experts(Patched):
    def _apply_gate(self, *args: Any, **kwargs: Any) -> Any:
        record = self._nonlin_patch
        if record is not None and _may_fuse(self, record, args, kwargs):
            return run_gated(self, record, args[0])
        return super()._apply_gate(*args, **kwargs)  # type: ignore[misc]


_MIXINS = {"activation": _Activation, "linear": _Linear, "forward": _Gated, "_apply_gate": _Experts}
_classes: dict[tuple[type[nn.Module], str], type[nn.Module]] = {}


def patched_class(original: type[nn.Module], role: str) -> type[nn.Module]:
    """The name stays, as wrapping policies and device maps pick modules by it."""
    origin = (original, role)
    if origin not in _classes:
        namespace = {"__module__": original.__module__, "_nonlin_origin": origin}
        _classes[origin] = type(original.__name__, (_MIXINS[role], original), namespace)
    return _classes[origin]


def has_hooks(module: object) -> bool:
    """Whether leaving out a call of `module` would be noticed."""
    return isinstance(module, nn.Module) and bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or module_globals._global_forward_hooks
        or module_globals._global_forward_pre_hooks
        or module_globals._global_backward_hooks
        or module_globals._global_backward_pre_hooks
        or "forward" in module.__dict__
    )


def _holds(module: Any) -> bool:
    """Whether the attributes that the check relied on are as they were."""
    for name, value in module._nonlin_patch["settings"].items():
        now = getattr(module, name, None)
        if (now is not value) if callable(value) else (isinstance(now, Tensor) or now != value):
            return False
    return True


def _may_fuse(
    module: nn.Module, record: Record, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> bool:
    if not (stored.is_one_float_tensor(args, kwargs) and _holds(module)):
        return False
    if record["width"] is not None and args[0].shape[-1] != record["width"]:
        return False
    for name, (op, params) in record["absorbed"].items():
        activation = getattr(module, name)
        found = stored.record_of(activation)
        if found is None or found["op"] != op or found["params"] != params:
            return False
        if has_hooks(activation) or not _holds(activation):
            return False
    if record["cast_to"] is None:
        return True
    weight = getattr(getattr(module, record["cast_to"]), "weight", None)
    return isinstance(weight, Tensor) and weight.is_floating_point()


def run_gated(module: nn.Module, record: Record, x: Tensor) -> Any:
    """The fused MLP. Projections are called as modules, in their order, so wrappers work."""
    projected = [getattr(module, name)(x) for name in record["projections"]] or [x]
    gate, up = gate_and_up(projected, record["layout"])
    if gate.dtype != up.dtype or gate.shape != up.shape:
        dtype = torch.result_type(gate, up)
        gate, up = torch.broadcast_tensors(gate.to(dtype), up.to(dtype))  # type: ignore[no-untyped-call]
    hidden = recompute.run(record, (gate, up))
    for name in record["after"]:
        layer: Callable[[Tensor], Tensor] = getattr(module, name)
        if name == record["cast_to"]:
            hidden = hidden.to(layer.weight.dtype)  # type: ignore[attr-defined]
        hidden = layer(hidden)
    return hidden


def gate_and_up(projected: list[Tensor], layout: str) -> tuple[Tensor, Tensor]:
    """`layout` is one of LAYOUTS, or "first" or "second" for one of two projections."""
    if len(projected) == 2:
        first, second = projected
    elif layout in ("first half", "second half"):
        first, second = projected[0].chunk(2, dim=-1)
    else:
        pairs = torch.unflatten(projected[0], -1, (projected[0].shape[-1] // 2, 2))
        first, second = pairs.unbind(-1)
    return (first, second) if layout in ("first", "first half", "even columns") else (second, first)
