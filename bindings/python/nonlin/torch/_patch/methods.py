"""A patched module keeps its class, and has a bound method as an attribute in front of its own.

Users' pickles name `restore` and `Patch`, so later releases must keep both. Format 2 stores only
which methods were patched, and format 3 also the options of each. What
changes in them is found again after loading.
"""

import functools
import inspect
import sys
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling, is_dynamo_compiling, is_exporting

from nonlin.torch import _private
from nonlin.torch._patch import recipes, recompute
from nonlin.torch._patch.marks import RECORD
from nonlin.torch._patch.plans import TWINS, Patch, Plan
from nonlin.torch._patch.recompute import Saving
from nonlin.torch._private import dynamo_callback, has_function_mode

VERSION = 3
# What nonlin's twins read beyond PyTorch's own attributes.
_OPTIONS = {"exact_tails": False, "masked": "nan"}
# The compiler fuses other ops with their neighbours, which gains more than a quicker kernel does.
_KEPT_WHEN_COMPILING = ("mish", "softplus", "logsigmoid")
# PyTorch's ReLU and Tanh need no correction, and on fewer elements they cost less than nonlin's.
LEAST_CHEAP = 1 << 14


@functools.lru_cache(maxsize=4096)
def _stand_in(original: Any, name: str, is_layer: bool) -> Any:
    """The function that stands in front of a class's, and looks like it."""
    is_cheap = original in (nn.ReLU.forward, nn.Tanh.forward)

    def method(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            return _compiled(module, getattr(type(module), name), is_layer, args, kwargs)
        if dynamo_callback():  # It compiles each function that is called from here.
            return getattr(type(module), name)(module, *args, **kwargs)
        if _references(module.__dict__) > _UNSHARED:
            module = _called_instead(module, name)
        function, patch = getattr(type(module), name), module.__dict__.get(RECORD, {}).get(name)
        if (
            patch is None
            or (is_cheap and not patch.saving and _is_small(module, args))
            or (has_function_mode() and _is_overridden())
        ):
            return function(module, *args, **kwargs)
        if is_layer:
            result = recompute.run_layer(module, function, args, kwargs, patch.saving)
        elif (plan := patch.plan_for(module, function)) is None:
            result = function(module, *args, **kwargs)
        elif patch.saving and patch.saving == Saving.CONSUMER:
            result = recompute.run_consumer(plan.run, module, args, kwargs)
        else:
            result = plan.run(module, args, kwargs)
        # A hook may write through `.data`, which leaves no trace: nothing near one is recomputed.
        if module.__dict__["_forward_hooks"]:
            recipes.forbid(result)
        elif patch.saving:
            recipes.watch(result)
        return result

    # Dynamo keeps a few compiled forms for each code object, so methods must not share one.
    method.__code__ = method.__code__.replace()
    functools.update_wrapper(method, original, updated=())
    vars(method).update({RECORD: (name, is_layer), "__signature__": inspect.signature(method)})
    return method


def _is_small(module: nn.Module, args: tuple[Any, ...]) -> bool:
    is_small = len(args) == 1 and type(args[0]) is Tensor and args[0].numel() < LEAST_CHEAP
    return is_small and not module.__dict__.get("exact_tails")


def _references(attributes: dict[str, Any]) -> int:
    """It rises when another module takes the attributes over, and is far quicker than a frame."""
    return sys.getrefcount(attributes) + sys.getrefcount(attributes.get(RECORD))


def _references_alone() -> int:
    module = nn.Module()
    vars(module)[RECORD] = {}
    return _references(module.__dict__)


_UNSHARED = _references_alone()


def _called_instead(module: nn.Module, name: str) -> Any:
    """A module that took over another's attributes has its method too, bound to the other."""
    caller = sys._getframe(2)
    called = caller.f_locals.get("self") if caller.f_globals is vars(nn.modules.module) else None
    if called is None or vars(called).get(name) is not vars(module).get(name):
        return module
    return called


def _compiled(module: nn.Module, function: Any, is_layer: bool, args: Any, kwargs: Any) -> Any:
    if is_exporting():
        _private.restore_path(module)
    elif hasattr(module, RECORD) and len(args) == 1 and isinstance(args[0], Tensor):
        if is_layer and not isinstance(module, recompute.OTHER_LAYERS):
            _private.ask_compiler_to_recompute(args[0])
        elif function in TWINS and TWINS[function].op in _KEPT_WHEN_COMPILING and args[0].is_cpu:
            return _recomputed(TWINS[function].forward, module, args[0])
    return function(module, *args, **kwargs)


def _recomputed(forward: Any, module: nn.Module, x: Tensor) -> Any:
    """Run nonlin's op so that the compiler saves no more for it than for its own.

    It saves whatever an op that it cannot fuse reads or writes. So the op gets a copy, and both are
    marked to be made again. The compiler is then free to recompute `x`, in the copy's loop.
    """
    if not (x.requires_grad and torch.is_grad_enabled()):
        return forward(module, x)
    copy = torch.sub(x, 1, alpha=0)  # Inductor would drop any plainer one.
    y = forward(module, copy)
    result = x.copy_(y) if getattr(module, "inplace", False) else y
    _private.ask_compiler_to_recompute_from(copy)
    return result


def _is_overridden() -> bool:
    """Whether a function mode, such as an exporter's, should see the model's own calls."""
    # Under a checkpoint a mode must not matter, as it may be gone in the second run.
    return _private.has_foreign_function_mode() and (
        is_compiling() or not _private.saved_tensor_hooks()
    )


def _places(module: nn.Module) -> dict[str, tuple[str, bool]]:
    """By attribute: the name of the method that it stands for, and whether as a layer's."""
    bound = {key: each for key, each in vars(module).items() if type(each) is MethodType}
    marks = {key: getattr(each, "__dict__", {}).get(RECORD) for key, each in bound.items()}
    # `functools.wraps` copies the mark to other tools' wrappers.
    return {
        k: v for k, v in marks.items() if v and getattr(bound[k], "__globals__", None) is globals()
    }


def _bind(module: nn.Module, places: dict[str, tuple[str, bool]]) -> None:
    for key, (name, is_layer) in places.items():
        original = getattr(type(module), name)
        vars(module)[key] = MethodType(_stand_in(original, name, is_layer), module)
    vars(module).update({name: MethodType(each, module) for name, each in _ESCORTS.items()})


def __reduce_ex__(module: nn.Module, protocol: Any) -> Any:
    """A copy, shallow or deep, gets methods of its own."""
    reduced: Any = type(module).__reduce_ex__(module, protocol)
    make, arguments, *rest = reduced
    places = _places(module)
    if rest and type(rest[0]) is dict:
        rest[0] = {k: v for k, v in rest[0].items() if k not in (*places, *_ESCORTS, RECORD)}
    options = {name: each.options for name, each in vars(module).get(RECORD, {}).items()}
    return restore, (VERSION, options, places, make, arguments), *rest


def _replicate_for_data_parallel(module: nn.Module) -> Any:
    replica = type(module)._replicate_for_data_parallel(module)  # type: ignore[no-untyped-call]
    _bind(replica, _places(module))
    return replica


def __prepare_scriptable__(module: nn.Module) -> Any:
    """TorchScript compiles source, and calls this first."""
    remove(module)
    return getattr(module, "__prepare_scriptable__", lambda: module)()


# What a patched module has besides, for the tools that copy or compile it.
_ESCORTS: dict[str, Any] = {
    each.__name__: each
    for each in (__reduce_ex__, _replicate_for_data_parallel, __prepare_scriptable__)
}


def check_version(version: int) -> None:
    if version > VERSION:
        raise RuntimeError(
            f"this model was patched by a newer nonlin (format {version}; this release reads up "
            f"to {VERSION}): upgrade nonlin, or unpatch the model before saving it"
        )


def restore(version: int, names: Any, places: dict[str, Any], make: Any, arguments: Any) -> Any:
    """A module with only its patch, for pickle or `copy` to fill."""
    check_version(version)
    module = make(*arguments)
    options = names if version > 2 else dict.fromkeys(names, ())
    vars(module)[RECORD] = {name: Patch(name, None, *options[name]) for name in names}
    _bind(module, places)
    return module


def place_of(module: nn.Module, name: str) -> str | None:
    """The attribute that can stand in front of a method, if no other tool is in the way."""
    if name not in vars(module):
        return name
    # Accelerate's wrapper calls `_old_forward`, and leaves it as `forward` when it is removed.
    own = MethodType(inspect.getattr_static(type(module), name), module)
    return next((key for key in (name, f"_old_{name}") if vars(module).get(key) == own), None)


def install(
    module: nn.Module,
    name: str,
    is_layer: bool,
    plan: Plan | None,
    define: bool = False,
    saving: int = Saving.NONE,
) -> None:
    _bind(module, {place_of(module, name) or name: (name, is_layer)})
    patch = Patch(name, plan, define, bool(plan and plan.head), saving)
    vars(module)[RECORD] = vars(module).get(RECORD, {}) | {name: patch}
    for option in _options(module):
        vars(module).setdefault(option, _OPTIONS[option])


def remove(module: nn.Module) -> None:
    """A method that another tool has hidden in a wrapper stays, and is inert without the record."""
    attributes = vars(module)
    if attributes.pop(RECORD, None) is not None:
        for key in (*_options(module), *_ESCORTS):
            attributes.pop(key, None)
    for key, (name, _) in _places(module).items():
        attributes[key] = MethodType(getattr(type(module), name), module)
        if key == name:
            del attributes[key]


def _options(module: nn.Module) -> list[str]:
    twin = TWINS.get(type(module).forward)
    return [name for name in _OPTIONS if twin and name in twin.forward.__code__.co_names]
