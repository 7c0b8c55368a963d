"""Surveys a model, then changes it, so that a failed survey changes nothing."""

from torch import nn

from nonlin.torch._patch import activations, numerics, stored, tracing
from nonlin.torch._patch.report import PatchReport
from nonlin.torch._patch.survey import Survey


def patch(model: nn.Module, *, save_memory: bool = False) -> PatchReport:
    """Makes `model` run nonlin's activations and fused gated MLPs, in place.

    Each replacement is checked numerically first, in values and gradients. Modules, Parameters,
    hooks and `state_dict` stay as they were. Patching again replaces the earlier patch.

    Args:
        model: Any module, on any device.
        save_memory: A Linear that follows an activation recomputes it during backward, instead of
            saving its output.

    Returns:
        What was replaced, and what was skipped and why. Print it.
    """
    _require_module("patch", model)
    unpatch(model)
    with numerics.isolated():
        survey = Survey(model, save_memory)
    for module, name, record in survey.functions:
        vars(module)[name] = stored.Function(record, vars(module)[name])
    for module, cls, record in survey.changes.values():
        # Read now, so that a function's replacement is what is watched.
        watched = tracing.settings_of(module) | _functions_of(module)
        record["settings"] = {} if record["role"] == "linear" else watched
        module.__class__ = cls
        vars(module)[stored.ATTRIBUTE] = record
    return survey.report


def unpatch(model: nn.Module) -> None:
    """Undoes `patch`, in place; also on a copy of a patched model, or on one that was loaded."""
    _require_module("unpatch", model)
    for module in model.modules():
        for name, function in _functions_of(module).items():
            vars(module)[name] = function.original
        record = vars(module).pop(stored.ATTRIBUTE, None)
        # If another tool has subclassed it since, the class stays: without a record it is inert.
        if origin := vars(type(module)).get("_nonlin_origin"):
            module.__class__ = origin[0]
        if record and record.get("stock") and (twins := activations.twins_of(type(module))):
            module.__class__ = twins[0]


def _require_module(function: str, model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"{function}: model must be a torch.nn.Module, got {type(model).__name__}")


def _functions_of(module: nn.Module) -> dict[str, stored.Function]:
    return {name: each for name, each in vars(module).items() if isinstance(each, stored.Function)}
