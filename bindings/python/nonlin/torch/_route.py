"""The one place that decides, before any work, how a kernel's result is had."""

import functools
import warnings
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from nonlin import _core
from nonlin.torch import _private

PLAIN_TYPES = (Tensor, torch.nn.Parameter)
DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)

# The routes. All but the last save the same tensors, so a mode that comes or goes changes nothing.
ENGINE = 0  # Nothing has to see the call.
AUTOGRAD = 1  # An autograd.Function records it.
OPERATOR = 2  # A mode or a tracer sees it, as `torch.ops.nonlin.*`.
TRANSFORM = 3  # torch.func or forward mode sees it.
STANDARD = 4  # PyTorch's own ops compute it.

# `state` is the route of a plain eager call, and else greater. This bit marks a tensor that the
# engine cannot take as it is.
_FOREIGN = 4


@functools.cache
def _cuda_works(device: int) -> bool:
    if refusal := _core.device_refusal(device):
        warnings.warn(f"{refusal}. PyTorch's own ops run there.", RuntimeWarning, stacklevel=4)
    return not refusal


@functools.cache
def has_nvrtc() -> bool:
    """Whether a defined op can be compiled for a GPU."""
    if is_missing := _core.info("nvrtc") in (None, "missing"):
        warnings.warn(
            "A defined op needs NVRTC on a GPU, and none was found. PyTorch's own ops run there.",
            RuntimeWarning,
            stacklevel=7,
        )
    return not is_missing


# `repeat(cache, tensors, params)` runs a plain eager call as a like one ran, or gives None.
state, _signature, repeat = _core.make_torch_state(
    () if _private.missing else PLAIN_TYPES,
    (
        _private.has_function_mode,
        _private.has_dispatch_mode,
        _private.has_transform,
        _private.is_jit_tracing,
    ),
    getattr(Tensor, "has_names", None),
    _cuda_works,
    torch.is_grad_enabled,
    forward_ad,
)


def route_of(tensors: tuple[Any, ...], index: Tensor | None = None) -> int:
    """None stands for a zero cotangent. `index` is the call's tensor of integers, if it has one."""
    if index is not None and not _is_plain_index(index):
        return STANDARD
    flags = state(tensors)
    if flags <= AUTOGRAD:
        return flags
    if _private.missing or torch.compiler.is_exporting() or _private.is_jit_tracing():
        return STANDARD
    given = [tensor for tensor in tensors if tensor is not None]
    if _private.has_transform():  # The question is asked again of the tensors that it unwraps.
        are_plain = all(type(x) in PLAIN_TYPES and x.dtype in DTYPES for x in given)
        return TRANSFORM if are_plain and not _private.is_functionalizing() else STANDARD
    if _private.is_transformed() and (flags & _FOREIGN or any(map(_is_dual, given))):
        return STANDARD if flags & _FOREIGN else TRANSFORM
    return OPERATOR if all(map(_suits_operator, given)) else STANDARD


def remember(cache: dict[bytes, Any], tensors: Any, params: Any, function: Any, rest: Any) -> None:
    """Have `repeat` run calls like this one as `function(*tensors, *rest)`."""
    if (key := _signature(tensors, params)) is not None:
        if len(cache) >= 1024:
            cache.clear()
        cache[key] = function, rest, params


def are_interchangeable(a: Any, b: Any) -> bool:
    """Whether both make a plain eager call, with one dtype, device, layout and need for grad."""
    key = _signature((a,), ())
    return key is not None and key == _signature((b,), ())


def is_dtensor(*tensors: Any) -> bool:
    """Whether one of them is. By its attributes, as importing DTensor takes a second."""
    return any(type(x) not in PLAIN_TYPES and hasattr(x, "device_mesh") for x in tensors)


def _is_plain_index(x: Tensor) -> bool:
    is_plain = type(x) in PLAIN_TYPES or type(x) in _private.TRACED_TYPES
    return is_plain and x.layout == torch.strided and not x.is_nested


def _is_dual(x: Tensor) -> bool:
    return forward_ad.unpack_dual(x).tangent is not None  # type: ignore[no-untyped-call]


def _suits_operator(x: Any) -> bool:
    if type(x) not in _private.TRACED_TYPES and not (type(x) in PLAIN_TYPES and x.is_meta):
        return not state((x,)) & _FOREIGN
    if x.layout != torch.strided or x.is_nested or x.dtype not in DTYPES or x.dim() > 32:
        return False
    return bool(
        x.device.type in ("cpu", "meta")
        or (x.device.type == "cuda" and _cuda_works(x.device.index))
    )
