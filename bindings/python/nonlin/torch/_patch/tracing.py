"""Reads a pure function of one tensor as a graph, with a guard on everything else that it saw.

The function runs in a sandbox. Its `self`, globals and closure are views of the real ones, so it
reads true values and can change none. Whatever is not on an allow-list ends the trace.
"""

import dis
import functools
import inspect
import math
import operator
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor, nn

from nonlin.torch import functional
from nonlin.torch._call import BUILT_IN_OPS
from nonlin.torch._function import Function
from nonlin.torch._packed import PACKINGS
from nonlin.torch._patch.report import Skip

ACTIVATIONS = frozenset(name for name, op in BUILT_IN_OPS.items() if op.is_pointwise)
_OTHERS = """add sub mul multiply div divide neg pow square sqrt exp expm1 log log1p abs sign erf
    erfc clamp clip clamp_min clamp_max where maximum minimum gt ge lt le"""
_NAMES = [name + end for name in (*ACTIVATIONS, *_OTHERS.split()) for end in ("", "_")]
_SOURCES = (torch, torch.special, nn.functional, functional, Tensor)
POINTWISE = {
    id(f): name for name in _NAMES for where in _SOURCES if (f := getattr(where, name, None))
}
_PURE = {*map(id, [isinstance, bool, int, float, abs, min, max, pow, *vars(math).values()])}
_IMPURE_INSTRUCTIONS = {
    "IMPORT_NAME",
    "STORE_GLOBAL",
    "DELETE_GLOBAL",
    "STORE_DEREF",
    "DELETE_DEREF",
}
PLAIN = (type(None), bool, int, float, str)
_ABSENT = object()


class Result(NamedTuple):
    """In a step's arguments: an earlier step's result, or the input, whose number is 0."""

    number: int


class Step(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: tuple[tuple[str, Any], ...]


class Guards(list[tuple[Any, Any, str, Any]]):
    """Each is (getattr or dict.get, where, name, what was found). None stands for the module."""

    def hold(self, module: object) -> bool:
        for read, holder, name, expected in self:
            found = read(module if holder is None else holder, name, _ABSENT)
            if found is not expected:
                if type(found) is MethodType and found.__self__ is module:
                    found = (found.__func__,)
                if (
                    type(found) is not type(expected)
                    or type(found) not in (*PLAIN, tuple)
                    or found != expected
                ):
                    return False
        return True


def part(x: Tensor, split: str) -> Any:
    packing = PACKINGS[split]
    return packing.parts(x)[packing.has_up_first]


def _refuse(reason: str) -> Callable[..., NoReturn]:
    def refuse(*_: object) -> NoReturn:
        raise Skip(reason)

    return refuse


class _Opaque:
    __slots__ = ("_subject", "_tracer")
    __bool__ = __eq__ = __ne__ = __iter__ = __str__ = __repr__ = _refuse(
        "it branches on what may change"
    )
    __setattr__ = __delattr__ = _refuse("it keeps state between calls")

    def __init__(self, tracer: "Tracer", subject: Any) -> None:
        object.__setattr__(self, "_tracer", tracer)
        object.__setattr__(self, "_subject", subject)


def inside(value: _Opaque) -> tuple["Tracer", Any]:
    return object.__getattribute__(value, "_tracer"), object.__getattribute__(value, "_subject")


class View(_Opaque):
    """Stands for an object outside the function."""

    def __getattribute__(self, name: str) -> Any:
        tracer, subject = inside(self)
        return tracer.attribute(subject, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tracer, subject = inside(self)
        return tracer.call(subject, *args, **kwargs)


class Symbol(_Opaque):
    """Stands for a tensor."""

    def __getattribute__(self, name: str) -> Any:
        return inside(self)[0].tensor_attribute(self, name)

    def __getitem__(self, index: Any) -> Any:
        return inside(self)[0].index(self, index)


def _add_operator(name: str, function: Callable[..., Any], order: int = 1) -> None:
    setattr(
        Symbol, f"__{name}__", lambda *args: inside(args[0])[0].record(function, *args[::order])
    )


for _name in ("add", "sub", "mul", "truediv", "pow"):
    _add_operator(f"r{_name}", getattr(operator, _name), order=-1)
    _add_operator(f"i{_name}", getattr(operator, f"i{_name}"))
for _name in ("add", "sub", "mul", "truediv", "pow", "neg", "gt", "ge", "lt", "le"):
    _add_operator(_name, getattr(operator, _name))
for _name in ("and_", "or_", "invert"):
    _add_operator(_name.rstrip("_"), getattr(operator, _name))


class _Globals(dict[str, Any]):
    tracer: "Tracer"
    function: Any

    def __missing__(self, name: str) -> Any:
        for scope in (self.function.__globals__, self.function.__builtins__):
            if (found := self.tracer.read(dict.get, scope, name)) is not _ABSENT:
                return found
        raise NameError(name)


class Tracer:
    """Makes one trace, and holds its steps and guards."""

    _unreadable: tuple[type, ...] = (Tensor, nn.Module)

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.guards = Guards()
        self._module: Any = None
        self._views: dict[int, View] = {}

    def trace(self, function: Any, module: object, /, *args: Any, **kwargs: Any) -> Result:
        """Trace `function(module, x, *args, **kwargs)`, leaving out a module that is None."""
        self._module = module
        before = [] if module is None else [self.view(module)]
        try:
            result = self.call(function, *before, Symbol(self, Result(0)), *args, **kwargs)
        except Skip:
            raise
        except Exception as error:  # The user's code, on what is not a tensor, may raise anything.
            raise Skip(f"it is no formula of one tensor ({type(error).__name__})") from error
        finally:
            self._module, self._views = None, {}
        if type(result) is not Symbol:
            raise Skip("it does not return a tensor")
        return inside(result)[1]  # type: ignore[no-any-return]

    def attribute(self, subject: Any, name: str) -> Any:
        if isinstance(
            inspect.getattr_static(subject, name, None), property | functools.cached_property
        ):
            raise Skip(f"it depends on `{name}`")
        if (found := self.read(getattr, subject, name)) is _ABSENT:
            raise AttributeError(name)
        return found

    def tensor_attribute(self, x: Symbol, name: str) -> Any:
        if name == "chunk":
            return functools.partial(self.chunk, x)
        if id(method := getattr(Tensor, name, None)) not in POINTWISE:
            raise Skip(f"it uses a tensor's `{name}`")
        return functools.partial(self.record, method, x)

    def index(self, x: Symbol, index: Any) -> Any:
        for split, starts in (("interleaved_gate_up", (None, 0)), ("interleaved_up_gate", (1,))):
            if index in [(..., slice(start, None, 2)) for start in starts]:
                return self.record(part, x, split)
        raise Skip("it indexes a tensor")

    def view(self, value: Any) -> Any:
        if type(value) in PLAIN or value is _ABSENT:
            return value
        return self._views.setdefault(id(value), View(self, value))

    def read(self, read: Any, holder: Any, name: str) -> Any:
        found = read(holder, name, _ABSENT)
        if isinstance(found, self._unreadable):
            raise Skip(f"it depends on `{name}`")
        is_own_method = type(found) is MethodType and found.__self__ is self._module
        expected = (found.__func__,) if is_own_method else found
        self.guards.append((read, None if holder is self._module else holder, name, expected))
        return self.view(found)

    def record(self, function: Any, /, *args: Any, **kwargs: Any) -> Symbol:
        keywords = tuple((name, self._plain(value)) for name, value in kwargs.items())
        return self._add(Step(function, tuple(map(self._plain, args)), keywords))

    def _plain(self, value: Any) -> Any:
        if type(value) is not Symbol and type(value) not in PLAIN:
            raise Skip("it passes an op more than tensors and numbers")
        return inside(value)[1] if type(value) is Symbol else value

    def _add(self, step: Step) -> Symbol:
        self.steps.append(step)
        if len(self.steps) > 64:
            raise Skip("it is longer than any activation")
        return Symbol(self, Result(len(self.steps)))

    def chunk(self, x: Symbol, chunks: int, dim: int = 0) -> Any:
        if (chunks, dim) != (2, -1):
            raise Skip("it does not halve the last dimension")
        return self.record(part, x, "gate_up"), self.record(part, x, "up_gate")

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if id(function) in POINTWISE:
            return self.record(function, *args, **kwargs)
        if type(function) is Function:
            raise Skip(f"it runs nonlin's `{function.__name__}` already")
        if function is torch.chunk:
            return self.chunk(*args, **kwargs)
        if function is getattr or function is hasattr:
            return function(*args)
        if id(function) in _PURE and Symbol not in map(type, args):
            real = [inside(each)[1] if type(each) is View else each for each in args]
            if function is isinstance or all(type(each) in PLAIN for each in real):
                return function(*real, **kwargs)
        if type(function) is functools.partial:
            bound = {
                name: self.read(dict.get, function.keywords, name) for name in function.keywords
            }
            return self.call(function.func, *map(self.view, function.args), *args, **bound | kwargs)
        if type(function) is MethodType:
            return self.call(function.__func__, self.view(function.__self__), *args, **kwargs)
        is_python = type(function) is FunctionType and function.__globals__ is not vars(
            nn.functional
        )
        if not is_python or not _is_simple(function.__code__):
            name = getattr(function, "__name__", type(function).__name__)
            raise Skip(f"it runs `{name}`, which may be more than a formula")
        return self._sandboxed(function)(*args, **kwargs)

    def _sandboxed(self, function: Any) -> FunctionType:
        if len(self.guards) > 256:
            raise Skip("it is longer than any activation")
        scope = _Globals()
        scope.tracer, scope.function = self, function
        self.read(getattr, function, "__code__")
        cells = [
            CellType(self.read(getattr, cell, "cell_contents"))
            for cell in function.__closure__ or ()
        ]
        defaults = tuple(map(self.view, function.__defaults__ or ()))
        copy = FunctionType(function.__code__, scope, None, defaults, tuple(cells))
        copy.__kwdefaults__ = {k: self.view(v) for k, v in (function.__kwdefaults__ or {}).items()}
        return copy


@functools.lru_cache(maxsize=4096)
def _is_simple(code: CodeType) -> bool:
    """Whether all that it does shows in the sandbox: it has no loop, `try`, `with` or `import`."""
    if code.co_exceptiontable or any(isinstance(each, CodeType) for each in code.co_consts):
        return False
    names = {step.opname for step in dis.get_instructions(code)}
    return not (names & _IMPURE_INSTRUCTIONS or any("BACKWARD" in name for name in names))
