"""Reads what a module's method does, by running it on a stand-in. The module is never called."""

import functools
import inspect
import types
from collections.abc import Callable, Mapping
from typing import Any

from torch import fx, nn
from torch.fx.proxy import GraphAppendingTracer

from nonlin.torch._patch.report import Skip

_MODULE_STATE = frozenset(vars(nn.Module()))
# Another tool's wrapper around one of these would call the real module.
_METHODS = ("forward", "_apply_gate")

ARITHMETIC = frozenset("add sub rsub mul multiply div truediv divide neg".split())  # noqa: SIM905
CURVES = frozenset(
    """threshold relu relu6 hardtanh leaky_relu hardshrink softshrink tanhshrink elu celu selu gelu
    silu mish softplus softsign sigmoid logsigmoid log_sigmoid tanh hardsigmoid hardswish erf erfc
    clamp clip clamp_min clamp_max where maximum minimum""".split()  # noqa: SIM905
)
POINTWISE = (ARITHMETIC | CURVES).union(
    ["pow", "square", "sqrt", "exp", "expm1", "log", "log1p", "abs", "sign", "gt", "ge", "lt", "le"]
)


def _is_plain(value: object) -> bool:
    return value is None or isinstance(value, bool | int | float | str)


def is_function(value: object) -> bool:
    """Whether it is a function that is bound to no object which a call could read or change."""
    if isinstance(value, functools.partial):
        bound = (*value.args, *value.keywords.values())
        return is_function(value.func) and all(map(_is_plain, bound))
    if isinstance(value, types.BuiltinFunctionType):
        return isinstance(value.__self__, types.ModuleType | None)
    if not isinstance(value, types.FunctionType):
        return False
    if (value.__module__ or "").startswith("torch."):
        return True
    try:
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
    except ValueError:  # An empty cell.
        return False
    return all(map(_is_plain, (*cells, *(value.__defaults__ or ()))))


def settings_of(module: nn.Module) -> dict[str, Any]:
    """The attributes that a stand-in may read: those that are cheap to watch for a change."""
    return {
        name: value
        for name, value in vars(module).items()
        if name not in _MODULE_STATE
        and name not in _METHODS
        and (_is_plain(value) or is_function(value))
    }


def stand_in(module: nn.Module, cls: type[nn.Module], children: Mapping[str, Any]) -> Any:
    """An object of class `cls` with the module's settings, and no hooks, tensors or mode."""
    copy = object.__new__(cls)
    state = vars(copy)
    state.update(vars(nn.Module()), **settings_of(module))
    del state["training"]
    for name, value in vars(module).items():
        if inspect.ismethod(value) and value.__self__ is module and name not in _METHODS:
            state[name] = types.MethodType(value.__func__, copy)
    for name, child in children.items():
        (state if name in state else state["_modules"])[name] = child
    return copy


def takes_one_argument(function: Callable[..., Any]) -> bool:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return False
    return len(parameters) == 1 and parameters[0].kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD


class Tracer(GraphAppendingTracer):
    """Refuses every branch on a traced value, but for a comparison of dtypes."""

    def __init__(self, dtypes_differ: bool = False) -> None:
        super().__init__(fx.Graph())
        self.dtypes_differ = dtypes_differ
        self.compared_dtypes = False
        self.weights_read: set[str] = set()

    def to_bool(self, obj: fx.Proxy) -> bool:
        node = obj.node
        sources = node.all_input_nodes
        if name_of(node) in ("eq", "ne") and all(each.args[1:] == ("dtype",) for each in sources):
            self.compared_dtypes = True
            for each in (node, *sources):
                if not each.users:
                    self.graph.erase_node(each)
            return self.dtypes_differ == (name_of(node) == "ne")
        settings = [f"`{each.target}`" for each in sources if each.op == "get_attr"]
        raise Skip(f"it branches on {settings[0] if settings else 'its input'}")

    def run(self, function: Callable[[Any], Any]) -> fx.Node:
        """Traces `function`, and returns the node of its result."""
        state = vars(function.__self__) if inspect.ismethod(function) else {}
        before = dict(state)
        try:
            result = function(self.create_proxy("placeholder", "x", (), {}))
        except Skip:
            raise
        except AttributeError as error:
            name = error.name or str(error).rpartition(" ")[2].strip("'")
            raise Skip(f"it depends on `{name}`") from error
        except Exception as error:
            raise Skip(f"it cannot be traced ({type(error).__name__})") from error
        if any(name not in before or before[name] is not value for name, value in state.items()):
            raise Skip("it keeps state between calls")
        if not isinstance(result, fx.Proxy):
            raise Skip("it does not return one tensor")
        return result.node


def name_of(node: fx.Node) -> str:
    """The op's name, alike for a function, a method, an operator and their in-place forms."""
    if node.op not in ("call_function", "call_method"):
        return node.op
    name = node.target if isinstance(node.target, str) else getattr(node.target, "__name__", "?")
    name = name.strip("_").removeprefix("special_")
    return name[1:] if name[:1] == "i" and name[1:] in ARITHMETIC else name


def constants_of(nodes: list[fx.Node]) -> list[float]:
    """The numbers that the nodes take as arguments."""
    found: list[Any] = []
    for node in nodes:
        fx.node.map_aggregate((node.args, node.kwargs), lambda each: found.append(each))
    return list(dict.fromkeys(each for each in found if type(each) in (int, float)))
