"""The way to an op's result for every call that the short cut in `functional` does not take."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.compiler import is_dynamo_compiling, is_exporting

import nonlin
from nonlin.torch._calculus import CALCULI, Calculus, Pointwise
from nonlin.torch._state import DTYPES, PLAIN_TYPES, REFUSALS, RUN, gate, is_transformed
from nonlin.torch._step import Params

_DEVICES = ("cpu", "meta") if nonlin.info()["cuda"] == "not built" else ("cpu", "meta", "cuda")


def route(
    name: str, tensors: Sequence[Any], params: Params, inplace: bool, exact_tails: bool
) -> Any:
    """Run an op on the tensors and parameters of its schema."""
    calculus = CALCULI[name]
    for tensor in tensors:
        if isinstance(tensor, torch.fx.Proxy):
            arguments = (name, tensors, params, inplace, exact_tails)
            return tensor.tracer.create_proxy("call_function", route, arguments, {})
    tensors = _prepared(calculus, tensors)
    if any(_is_sharded(tensor) for tensor in tensors):
        return _on_shards(calculus, tensors, params, inplace, exact_tails)
    is_traced = not is_dynamo_compiling() and torch._C._is_tracing()
    if is_exporting() or is_traced or not all(_is_served(t) for t in tensors):
        return _standard(calculus, tensors, params, inplace)
    if is_dynamo_compiling() and is_transformed():
        return _standard(calculus, tensors, params, inplace)
    try:
        if inplace:
            assert isinstance(calculus, Pointwise)
            return _in_place(calculus, tensors[0], params, exact_tails)
        step = calculus.exact if exact_tails else calculus.forward
        if step.contiguous and not is_transformed():
            return step.operator(*tensors, *params)
        return step(tensors, params)
    except REFUSALS:
        if not calculus.names.is_native:
            raise
    # PyTorch either takes what the kernel refused, or raises the error that its users expect.
    return _standard(calculus, tensors, params, inplace)


def _standard(calculus: Calculus, tensors: Sequence[Any], params: Params, inplace: bool) -> Any:
    if inplace:
        return calculus.names.standard(*tensors, *params, inplace=True)
    return calculus.names.standard(*tensors, *params)


def _prepared(calculus: Calculus, tensors: Sequence[Any]) -> list[Tensor]:
    """Make a tensor of a number that is given as a weight, and apply autocast."""
    prepared: list[Tensor] = []
    for argument, tensor in zip(calculus.op.inputs, tensors, strict=True):
        if argument.role == "weight" and isinstance(tensor, int | float):
            dtype = torch.promote_types(prepared[0].dtype, torch.float32)
            tensor = torch.full((), tensor, dtype=dtype, device=prepared[0].device)
        if not isinstance(tensor, Tensor):
            name, kind = "input" if argument.name == "x" else argument.name, type(tensor).__name__
            raise TypeError(f"{calculus.op.name}: {name}: must be a Tensor, not {kind}")
        prepared.append(_autocast(calculus.names.autocast, tensor))
    return prepared


def _autocast(policy: str | None, tensor: Tensor) -> Tensor:
    device = tensor.device.type
    if policy is None or device not in ("cpu", "cuda") or not torch.is_autocast_enabled(device):
        return tensor
    if not tensor.is_floating_point() or tensor.dtype == torch.float64:
        return tensor
    if policy == "lower":
        return tensor.to(torch.get_autocast_dtype(device))
    return tensor.float() if device == "cuda" else tensor


def _is_sharded(tensor: Tensor) -> bool:
    # By its attributes, as importing DTensor takes a second.
    return type(tensor) not in PLAIN_TYPES and hasattr(tensor, "device_mesh")


def _is_served(tensor: Tensor) -> bool:
    kind = type(tensor)
    # A subclass that implements ops itself knows only PyTorch's.
    if kind not in (*PLAIN_TYPES, FakeTensor, FunctionalTensor) and (
        kind.__torch_dispatch__ is not Tensor.__torch_dispatch__
    ):
        return False
    is_dense = tensor.layout == torch.strided and not tensor.is_nested
    return is_dense and tensor.dtype in DTYPES and tensor.device.type in _DEVICES


def _in_place(calculus: Pointwise, x: Tensor, params: Params, exact_tails: bool) -> Any:
    keeps_input = exact_tails or calculus.names.saves == "input"
    verdict = 0 if is_dynamo_compiling() or x.is_meta else gate(x)
    if not verdict:
        step = calculus.exact if exact_tails else calculus.forward
        return x.copy_(step((x if step.keeps_output else x.clone(),), params))
    # These are errors, which PyTorch raises before it writes, and autograd would after.
    is_frozen = x.is_inference() and not torch.is_inference_mode_enabled()
    if is_frozen or (verdict != RUN and (x if x._base is None else x._base).is_leaf):
        return _standard(calculus, (x,), params, True)
    if verdict == RUN:
        return calculus.op(x, *params, out=x)
    return calculus.record_in_place(x, x.clone() if keeps_input else None, params)


def _on_shards(
    calculus: Calculus, tensors: Sequence[Any], params: Params, inplace: bool, exact_tails: bool
) -> Any:
    from nonlin.torch._sharded import run_on_shards

    def run(shards: list[Tensor]) -> Any:
        return route(calculus.op.name, shards, params, False, exact_tails)

    if not inplace:
        return run_on_shards(calculus.op, run, tensors, params)
    (x,) = tensors
    keeps_input = exact_tails or calculus.names.saves != "output"
    return x.copy_(run_on_shards(calculus.op, run, [x.clone() if keeps_input else x], params))
