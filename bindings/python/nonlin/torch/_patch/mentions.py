"""What the names in a module's code suggest. No result rests on it, only reach and the report."""

import functools
import inspect
import re
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType

from torch import nn

from nonlin.torch._patch.tracing import ACTIVATIONS

ACTIVATION_NAME = re.compile(r"(^|_)(act|activation|nonlin|nonlinearity)\d*(_|$)")
_CLASS_NAMES = re.compile(
    r"Activation$|(LU|[GRS]?[Ee]lu|Silu)\d*$|Swish|Mish|Snake|[Ss]oft(max|min)"
)
_CURVES = ACTIVATIONS | {"sin", "cos", "exp", "expm1", "erf", "atan", "log1p", "clamp"}
_FUNCTIONS = ACTIVATIONS - {"threshold"} | {"glu", "prelu", "rrelu"}
_MIXING = re.compile(r"mean|sum|mm$|matmul|linear|conv|norm|cat$|stack|outer|arange|pool|softmax")
# With these, code can reach a child that it does not name.
_BY_ANY_NAME = {"children", "named_children", "modules", "named_modules", "_modules", "__dict__"}


def _names_in(code: CodeType, with_strings: bool = True) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant, with_strings)
        elif isinstance(constant, str) and with_strings:
            yield constant


def _read_functions(cls: type) -> dict[str, list[FunctionType]]:
    """By name, with those that `super()` reaches. Not Module's own methods, nor the constructor."""
    found: dict[str, list[FunctionType]] = {}
    for base in cls.__mro__:
        for name, member in vars(base).items() if base not in nn.Module.__mro__ else ():
            member = getattr(member, "fget", None) if isinstance(member, property) else member
            inner = (
                inspect.unwrap(member) if isinstance(member, FunctionType | staticmethod) else None
            )
            is_hidden = name in found and name not in found[name][-1].__code__.co_names
            if type(inner) is FunctionType and name != "__init__" and not is_hidden:
                found.setdefault(name, []).append(inner)
    return found


def _read_methods(cls: type) -> dict[str, set[str]]:
    """The names that each method mentions."""
    functions = _read_functions(cls).items()
    return {
        name: {each for f in all_ for each in _names_in(f.__code__)} for name, all_ in functions
    }


def _read_activations(cls: type) -> list[str]:
    functions = [
        f
        for name, each in _read_functions(cls).items()
        if "init" not in name and "__" not in name
        for f in each
    ]
    helpers = [f.__globals__.get(name) for f in functions for name in _names_in(f.__code__, False)]
    functions += [
        inspect.unwrap(each)
        for each in helpers
        if type(each) is FunctionType and each.__globals__ is not vars(nn.functional)
    ]
    names = {
        name for f in functions if type(f) is FunctionType for name in _names_in(f.__code__, False)
    }
    return sorted(names & _FUNCTIONS)


_methods_of: Callable[[type], dict[str, set[str]]] = functools.lru_cache(1024)(_read_methods)
activations_in: Callable[[type], list[str]] = functools.lru_cache(1024)(_read_activations)
"""The activation functions that a class's methods, or the functions that those call, mention."""


def may_write_unseen(module: nn.Module) -> bool:
    """Whether its code may take the `.data` or `.numpy()` of an activation."""
    return _may_write_unseen(type(module))


def _read_unseen_writes(cls: type) -> bool:
    functions, methods = _read_functions(cls), _methods_of(cls)
    for name in running_methods(cls):
        # Such as LoRA's `unmerge`, which is given no tensor.
        is_on_weights = all(len(inspect.signature(f).parameters) == 1 for f in functions[name])
        is_on_weights = is_on_weights and any("weight" in each for each in methods[name])
        if methods[name] & {"data", "numpy"} and not is_on_weights:
            return True
    return False


_may_write_unseen: Callable[[type], bool] = functools.lru_cache(1024)(_read_unseen_writes)


def running_methods(cls: type) -> list[str]:
    """`forward` and the methods that it reaches. Transformers calls `_apply_gate` from outside."""
    methods = _methods_of(cls)
    names: list[str] = [name for name in ("forward", "_apply_gate") if name in methods]
    for name in names:
        names += sorted((methods[name] & methods.keys()) - {*names})
    return [
        name
        for name in names
        if type(inspect.getattr_static(cls, name)) is FunctionType and not name.startswith("__")
    ]


def looks_like_an_activation(path: str, module: nn.Module) -> bool:
    """Decides only whether a module that stays as it is gets a line in the report."""
    if isinstance(module, nn.Identity):
        return False
    class_name = getattr(module, "original_name", type(module).__name__)  # TorchScript's.
    if _CLASS_NAMES.search(str(class_name)) or ACTIVATION_NAME.search(path.rpartition(".")[2]):
        return not module._modules
    methods = _methods_of(type(module))
    names = {each for name in running_methods(type(module)) for each in methods[name]}
    code = getattr(inspect.unwrap(type(module).forward), "__code__", None)
    if module._modules or code is None or code.co_argcount != 2:
        return False
    return bool(names & _CURVES) and not any(map(_MIXING.search, names))


def reachable(module: nn.Module, above: frozenset[str], found: set[int]) -> set[int]:
    """Adds the ids of the descendants that their owner's code, or code above it, can reach."""
    methods = _methods_of(type(module))
    own = frozenset().union(*methods.values())
    is_open = (
        not own
        or own & _BY_ANY_NAME
        or any("getattr" in methods[name] for name in running_methods(type(module)))
    )
    for name, child in module._modules.items():
        is_named = is_open or name in own or name in above
        if child is not None and is_named and id(child) not in found:
            found.add(id(child))
            reachable(child, above | own if child._modules else above, found)
    return found
