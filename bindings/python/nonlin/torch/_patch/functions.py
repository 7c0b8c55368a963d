"""Python functions as objects: what their names stand for, and copies that have other code."""

import functools
import inspect
from types import CellType, FunctionType
from typing import Any

from torch import nn

from nonlin.torch import _private
from nonlin.torch._patch import bytecode
from nonlin.torch._patch.bytecode import Value

UNKNOWN = object()


def flow_of(function: Any) -> bytecode.Flow:
    """Of the function under any decorators."""
    inner = inspect.unwrap(function)
    return bytecode.flow_of(
        inner.__code__ if type(inner) is FunctionType else (lambda: None).__code__
    )


def resolve(module: Any, function: Any, value: Value | None) -> Any:
    """What a value in a function is now, without running any of its code."""
    match value.path if value else ():
        case ("constant", found):
            return found
        case ("argument", 0, *names):
            found = module
        case ("global", name, *names):
            found = function.__globals__.get(name, UNKNOWN)
        case ("closure", name, *names) if name in function.__code__.co_freevars:
            cell = function.__closure__[function.__code__.co_freevars.index(name)]
            found = UNKNOWN if cell == CellType() else cell.cell_contents
        case _:
            return UNKNOWN
    for name in names:
        if isinstance(found, nn.Module) and name in found._modules:
            found = found._modules[name]
        elif isinstance(found, type) or not type(found).__dictoffset__:
            return UNKNOWN
        else:  # Not a method, which has a plan of its own.
            found = object.__getattribute__(found, "__dict__").get(name, UNKNOWN)
    return found


def with_code(function: Any, code: Any) -> FunctionType | None:
    """A copy in which the innermost function has other code. Decorators must hold it in a cell."""
    cells = list(function.__closure__ or ()) if type(function) is FunctionType else []
    if (wrapped := getattr(function, "__wrapped__", None)) is not None:
        places = [
            i
            for i, cell in enumerate(cells)
            if cell != CellType() and cell.cell_contents is wrapped
        ]
        if (
            not places
            or _private.is_compiled(function)
            or (inner := with_code(wrapped, code)) is None
        ):
            return None
        cells = [CellType(inner) if i in places else cell for i, cell in enumerate(cells)]
        code = function.__code__
    return _copy(function, code, cells)


@functools.lru_cache(maxsize=1024)
def as_decorator(forward: Any) -> FunctionType | None:
    """A module's `forward` that holds one function, as in `kernels`, marked as its wrapper."""
    cells = list(getattr(forward, "__closure__", None) or ())
    held = [cell.cell_contents for cell in cells if cell != CellType()]
    held = [each for each in held if type(each) is FunctionType]
    if type(forward) is not FunctionType or len(held) != 1:
        return None
    wrapper = _copy(forward, forward.__code__, cells)
    vars(wrapper)["__wrapped__"] = held[0]
    return wrapper


def _copy(function: Any, code: Any, cells: list[CellType]) -> FunctionType:
    copy = FunctionType(code, function.__globals__, None, function.__defaults__, tuple(cells))
    copy.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(copy, function)  # type: ignore[return-value]
