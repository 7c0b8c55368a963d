"""`save_memory`: a layer keeps the way to its input instead of the input.

The layer runs as it always does. Afterwards, what its matrix products and convolutions saved is
swapped for a recipe, where there is one. The graph is untouched, so derivatives of every order stay
as they were. Under anyone else's saved-tensor hooks, such as a checkpoint's, it stands aside.
"""

import enum
import functools
import re
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from nonlin.torch import _private
from nonlin.torch._patch import linear, recipes

# The nodes of matrix products and convolutions, PyTorch's or a library's.
_LAYER_NODES = re.compile(r"(?i)^(add|b|badd)?b?mm|grouped_?mm|convolution|linear|matmul")
# These hooks only make a layer's weight.
_WEIGHT_HOOKS = (
    "torch.nn.utils.weight_norm",
    "torch.nn.utils.spectral_norm",
    "torch.nn.utils.prune",
)
CONVOLUTIONS: Any = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
CONVOLUTIONS += (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)
OTHER_LAYERS = CONVOLUTIONS + DROPOUTS  # Than Linears.


class Saving(enum.IntEnum):
    """A patched method's part in it. Pickles store the numbers."""

    NONE = 0
    SOURCE = 1  # It may make an activation's result.
    CONSUMER = 2  # It may also pass one to a matrix product, as experts do.
    SOLE_LINEAR = 3  # It is a Linear, and all that takes its input.


def has_pre_hooks(module: nn.Module) -> bool:
    """A hook may write through `.data`, which leaves no trace."""
    hooks = module._forward_pre_hooks.values()
    return any(type(each).__module__ not in _WEIGHT_HOOKS for each in hooks)


def run_layer(module: nn.Module, function: Any, args: Any, kwargs: Any, saving: int) -> Any:
    """A Linear, a convolution or a dropout."""
    x = args[0] if args else None
    if type(x) is not Tensor or x.grad_fn is None or not recipes.is_active():
        return function(module, *args, **kwargs)
    if has_pre_hooks(module):
        recipes.forbid(x)
    recipe = recipes.recipe_of(x)
    if recipe is None:
        return function(module, *args, **kwargs)
    is_sole = saving == Saving.SOLE_LINEAR and len(args) + len(kwargs) == 1
    if is_sole and (result := linear.run(module, function, x, recipe)) is not None:
        return result
    result = run_consumer(function, module, *args, **kwargs)
    recipes.recipe_of(result)  # A dropout's noise shrinks, even if the next layer saves nothing.
    return result


def run_consumer(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call the function, and then swap what its new nodes saved."""
    start = _private.next_sequence_number()
    result = function(*args, **kwargs)
    if not recipes.is_active():
        return result
    results = result if type(result) in (tuple, list) else [result]
    pending = [each.grad_fn for each in results if type(each) is Tensor]
    seen = set()
    while pending:
        node = pending.pop()
        if node is None or node in seen or _private.sequence_number(node) < start:
            continue
        seen.add(node)
        pending += [source for source, _ in node.next_functions]
        for saved in _private.every_raw_saved(node) if _is_layer(type(node)) else ():
            recipe = None if saved.unpack_hook else recipes.recipe_of(saved.data)
            if recipe and recipe.passes:
                recipes.swap(saved, recipe)
    return result


@functools.lru_cache(1024)
def _is_layer(node: type) -> bool:
    return bool(_LAYER_NODES.search(node.__name__)) and not node.__name__.startswith("Nonlin")
