"""`save_memory`: a Linear keeps the way to its input instead of the input.

An activation offers a recipe for its output. While the Linear runs, a saved-tensor hook swaps that
output for the recipe, whose inputs the activation's own backward keeps anyway. Autograd's graph is
untouched, so derivatives of every order stay as they were.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from torch.utils.weak import WeakIdKeyDictionary

from nonlin.torch import functional

_Thunk = Callable[[], Tensor]


@dataclass(frozen=True)
class _Recipe:
    function: Callable[..., Tensor]
    inputs: tuple[Tensor, ...]
    versions: tuple[int, ...]  # Of the output, then of the inputs.


_recipes = WeakIdKeyDictionary()


def run(record: dict[str, Any], inputs: tuple[Tensor, ...]) -> Tensor:
    """Runs the record's op, and offers a recipe for the result if the record says so."""
    op: Callable[..., Tensor] = getattr(functional, record["op"])
    if not (record["offer"] and torch.is_grad_enabled()):
        return op(*inputs, **record["params"])
    function = functools.partial(op, **record["params"])
    if torch.compiler.is_exporting():
        return function(*inputs)
    if torch.compiler.is_compiling():
        # The compiler picks what to save; this tells it to leave the result out.
        result: Tensor = checkpoint(function, *inputs, use_reentrant=False)
        return result
    result = function(*inputs)
    if type(result) is Tensor and result.requires_grad and _hooks_are_allowed():
        versions = tuple(tensor._version for tensor in (result, *inputs))
        _recipes[result] = _Recipe(function, tuple(x.detach() for x in inputs), versions)
    return result


def instead_of_saving(x: object) -> contextlib.AbstractContextManager[None]:
    """A context in which autograd saves `x` as its recipe, if it has one that still holds."""
    if not (isinstance(x, Tensor) and x in _recipes and _hooks_are_allowed()):
        return contextlib.nullcontext()
    # Only the innermost hooks run, so those of checkpointing or offloading are called from ours.
    outer = torch._C._autograd._top_saved_tensors_default_hooks(False)
    # Autograd may keep the hooks until backward, so they must keep no tensor alive.
    pack = functools.partial(_pack, weakref.ref(x), outer)
    return torch.autograd.graph.saved_tensors_hooks(pack, _unpack)


def _hooks_are_allowed() -> bool:
    """`torch.func` forbids saved-tensor hooks, and there the output is saved as usual."""
    return (
        torch._C._autograd._saved_tensors_hooks_is_enabled()  # type: ignore[attr-defined]
        and not torch._C._are_functorch_transforms_active()
    )


def _pack(offered: weakref.ref[Tensor], outer: Any, tensor: Tensor) -> _Thunk:
    whole = offered()
    if whole is None or not (tensor is whole or tensor._base is whole):
        return _keep(tensor, outer)
    recipe = _recipes[whole]
    versions = tuple(each._version for each in (whole, *recipe.inputs))
    if versions != recipe.versions or tensor.dtype != whole.dtype:
        return _keep(tensor, outer)
    function, dtype, strides = recipe.function, whole.dtype, whole.stride()
    view = (tensor.shape, tensor.stride(), tensor.storage_offset() - whole.storage_offset())
    inputs = [_keep(x, outer) for x in recipe.inputs]

    def recomputed() -> Tensor:
        with torch.no_grad():
            result: Tensor = function(*(x().to(dtype) for x in inputs)).to(dtype)
            if result.stride() != strides:  # Outer hooks may give the inputs another layout.
                result = result.new_empty_strided(result.shape, strides).copy_(result)
            return result.as_strided(*view)

    return recomputed


def _keep(tensor: Tensor, outer: Any) -> _Thunk:
    """Saves a tensor as autograd would have."""
    if outer is not None:
        pack, unpack = outer
        return functools.partial(unpack, pack(tensor))
    return functools.partial(_unchanged, tensor.detach(), tensor._version)


def _unchanged(tensor: Tensor, version: int) -> Tensor:
    """Autograd leaves its version check to whoever installs hooks."""
    if tensor._version != version:
        raise RuntimeError(
            "one of the variables needed for gradient computation has been modified by an inplace "
            f"operation: a tensor of shape {list(tensor.shape)}, kept for a Linear under "
            f"save_memory=True, is at version {tensor._version}; expected version {version}"
        )
    return tensor


def _unpack(thunk: _Thunk) -> Tensor:
    return thunk()
