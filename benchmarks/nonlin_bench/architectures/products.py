"""Stand-ins for PyTorch's matrix products, below autograd, where a CPU would take too long."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

_PRODUCTS = (
    *(name + form for name in ("mm", "addmm", "bmm", "baddbmm") for form in ("", ".out")),
    *("addmm_", "baddbmm_", "convolution", "convolution_backward"),
    "_scaled_dot_product_flash_attention_for_cpu",
    "_scaled_dot_product_flash_attention_for_cpu_backward",
)
_MOST_RANDOM = 1 << 17


def _filled(result: Tensor) -> Tensor:
    """A small result is random, so that a router spreads its tokens over the experts."""
    return result.normal_() if result.numel() <= _MOST_RANDOM else result.zero_()


def _is_channels_last(x: object) -> bool:
    return isinstance(x, Tensor) and x.dim() == 4 and x.stride(1) == 1 and not x.is_contiguous()


def _hollow(name: str, *args: Any, **kwargs: Any) -> Any:
    if "out" in kwargs or name.endswith("_"):
        return _filled(kwargs.get("out", args[0]))
    image = args[name.endswith("backward")]
    channels_last = name.startswith("convolution") and _is_channels_last(image)

    def allocate(like: Tensor) -> Tensor:
        if channels_last and like.dim() == 4:  # A meta convolution does not keep the layout.
            like = like.contiguous(memory_format=torch.channels_last)
        return _filled(torch.empty_like(like, device="cpu"))

    args, kwargs = tree_map_only(Tensor, lambda x: x.to("meta"), (args, kwargs))
    return tree_map_only(Tensor, allocate, getattr(torch.ops.aten, name)(*args, **kwargs))


def _widened(name: str, *args: Tensor, **kwargs: Any) -> Tensor:
    result = args[0].new_empty(0, dtype=torch.float32)
    getattr(torch, name)(*(each.float() for each in args), **kwargs, out=result)
    return result.to(args[0].dtype)


@contextlib.contextmanager
def _replaced(names: Sequence[str], kernel: Callable[..., Any]) -> Iterator[None]:
    library: Any = torch.library
    with library._scoped_library("aten", "IMPL") as aten:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # PyTorch warns of each replaced kernel.
            for name in names:
                aten.impl(name, functools.partial(kernel, name), "CPU")
        yield


def hollow_products() -> contextlib.AbstractContextManager[None]:
    """Products allocate and compute nothing. The same tensors are made, saved and freed."""
    return _replaced(_PRODUCTS, _hollow)


def batched_products_in_float32() -> contextlib.AbstractContextManager[None]:
    """peft adds its adapters to the experts' weights with these, whatever the number of tokens."""
    return _replaced(("bmm", "baddbmm"), _widened)
