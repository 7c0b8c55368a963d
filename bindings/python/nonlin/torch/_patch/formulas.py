"""Recognises which of nonlin's ops a traced graph is, from its values and gradients in float64."""

import functools
import itertools
import math
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from nonlin.torch._call import BUILT_IN_OPS, OPS, call
from nonlin.torch._packed import PACKINGS, Packing, unpack
from nonlin.torch._patch.report import Skip
from nonlin.torch._patch.tracing import POINTWISE, Guards, Result, Step, Tracer, part
from nonlin.torch._route import PLAIN_TYPES, STANDARD, route_of

# (relative, absolute). The first admits a constant written to eight digits, but no epsilon guard.
_VALUE_TOLERANCE = (5e-8, 1e-14)
_GRADIENT_TOLERANCE = (1e-6, 1e-7)
_MOST_CONSTANTS = 8
# Off the CPU, autocast runs these in float32.
_WIDENED = {"pow", "square", "exp", "expm1", "log", "log1p", "softplus", "reciprocal", "rsqrt"}
_WIDENED |= {"log2", "log10", "tan", "sinh", "cosh", "asin", "acos"}
# What PyTorch's ops raise for arguments that they do not take.
ERRORS = (TypeError, ValueError, RuntimeError, IndexError, AttributeError)
_Found = TypeVar("_Found")


@dataclass(frozen=True)
class Formula:
    """An op that a function of one tensor comes to, for as long as the guards hold."""

    op: str
    params: tuple[Any, ...]
    inplace: bool = False
    exact_tails: bool = False
    split: Packing | None = None  # Where the gate lies in the input of a gated op.
    keeps_input: bool = True  # Whether the original does, for backward.
    copies_input: bool = False  # Where only nonlin's op would, the caller may yet change it.
    is_widened: bool = False
    names: frozenset[str] = frozenset()  # Of the functions that the original calls.
    guards: Guards = field(default_factory=Guards)

    def takes(self, module: object, x: Any) -> bool:
        # Where no kernel would run, the original is the better standard form.
        if type(x) not in PLAIN_TYPES or not self.guards.hold(module) or route_of((x,)) == STANDARD:
            return False
        return self.split is None or (x.dim() > 0 and x.shape[-1] > 0 and x.shape[-1] % 2 == 0)

    def widens(self, x: Tensor) -> bool:
        return self.is_widened and x.element_size() <= 2 and under_gpu_autocast(x)

    def run(self, x: Tensor) -> Any:
        if self.is_widened and self.widens(x):
            x = x.float()
        elif self.copies_input and x.requires_grad and torch.is_grad_enabled():
            x = x.clone()
        inputs = (x,) if self.split is None else unpack(x, self.split)
        return call(self.op, inputs, self.params, self.inplace, self.exact_tails)

    def describe(self, op: str | None = None) -> str:
        pairs = zip(OPS[self.op].params, self.params, strict=True)
        chosen = [f"{param.name}={value!r}" for param, value in pairs if value != param.default]
        arguments = ", ".join(chosen + ["inplace=True"] * self.inplace)
        return f"{op or self.op}({arguments})" if arguments else op or self.op


def under_gpu_autocast(x: Tensor) -> bool:
    return not (x.is_cpu or x.is_meta) and torch.is_autocast_enabled(x.device.type)


def formula_of(function: Any, module: object = None, *args: Any, **kwargs: Any) -> Formula:
    """Raises `Skip` unless `function([module, ]x, *args, **kwargs)` is one of nonlin's ops."""
    tracer = Tracer()
    if tracer.trace(function, module, *args, **kwargs) != Result(len(tracer.steps)):
        raise Skip("it does not return the last tensor that it computes")
    found = _identify(tuple(tracer.steps))
    if isinstance(found, str):
        raise Skip(found)
    return replace(found, guards=tracer.guards)


@functools.lru_cache(maxsize=1024)
def _identify(steps: tuple[Step, ...]) -> Formula | str:
    return isolated(_search, steps) or "the check failed"


def isolated(function: Callable[..., _Found], *args: Any) -> _Found | None:
    """Run a check out of sight of the caller's modes. None if it raises."""
    # Autocast, grad mode, hooks and other modes are each thread's own; the check for NaN is not.
    found: list[_Found] = []
    thread = threading.Thread(target=lambda: found.append(function(*args)))
    with torch.autograd.set_detect_anomaly(False):
        thread.start()
        thread.join()
    return found[0] if found else None


def replay(steps: Sequence[Step], *inputs: Any) -> Any:
    results = [*inputs]

    def value(argument: Any) -> Any:
        return results[argument.number] if type(argument) is Result else argument

    for function, args, kwargs in steps:
        results.append(function(*map(value, args), **{name: value(v) for name, v in kwargs}))
    return results[-1]


def constants_of(steps: Sequence[Step]) -> list[float]:
    arguments = [each for step in steps for each in (*step.args, *dict(step.kwargs).values())]
    return list(dict.fromkeys(each for each in arguments if type(each) in (int, float)))


def _search(steps: tuple[Step, ...]) -> Formula | str:
    constants = constants_of(steps)
    is_gated = any(step.function is part for step in steps)
    # PyTorch's releases disagree on the derivative of a gate's clamp at its very limit.
    x = probe(constants, at_kinks=not is_gated)
    try:
        reference = _Outcome(functools.partial(replay, steps), x)
    except ERRORS as error:
        return f"it failed on the check's input ({type(error).__name__})"
    reason = "its values match no op of nonlin's"
    if reference.y.shape != (len(x), 3 if is_gated else 6):
        return reason
    for formula in _candidates(is_gated, constants, reference.is_in_place):
        # A product's absolute error grows with its other factor.
        scale = 1 + unpack(x, formula.split)[1].abs() if formula.split else 1
        if not _close(formula.run(x.clone()) / scale, reference.y / scale, _VALUE_TOLERANCE):
            continue
        if len(steps) > 1 and not _keeps_the_rest(formula, steps):
            reason = "it treats NaN or infinity, or lays its result out, in a way of its own"
            continue
        ours = _Outcome(formula.run, x)
        has_slopes = _close(ours.gradient(scale), reference.gradient(scale), _GRADIENT_TOLERANCE)
        if not has_slopes or ours.writes_input != reference.writes_input:
            reason = (
                "its values match an op of nonlin's, but its gradients or in-place writes do not"
            )
            continue
        # To keep a tensor that the original does not would forbid changing it in place.
        if ours.keeps_output and not reference.keeps_output:
            formula = replace(formula, exact_tails=True)
            ours = _Outcome(formula.run, x)
        return replace(
            formula,
            keeps_input=reference.keeps_input,
            copies_input=ours.keeps_input and not reference.keeps_input,
            names=frozenset(POINTWISE.get(id(step.function), "") for step in steps),
            is_widened=any(map(is_widened, steps)),
        )
    return reason


def _keeps_the_rest(formula: Formula, steps: tuple[Step, ...]) -> bool:
    """A formula may give NaN where nonlin gives a limit, but may also be there to remove NaN."""
    x = torch.tensor([[math.nan, math.inf, -math.inf]] * 2, dtype=torch.float64, device="cpu").T
    ours, theirs = formula.run(x.clone()), replay(steps, x.clone())
    is_same = torch.isclose(ours, theirs, *_VALUE_TOLERANCE) | theirs.isnan()
    return bool(is_same.all()) and (formula.split is not None or ours.stride() == theirs.stride())


def is_widened(step: Step) -> bool:
    if step.function is operator.truediv:  # A number over a tensor is a reciprocal.
        return type(step.args[0]) is not Result
    return getattr(step.function, "__name__", "") in _WIDENED


def probe(constants: Sequence[float], at_kinks: bool) -> Tensor:
    """Dense near 0, out to 1e30 to expose a clamp, and on and beside every likely kink."""
    kinks = [abs(each) for each in (0.5, 1, 3, 6, *constants) if math.isfinite(each)]
    magnitudes = [index / 8 + 0.03 for index in range(96)]
    magnitudes += [1.7 * 10.0**power for power in (*range(-6, 7), 9, 12, 20, 30)]
    magnitudes += [kink * factor for kink in kinks for factor in (0.999, 1.001, 1)[: 2 + at_kinks]]
    values = torch.tensor(
        [0, *magnitudes, *(-m for m in magnitudes)], dtype=torch.float64, device="cpu"
    )
    order = torch.randperm(
        6 * len(values), generator=torch.Generator().manual_seed(0), device="cpu"
    )
    return values[order % len(values)].reshape(-1, 6)


def _candidates(is_gated: bool, constants: Sequence[float], inplace: bool) -> Iterator[Formula]:
    """Each op with its defaults; then with parameters drawn from `constants`."""
    numbers = [float(each) for each in dict.fromkeys([*constants[:_MOST_CONSTANTS], 0, 1])]
    for is_default, (name, op) in itertools.product((True, False), BUILT_IN_OPS.items()):
        if is_gated != (len(op.inputs) == 2 and op.family == "gated"):
            continue
        if not (is_gated or op.is_pointwise) or (inplace and not op.twin.inplace):
            continue
        options = [[p.default] if is_default else p.choices or numbers for p in op.params]
        for values in itertools.product(*options):
            if not op.refusal(False, *values):
                for split in PACKINGS.values() if is_gated else [None]:
                    yield Formula(name, values, inplace, split=split)


class _Outcome:
    """What a function does to the probe, and what it keeps for backward."""

    def __init__(self, function: Callable[[Tensor], Tensor], points: Tensor) -> None:
        self._leaf = points.clone().requires_grad_()
        x, storages = self._leaf.clone(), set()

        def pack(tensor: Tensor) -> Tensor:
            storages.add(tensor.untyped_storage().data_ptr())
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
            self.y = function(x)
        self.writes_input, self.is_in_place = x._version > 0, self.y is x
        self.keeps_input = x.untyped_storage().data_ptr() in storages and not self.is_in_place
        self.keeps_output = self.y.untyped_storage().data_ptr() in storages
        if self.y.dtype != x.dtype or not self.y.requires_grad:
            raise TypeError("it is not a function of floats")

    def gradient(self, scale: Any) -> Tensor:
        return torch.autograd.grad(self.y, self._leaf, torch.ones_like(self.y) / scale, True)[0]


def _close(ours: Tensor, theirs: Tensor, tolerance: tuple[float, float]) -> bool:
    """A formula may overflow where nonlin does not, but only at a few points."""
    finite = theirs.isfinite()
    close = torch.isclose(ours, theirs, *tolerance)
    return bool(close[finite].all()) and 5 * int(finite.sum()) >= 4 * finite.numel()
