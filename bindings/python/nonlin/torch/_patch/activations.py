"""Recognises an activation by what it computes."""

import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from nonlin.torch import functional
from nonlin.torch import nn as nonlin_nn
from nonlin.torch._patch import numerics, tracing
from nonlin.torch._patch.report import Skip

Match = tuple[str, dict[str, Any]]
"""An op's name and keyword arguments."""

_ATTRIBUTE_NAMES = re.compile(r"(^|_)(act|activation|nonlin|nonlinearity)\d*(_|$)")
_CLASS_NAMES = re.compile(r"Activation$|LU\d*$|Swish|Mish")
_OTHER_DRAWS = "in training, nonlin's would draw other random numbers from the same seed"


def twins_of(cls: type[nn.Module]) -> tuple[type[nn.Module], type[nn.Module]] | None:
    """PyTorch's class and nonlin's, if `cls` is exactly one of such a pair."""
    stock, ours = (getattr(where, cls.__name__, None) for where in (nn, nonlin_nn))
    if isinstance(stock, type) and isinstance(ours, type) and ours is not stock:
        return (stock, ours) if cls in (stock, ours) else None
    return None


def sounds_like_one(path: str, module: nn.Module) -> bool:
    """Decides only whether a module that stays as it is gets a line in the report."""
    attribute = path.rpartition(".")[2]
    class_name = getattr(module, "original_name", type(module).__name__)  # TorchScript's.
    named = _ATTRIBUTE_NAMES.search(attribute) or _CLASS_NAMES.search(str(class_name))
    return bool(named) and not isinstance(module, nn.Identity)


def is_worth_calling(attribute: str, function: Any) -> bool:
    """Any attribute may hold a callback, which must not be called just to see what it does."""
    inner = getattr(function, "func", function)
    is_torchs = (getattr(inner, "__module__", None) or "").partition(".")[0] == "torch"
    if is_torchs and getattr(inner, "__name__", "").strip("_") in tracing.CURVES:
        return True
    return _ATTRIBUTE_NAMES.search(attribute) is not None


class NotAnActivation(Skip):
    """It has nothing of an activation's shape."""


def identify(function: Callable[[Any], Any], known: dict[str, Match | str]) -> Match:
    """The pointwise op that `function` computes. `known` keeps the answers for like layers."""
    tracer = tracing.Tracer()
    try:
        result = tracer.run(function)
    except Skip as skip:
        raise NotAnActivation(*skip.args) from skip
    nodes = list(tracer.graph.nodes)[1:]
    names = [tracing.name_of(node) for node in nodes]
    if tracer.compared_dtypes:
        raise Skip("it branches on a dtype")
    if not tracing.CURVES.intersection(names):
        raise NotAnActivation("it has no curve that nonlin knows")
    for name in names:
        if name not in tracing.POINTWISE:
            raise Skip(f"it calls `{name}`, which is no part of an op of nonlin's")
    tracer.graph.output(result)
    key = f"{id(getattr(function, '__func__', function))} {tracer.graph}"
    if key not in known:
        known[key] = _search(function, tracing.constants_of(nodes))
    answer = known[key]
    if isinstance(answer, str):
        raise Skip(answer)
    return answer[0], dict(answer[1])


def _search(function: Callable[[Any], Any], constants: list[float]) -> Match | str:
    try:
        reference = numerics.Reference(function, [numerics.points(constants)])
        inplace = {"inplace": True} if reference.writes_input else {}
        for op, params in numerics.candidates("pointwise", constants):
            if reference.matches(functools.partial(getattr(functional, op), **params, **inplace)):
                return op, params | inplace
    except Exception as error:
        return f"it failed on the check's input ({type(error).__name__})"
    return numerics.mismatch(reference)


def check_twin(module: nn.Module, stock: type[nn.Module], ours: type[nn.Module]) -> None:
    """Compares the two classes with the module's settings, in both modes."""
    settings = tracing.settings_of(module)
    constants = [value for value in settings.values() if type(value) in (int, float)]
    # Even sizes and a high rank suit any `dim`; a weight has a value per index of dimension 1.
    x = numerics.probe(numerics.points(constants), (2, 2, 2, 2), 2, seed=0)
    inputs = [x[: len(x) // 2 * 2]]
    inputs += [torch.tensor([0.25, -2], dtype=torch.float64) for _ in module._parameters]

    def run(cls: type[nn.Module], training: bool, x: Tensor, *weights: Tensor) -> Any:
        copy = tracing.stand_in(module, cls, dict(zip(module._parameters, weights, strict=True)))
        copy.training = training
        return copy.forward(x)

    for training in (False, True):
        try:
            reference = numerics.Reference(functools.partial(run, stock, training), inputs)
            matches = reference.matches(functools.partial(run, ours, training))
        except Exception as error:
            raise Skip(f"it failed on the check's input ({type(error).__name__})") from error
        if not matches:
            is_random = training and not reference.values_matched
            raise Skip(_OTHER_DRAWS if is_random else numerics.mismatch(reference))


def saves_its_input(op: str, params: dict[str, Any]) -> bool:
    """Whether backward keeps the op's input and not its output: only then does recomputing pay."""
    saved: list[int] = []
    x = torch.ones(2, requires_grad=True).clone()
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.data_ptr()), id):  # type: ignore[arg-type]
        y = getattr(functional, op)(x, **params)
    return x.data_ptr() in saved and y.data_ptr() not in saved
