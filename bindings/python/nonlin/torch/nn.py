"""Every op as a module. Where `torch.nn` has a twin, this is a subclass with the same state."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

import nonlin
from nonlin.torch import functional
from nonlin.torch._names import NAMES
from nonlin.torch._source import declared, define, extra_options, tensor_names


class _Activation(torch.nn.Module):
    """The base of the modules that PyTorch lacks."""

    _settings: tuple[str, ...] = ()

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._settings)


class _Thresholded(_Activation):
    """A module with `num_parameters` learnable thresholds, which start at `init`."""

    num_parameters: int
    init: float

    def _add_threshold(self, device: Any, dtype: torch.dtype | None) -> None:
        values = torch.empty(self.num_parameters, device=device, dtype=dtype)
        self.threshold = torch.nn.Parameter(values)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.constant_(self.threshold, self.init)


def _forward(op: nonlin.Op, settings: list[str]) -> Callable[..., Any]:
    names = tensor_names(op)
    data = [name for name, x in zip(names, op.inputs, strict=True) if x.role == "data"]
    weights = [f"self.{x.name}" for x in op.inputs if x.role == "weight"]
    arguments = ", ".join(data + weights + [f"{name}=self.{name}" for name in settings])
    source = (
        f"def forward(self, {', '.join(data)}):\n    return functional.{op.name}({arguments})\n"
    )
    return define("forward", source, globals())


def _twin_of(op: nonlin.Op, twin: Any) -> tuple[type, dict[str, Any]]:
    options = extra_options(op)
    taken = inspect.signature(getattr(functional, op.name)).parameters
    settings = [name for name in taken if name in (*getattr(twin, "__constants__", ()), "training")]

    def __init__(self: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
        chosen = {name: kwargs.pop(name) for name in options if name in kwargs}
        twin.__init__(self, *args, **kwargs)
        vars(self).update(chosen)

    def extra_repr(self: torch.nn.Module) -> str:
        chosen = [f"{name}={vars(self)[name]!r}" for name in options if name in vars(self)]
        return ", ".join(filter(None, [twin.extra_repr(self), *chosen]))

    members = {"forward": _forward(op, [*settings, *options]), **options}
    if options:
        members |= {"__init__": __init__, "extra_repr": extra_repr}
    return twin, members


def _new_module(op: nonlin.Op) -> tuple[type, dict[str, Any]]:
    is_weighted = op.family == "weighted"
    params = [param.name for param in op.params]
    signature, settings = list(map(declared, op.params)), params
    if is_weighted:
        signature = ["num_parameters=1", "init=0.5", *signature, "*", "device=None", "dtype=None"]
        settings = ["num_parameters", "init", *params]
    lines = [f"def __init__({', '.join(['self', *signature])}):", "_Activation.__init__(self)"]
    lines += [f"self.{name} = {name}" for name in settings]
    lines += ["self._add_threshold(device, dtype)"] * is_weighted
    return _Thresholded if is_weighted else _Activation, {
        "__init__": define("__init__", "\n    ".join(lines) + "\n", globals()),
        "forward": _forward(op, params),
        "_settings": tuple(settings),
    }


def _module_of(op: nonlin.Op) -> type:
    names = NAMES[op.name]
    twin = getattr(torch.nn, names.module, None)
    base, members = _new_module(op) if twin is None else _twin_of(op, twin)
    doc = f"`nonlin.torch.functional.{op.name}` as a module."
    return type(names.module, (base,), {"__module__": __name__, "__doc__": doc, **members})


_modules = {NAMES[name].module: _module_of(op) for name, op in nonlin.ops.items()}
globals().update(_modules)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...

else:
    __all__ = list(_modules)
