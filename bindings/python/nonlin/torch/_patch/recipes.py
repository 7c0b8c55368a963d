"""How to make a tensor again from what autograd keeps anyway, as its graph tells.

A recipe starts at an activation, and may go on through views, casts, dropout and products. The
graph does not show a write under `no_grad`, so each copy on the way must have been `watch`ed.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nonlin import Op
from nonlin.torch import _private
from nonlin.torch._kernel import Kernel

_Thunk = Callable[[], Tensor]
_WITNESS = "nonlin"  # In a node's metadata: what has its result's version, or None if forbidden.
_MOST_PASSES = 5  # Over memory, so that a chain of products is not recomputed from its start.
_MOST_NODES = 12


class Recipe(NamedTuple):
    make: _Thunk
    passes: int  # 0 for a tensor that is kept.

    def then(self, step: Callable[[Tensor], Tensor], passes: int = 0) -> "Recipe":
        return Recipe(functools.partial(_apply, step, self.make), self.passes + passes)


def is_active() -> bool:
    if not torch.is_grad_enabled() or _private.saved_tensor_hooks() or _private.is_transformed():
        return False
    return bool(_private.allows_saved_tensor_hooks() and not _private.is_jit_tracing())


def watch(result: Any) -> None:
    """From now on, any write to the tensor is noticed, even once it has been freed."""
    whole, node = _whole(result)
    if node is not None and _step_of(node) and _WITNESS not in node.metadata and is_active():
        node.metadata[_WITNESS] = witness = whole.detach()
        witness.data = whole.new_empty(0)  # It keeps the version counter, and no memory.


def forbid(result: Any) -> None:
    """Have a tensor saved as it is."""
    if (node := _whole(result)[1]) is not None:
        node.metadata[_WITNESS] = None


def is_repeatable(kernel: Kernel) -> bool:
    """Whether its result can be had again from what it keeps."""
    return isinstance(kernel.engine, Op) and not kernel.keeps_output


def recipe_of(x: Any, depth: int = _MOST_NODES) -> Recipe | None:
    """On the way, what the nodes behind `x` saved is swapped for recipes and masks too."""
    whole, node = _whole(x)
    if node is None or _step_of(node) is None or x.dtype != whole.dtype or x.is_neg():
        return None
    if whole.storage_offset() != 0:
        return None
    watch(whole)
    if (recipe := _of_node(node, depth)) is None or recipe.passes > _MOST_PASSES:
        return None
    view = x.shape, x.stride(), x.storage_offset()
    return recipe.then(functools.partial(_laid_out, whole.stride(), whole.device, view))


def swap(saved: Any, recipe: Recipe) -> None:
    """Have one of a node's saved tensors made by the recipe, and free the tensor."""
    saved.register_hooks(lambda _: recipe, _unpack)


def inputs_of(node: Any) -> list[_Thunk] | None:
    """What the node of a repeatable op keeps, if that still gives its result."""
    kernel = getattr(node, "nonlin_call", (None,))[0]
    if kernel is None or not is_repeatable(kernel) or getattr(node, "keeps_output", False):
        return None
    if not _is_unchanged(node) or (inputs := _private.plainly_saved(node)) is None:
        return None
    # A weight may be a shard again by the Linear's backward, or even by now: its copy is kept.
    pairs = list(zip(inputs, (each.role == "weight" for each in kernel.engine.inputs), strict=True))
    for each, is_weight in pairs:
        if not (each.untyped_storage().nbytes() if is_weight else _is_activation_like(each)):
            return None
    return [kept(each.detach().clone() if is_weight else each) for each, is_weight in pairs]


def kept(tensor: Tensor) -> _Thunk:
    """Saves a tensor as autograd would have. A leaf stays itself, as its `.data` may be swapped."""
    return functools.partial(
        unchanged, tensor if tensor.is_leaf else tensor.detach(), tensor._version
    )


def _whole(x: Any) -> tuple[Any, Any]:
    """The tensor that `x` is a view of, and its node."""
    whole = x if type(x) is not Tensor or x._base is None else x._base
    return whole, whole.grad_fn if _is_plain(whole) else None


def _is_plain(x: Any) -> bool:
    is_dense = type(x) is Tensor and x.layout == torch.strided and not x.is_nested
    return is_dense and not x.is_complex()


def _is_activation_like(x: Any) -> bool:
    """A Parameter may be a shard again when the recipe runs."""
    return _is_plain(x) and not isinstance(x._base, nn.Parameter)


def _is_unchanged(node: Any) -> bool:
    witness = node.metadata.get(_WITNESS)
    return witness is not None and witness._version == getattr(node, "nonlin_version", 0)


def _step_of(node: Any) -> Callable[[Any, int], Recipe | None] | None:
    return _activation if hasattr(node, "nonlin_call") else _COPIES.get(type(node).__name__)


def _of_node(node: Any, depth: int) -> Recipe | None:
    if depth == 0:
        return None
    if view := _VIEWS.get(type(node).__name__):
        return _after_input(node, depth, view(node))
    step = _step_of(node)
    return step(node, depth) if step and _is_unchanged(node) else None


def _after_input(node: Any, depth: int, step: Any, passes: int = 0) -> Recipe | None:
    recipe = _of_node(node.next_functions[0][0], depth - 1)
    return recipe and recipe.then(step, passes)


def _activation(node: Any, _: int) -> Recipe | None:
    kernel, params, _ = node.nonlin_call
    if getattr(node, "keeps_output", kernel.keeps_output):  # In place, the node says.
        saved = _private.plainly_saved(node)
        return Recipe(kept(saved[0]), 0) if saved and isinstance(kernel.engine, Op) else None
    inputs = inputs_of(node)
    return Recipe(functools.partial(_run, kernel, params, inputs), 1) if inputs else None


def _kept_result(node: Any, _: int) -> Recipe | None:
    result = _private.plainly_saved(node, "result")
    return Recipe(kept(result[0]), 0) if result else None


def _cast(node: Any, depth: int) -> Recipe | None:
    return _after_input(node, depth, functools.partial(_to, _private.result_of(node).dtype), 1)


def _reshape(node: Any) -> Any:
    return functools.partial(Tensor.reshape, shape=_private.result_of(node).shape)


def _copying_reshape(node: Any, depth: int) -> Recipe | None:
    """Nobody can have seen the copy that `reshape` makes."""
    source = node.next_functions[0][0]
    is_copy = type(source).__name__ == "CloneBackward0"
    return _after_input(source if is_copy else node, depth, _reshape(node), is_copy)


def _fused_dropout(node: Any, depth: int) -> Recipe | None:
    """A GPU's, which keeps a mask."""
    mask, p = _private.plainly_saved(node, "result1"), _private.saved(node, "p")
    if mask is None or not 0 < p < 1:
        return None
    return _after_input(node, depth, functools.partial(_dropped, kept(mask[0]), 1 / (1 - p)), 1)


def _product(node: Any, depth: int) -> Recipe | None:
    """Dropout on the CPU is one too."""
    factors: list[Recipe | None] = []
    plain: dict[int, Tensor] = {}
    for i, (name, (source, _)) in enumerate(zip(_FACTORS, node.next_functions, strict=True)):
        saved = _private.raw_saved(node, name)
        if saved.data is None:
            factors.append(_of_node(source, depth - 1))
        elif saved.unpack_hook is _unpack:
            factors.append(saved.data)
        elif (x := _private.plainly_saved(node, name)) is None or not _is_activation_like(x[0]):
            return None
        else:
            factors.append(recipe := recipe_of(x[0], depth - 1))
            if recipe is None:
                plain[i] = x[0]
            elif recipe.passes:
                swap(saved, recipe)
    if not any(factors) or factors.count(None) > len(plain):
        return None
    for i, factor in plain.items():
        if noise := _as_mask(factor):
            swap(_private.raw_saved(node, _FACTORS[i]), noise)
        factors[i] = noise or Recipe(kept(factor), 0)
    left, right = filter(None, factors)
    make = functools.partial(_times, left.make, right.make, _private.result_of(node).dtype)
    return Recipe(make, left.passes + right.passes + 1)


def _as_mask(noise: Tensor) -> Recipe | None:
    """Dropout's noise, which is drawn and then scaled in place, in a byte an element."""
    if not noise.is_cpu or noise.requires_grad or noise._version != 2 or noise.numel() == 0:
        return None
    if _private.has_dispatch_mode():  # A tracer would not let its values be read.
        return None
    mask, scale = noise.bool(), noise.max()
    if not 0 < scale < torch.inf:
        return None
    bits = noise.view(_INTEGERS[noise.element_size()]).numpy()  # NumPy compares much faster.
    if np.count_nonzero(bits == bits.max()) != np.count_nonzero(mask.numpy()):
        return None
    return Recipe(functools.partial(_noise, mask, scale), 0)


_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_FACTORS = ("self", "other")
_RESHAPES = ("View", "Unsqueeze", "Squeeze", "ReshapeAlias")
_VIEWS: dict[str, Callable[[Any], Callable[[Tensor], Tensor]]] = {
    **{f"{name}Backward{overload}": _reshape for name in _RESHAPES for overload in range(3)},
    "TBackward0": lambda _: Tensor.t,
    "TransposeBackward0": lambda node: functools.partial(
        Tensor.transpose,
        dim0=_private.saved_dim(node, "dim0"),
        dim1=_private.saved_dim(node, "dim1"),
    ),
    "PermuteBackward0": lambda node: functools.partial(
        Tensor.permute, dims=_private.saved_dim(node, "dims")
    ),
}
_COPIES: dict[str, Callable[[Any, int], Recipe | None]] = {
    **dict.fromkeys(("ReluBackward0", "SigmoidBackward0", "TanhBackward0"), _kept_result),
    "CloneBackward0": _cast,
    "ToCopyBackward0": _cast,
    "UnsafeViewBackward0": _copying_reshape,
    "NativeDropoutBackward0": _fused_dropout,
    "MulBackward0": _product,
}


def _unpack(recipe: Recipe) -> Tensor:
    with torch.no_grad():
        return recipe.make()


def _apply(step: Callable[[Tensor], Tensor], make: _Thunk) -> Tensor:
    return step(make())


def _run(kernel: Kernel, params: Any, inputs: list[_Thunk]) -> Any:
    return kernel.call(tuple(each() for each in inputs), params)


def _to(dtype: torch.dtype, x: Tensor) -> Tensor:
    return x.to(dtype)


def _times(left: _Thunk, right: _Thunk, dtype: torch.dtype) -> Tensor:
    return (left() * right()).to(dtype)


def _noise(mask: Tensor, scale: Tensor) -> Tensor:
    return mask.view(torch.uint8).to(scale.dtype, copy=True).mul_(scale)  # Faster than from bool.


def _dropped(mask: _Thunk, scale: float, x: Tensor) -> Tensor:
    if x.is_cpu:  # There forward rounds the scale to the dtype first.
        return x * _noise(mask(), x.new_tensor(scale))
    return torch.ops.aten.native_dropout_backward(x, mask(), scale)  # type: ignore[no-any-return]


def _laid_out(strides: Any, device: torch.device, view: Any, whole: Tensor) -> Tensor:
    if whole.stride() != strides or whole.device != device:
        whole = whole.new_empty_strided(whole.shape, strides, device=device).copy_(whole)
    return whole.as_strided(*view)


def unchanged(tensor: Tensor, version: int) -> Tensor:
    """Autograd leaves its version check to whoever installs hooks. Compiled autograd has none."""
    if not torch.compiler.is_dynamo_compiling() and tensor._version != version:
        raise RuntimeError(
            "one of the variables needed for gradient computation has been modified by an inplace "
            f"operation: a tensor of shape {list(tensor.shape)}, kept for a layer under "
            f"save_memory=True, is at version {tensor._version}; expected version {version}"
        )
    return tensor
