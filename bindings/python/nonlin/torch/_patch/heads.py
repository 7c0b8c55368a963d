"""Finds a language model's head in a method's code, and follows its result to a cross-entropy.

No result rests on it, only reach and the report: deferred logits are right under any op.
"""

import inspect
import re
import sys
from dataclasses import dataclass, field
from types import CellType, FunctionType, MethodType
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from nonlin.torch import _private
from nonlin.torch._head.deferred import LOOKS, STEPS
from nonlin.torch._patch import bytecode
from nonlin.torch._patch.bytecode import SUBSCRIPTS, Value
from nonlin.torch._patch.losses import classes_of
from nonlin.torch._patch.report import Skip
from nonlin.torch._route import PLAIN_TYPES

_LABELS = re.compile(r"(^|_)(labels?|targets?|tgt)(_ids)?$|^y$")
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_DEPTH = 4  # Of the calls that are followed.
_FEWEST_WORDS = 16


@dataclass
class Head:
    calls: list[Value]
    layer: Any  # A module, or `F.linear`.
    labels: dict[str, int]  # The position of each parameter that may hold them.
    readers: list[str]  # What else uses the logits' values.


@dataclass
class _Uses:
    has_loss: bool = False
    is_returned: bool = False
    readers: list[str] = field(default_factory=list)


def head_of(module: nn.Module, function: Any) -> Head | None:
    """None if the method calls no layer as wide as a vocabulary. Raises Skip for a near miss."""
    inner = inspect.unwrap(function)
    sizes = {each.num_embeddings for each in module.modules() if isinstance(each, nn.Embedding)}
    if type(inner) is not FunctionType or not sizes:
        return None
    # A few rows beside a larger table, such as BERT's two token types, would match a classifier.
    sizes = {each for each in sizes if each >= min(_FEWEST_WORDS, max(sizes))}
    code = _Code(inner, module)
    calls = [each for each in code.flow.operations if each.callee and code.is_head(each, sizes)]
    uses = {id(each): code.follow(each, _DEPTH) for each in calls}
    if not calls:
        return None
    if not (found := [each for each in calls if uses[id(each)].has_loss]):
        readers = uses[id(calls[-1])].readers
        raise Skip(
            f"the head's result goes through `{readers[0]}`, and not plainly to a cross-entropy"
            if readers
            else f"`{inner.__name__}` takes no cross-entropy of the head's result"
        )
    parameters = enumerate(inspect.signature(inner).parameters.values())
    labels = {
        each.name: i if each.kind in _POSITIONAL else sys.maxsize
        for i, each in parameters
        if _LABELS.search(each.name)
    }
    if not labels:
        raise Skip(f"`{inner.__name__}` has no parameter named like `labels` or `targets`")
    layer = code.find(found[0].callee)
    if layer is not F.linear:
        _require_linear(layer, _DEPTH)
    return Head(found, layer, labels, uses[id(found[0])].readers)


def _require_linear(layer: Any, depth: int) -> None:
    """Raises Skip unless what the module returns is a Linear's result, or a sum of such."""
    forward, children = type(layer).forward, layer._modules
    if forward is nn.Linear.forward:
        weight = layer._parameters.get("weight")
        is_sharded = _private.is_fsdp_managed(layer)  # It is plain again when the head runs.
        if weight is not None and type(weight) not in PLAIN_TYPES and not is_sharded:
            raise Skip(f"the head's weight is a {type(weight).__name__}")
        return
    inner: list[Any] = []
    if forward is nn.Sequential.forward:
        inner = list(layer)[-1:]
    elif "lora_B" in children and "base_layer" in children:  # PEFT's, as are the next.
        inner = [] if getattr(layer, "lora_variant", None) else [layer.base_layer]
    elif "modules_to_save" in children:
        inner = list(layer.modules_to_save.values())
    elif type(function := inspect.unwrap(forward)) is FunctionType:
        code = _Code(function, layer)
        calls = [each for each in code.flow.operations if code.follow(each, 0).is_returned]
        inner = [m for each in calls if isinstance(m := code.find(each.callee), nn.Module)]
    if not inner or depth == 0:
        raise Skip(f"the head's {type(layer).__name__} is neither a Linear nor plain LoRA on one")
    for each in inner:
        _require_linear(each, depth - 1)


class _Code:
    """A function, and the object that is its first argument if it is a method."""

    def __init__(self, function: FunctionType, owner: Any) -> None:
        self._function, self._owner = function, owner
        self.flow = bytecode.flow_of(function.__code__)

    def find(self, value: Value | None) -> Any:
        """What a name and its attributes stand for now, or None. It may run a property."""
        function = self._function
        match value.path if value else ():
            case ("argument", 0, *names):
                found = self._owner
            case ("global", name, *names):
                found = function.__globals__.get(name)
            case ("closure", name, *names) if name in function.__code__.co_freevars:
                cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
                found = None if cell == CellType() else cell.cell_contents
            case _:
                return None
        for name in names:
            found = getattr(found, name, None)
        return found

    def is_head(self, call: Value, sizes: set[int]) -> bool:
        if call.callee is None or call.callee.stores:
            return False
        layer = self.find(call.callee)
        if layer is F.linear:
            weight = self.find(call.args[1]) if len(call.args) > 1 else None
            return isinstance(weight, Tensor) and weight.dim() == 2 and len(weight) in sizes
        if not isinstance(layer, nn.Module):
            return False
        # A head may be padded beyond the vocabulary, or cut short of it.
        is_named = call.callee.path[-1] == "lm_head" and classes_of(layer) is not None
        return is_named or classes_of(layer) in sizes

    def follow(self, start: Value, depth: int) -> _Uses:
        """What becomes of a value, taking every branch."""
        logits, uses = {id(start)}, _Uses()
        for value in self.flow.results:
            callee, args, keywords = value.callee, value.args, value.keywords
            if value.opname == "CALL_FUNCTION_EX":
                callee, args = _unpacked(value)
            has = [id(each) in logits for each in args]
            owner, *names = callee.path if callee and callee.path else (None,)
            if start.path and (owner, *names[:1]) == start.path:  # A method of a parameter.
                owner, names = start, names[1:]
            if id(owner) in logits and names:
                is_step = names == names[:1] and names[0] in STEPS and self._are_numbers(args)
                is_step = is_step or names in (["to"], ["type_as"], ["view_as"])
                uses.readers += [names[-1]] * (not is_step and names[0] not in LOOKS)
            elif callee and any(has):
                position = has.index(True) - (len(args) - len(keywords))
                key = keywords[position] if position >= 0 and keywords else has.index(True)
                is_step = self._enter(callee, 0 if value.opname else key, uses, depth)
            elif value.is_arithmetic and any(has):
                others = args[1:] if has[0] else args[:1]
                is_scaling = value.opname == "*" or (value.opname == "/" and has[0])
                is_step = is_scaling and not all(has) and self._are_numbers(others)
                uses.readers += [value.opname] * (not is_step)
            else:
                is_read = any(id(each) in logits for each in value.sources)
                is_step = is_read and value.opname in SUBSCRIPTS
                is_step = is_step and self._are_numbers(value.sources[1:])
                is_operator = value.opname in SUBSCRIPTS or not value.opname[:1].isalpha()
                if is_read and is_operator and not is_step:
                    uses.readers.append("[]" if value.opname in SUBSCRIPTS else value.opname)
            if is_step:
                logits.add(id(value))
        uses.is_returned = any(id(each) in logits for each in self.flow.returns)
        return uses

    def _enter(self, callee: Value, argument: int | str, uses: _Uses, depth: int) -> bool:
        """Notes what a call does with the logits, and says whether its result is logits still."""
        function = self.find(callee)
        made = self.find(callee.callee)  # As in `CrossEntropyLoss()(logits, labels)`.
        kind = made if isinstance(made, type) else type(function)
        if (
            function is F.cross_entropy
            or getattr(kind, "forward", 0) is nn.CrossEntropyLoss.forward
        ):
            uses.has_loss = True
            return False
        if isinstance(function, type):  # Such as the class of the model's output.
            return False
        name = str(callee.path[-1]) if callee.path else getattr(made, "__name__", "a call")
        if name in STEPS and getattr(function, "__module__", "") in ("torch", F.__name__):
            return name not in ("add", "mul", "div")
        owner: Any = function if isinstance(function, nn.Module) else None
        if isinstance(function, MethodType):
            owner, function = function.__self__, function.__func__
        elif owner is not None:
            function = type(owner).forward
        function = inspect.unwrap(function) if callable(function) else None
        is_torch = getattr(function, "__module__", "") == F.__name__
        if type(function) is FunctionType and depth > 0 and not is_torch:
            code = _Code(function, owner)
            key = argument if isinstance(argument, str) else argument + (owner is not None)
            if (start := code.flow.parameters.get(key)) is not None:
                inner = code.follow(start, depth - 1)
                uses.has_loss |= inner.has_loss
                uses.readers += inner.readers
                return inner.is_returned
        uses.readers.append(name)
        return False

    def _are_numbers(self, values: Any) -> bool:
        """Whether none of them is seen to be a tensor, or to be made from one."""
        for value in values:
            if value.path[-1:] in (("shape",), ("dtype",), ("device",), ("size",), ("dim",)):
                continue
            if isinstance(self.find(value), Tensor | nn.Module) or value.opname == "COMPARE_OP":
                return False
            owner = value.path[:-1] if value.path[:1] != ("constant",) else ()
            if owner and isinstance(self.find(Value(path=owner)), Tensor):
                return False
            parts = [value.callee] if value.callee else [*value.args, *value.sources]
            if not self._are_numbers(parts + [x for x in owner[:1] if isinstance(x, Value)]):
                return False
        return True


def _unpacked(call: Value) -> tuple[Value | None, tuple[Value, ...]]:
    """The callee of `f(a, b=c, **d)`, and all that went into its arguments."""
    callee = next((each for each in call.sources if each.path), None)
    args = [each for each in call.sources if each is not callee]
    for each in args:
        args += (
            each.sources if each.opname.startswith(("BUILD_", "DICT_", "LIST_", "CALL_I")) else ()
        )
    return callee, tuple(args)
