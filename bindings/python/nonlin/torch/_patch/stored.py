"""The record that a patched module carries.

Users' pickles hold these records, and name `restore` and `Function` in this module: later releases
must keep reading them. A record is a dict of plain values:

    version   VERSION
    role      "activation", "twin" (a class of `nonlin.torch.nn`), "gated" or "linear"
    settings  the module's attributes when it was checked; once they differ, its own code runs
    op        a name in `nonlin.torch.functional`; None for a twin that is not pointwise
    params    the op's keyword arguments
    offer     whether the next Linear may recompute the output

A twin adds `stock`: whether its class was PyTorch's. A gated MLP adds the fields of `gated.plan`.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from nonlin.torch._patch import recompute

VERSION = 1
ATTRIBUTE = "_nonlin_patch"

Record = dict[str, Any]


def record_of(module: object) -> Record | None:
    record: Record | None = getattr(module, ATTRIBUTE, None)
    return record


def check_version(version: int) -> None:
    if version > VERSION:
        raise RuntimeError(
            f"this model was patched by a newer nonlin (format {version}; this release reads up "
            f"to {VERSION}): upgrade nonlin, or unpatch the model before saving it"
        )


def restore(version: int, original: type[nn.Module], role: str) -> nn.Module:
    """An empty patched module, for pickle to fill."""
    from nonlin.torch._patch.classes import patched_class  # It imports this module.

    check_version(version)
    return object.__new__(patched_class(original, role))


class Function:
    """Takes the place of an activation function that a module holds as an attribute."""

    def __init__(self, record: Record, original: Callable[..., Any]) -> None:
        check_version(record["version"])
        self._nonlin_patch = record
        self.original = original

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if is_one_float_tensor(args, kwargs):
            return recompute.run(self._nonlin_patch, args)
        return self.original(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name != "__name__":
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self.original.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self._nonlin_patch, self.original)

    def __repr__(self) -> str:
        return f"<nonlin {self._nonlin_patch['op']} in place of {self.original!r}>"


def is_one_float_tensor(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a call has the form that was checked."""
    if kwargs or len(args) != 1:
        return False
    return isinstance(args[0], Tensor) and args[0].is_floating_point() and not args[0].is_nested
