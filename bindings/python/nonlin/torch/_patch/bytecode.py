"""Finds the calls and products in a function's bytecode, and sends chosen ones through a hook.

The function that results is the user's own, with its branches, globals and line numbers.
"""

import dis
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from types import CodeType
from typing import Any

IS_UNDERSTOOD = sys.implementation.name == "cpython" and sys.version_info < (3, 15)

_NULL_IS_LAST = sys.version_info >= (3, 13)  # Of the two slots that a call takes for its callee.
_JUMPS = frozenset(dis.hasjrel)
_INERT = ("EXTENDED_ARG", "NOP", "PRECALL", "RESUME")
# The instructions of expressions and assignments, which neither branch nor copy a value.
_STRAIGHT = (
    *_INERT,
    "LOAD_",
    "STORE_FAST",
    "CALL",
    "KW_",
    "PUSH_NULL",
    "BINARY_",
    "BUILD_",
    "UNARY_",
    "UNPACK_",
)
SUBSCRIPTS = ("BINARY_SUBSCR", "BINARY_SLICE", "[]")
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclass(eq=False)
class Value:
    """What is known of a value, from reading the code once, top to bottom."""

    index: int = -1  # Of the instruction that made it.
    path: tuple[Any, ...] = ()  # ("argument", 0, "act"), ("global", "F", "silu") or ("constant", 2)
    callee: "Value | None" = None  # Of a call, whose last `args` are for its `keywords`.
    args: tuple["Value", ...] = ()  # Or a product's two factors.
    keywords: tuple[str, ...] = ()
    is_arithmetic: bool = False
    opname: str = ""  # Of any other instruction that made it, or its operator.
    sources: tuple["Value", ...] = ()  # What that may have taken.
    stores: list[tuple[int, str]] = field(default_factory=list)
    loads: list[int] = field(default_factory=list)


_NULL = Value()


class Flow:
    """A function's calls, products and returned values, in the order of its code."""

    def __init__(self, code: CodeType) -> None:
        self._code = code
        self._steps = list(dis.get_instructions(code))
        self.operations: list[Value] = []
        self.results: list[Value] = []  # Of those, and of every other instruction.
        self.returns: list[Value] = []
        # The loads of a plain name that start a callee, whatever the form of the call.
        self.callee_loads: list[tuple[int, Value]] = []
        arguments = code.co_varnames[: code.co_argcount]
        self._locals = {name: Value(path=("argument", i)) for i, name in enumerate(arguments)}
        # By name and by position.
        self.parameters = dict([*self._locals.items(), *enumerate(self._locals.values())])
        self._stack: list[Value] = []
        self._keywords: tuple[str, ...] = ()
        if IS_UNDERSTOOD and not code.co_flags & _RESUMABLE:
            for index, step in enumerate(self._steps):
                if step.is_jump_target:
                    self._stack.clear()
                self._read(index, step)
                if self._stack and self._starts_callee(index):
                    self.callee_loads.append((index, self._stack[-1]))

    def _starts_callee(self, index: int) -> bool:
        step, steps = self._steps[index], self._steps
        if step.opname == "LOAD_GLOBAL" and _pushes_null(step):
            return True
        beside = steps[index + 1 : index + 2] if _NULL_IS_LAST else steps[index - 1 : index]
        is_load = step.opname == "LOAD_GLOBAL" or step.opname.startswith("LOAD_FAST")
        return is_load and [each.opname for each in beside] == ["PUSH_NULL"]

    def _pop(self, count: int = 1) -> list[Value]:
        return [self._stack.pop() if self._stack else Value() for _ in range(count)][::-1]

    def _read(self, index: int, step: dis.Instruction) -> None:
        name, push = step.opname, self._stack.append
        if accesses := list(_local_accesses(step)):
            for is_store, local in accesses:
                if is_store:
                    self._locals[local] = self._pop()[0]
                    self._locals[local].stores.append((index, local))
                else:
                    push(self._locals.setdefault(local, Value()))
                    self._stack[-1].loads.append(index)
        elif name in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD"):
            owner = Value(path=("global",)) if name == "LOAD_GLOBAL" else self._pop()[0]
            self._stack += [_NULL] * _pushes_null(step)  # The order of the two does not matter.
            push(Value(index, (*(owner.path or [owner]), step.argval)))
        elif name == "LOAD_DEREF":
            is_self = self._code.co_argcount and step.argval == self._code.co_varnames[0]
            push(Value(index, ("argument", 0) if is_self else ("closure", step.argval)))
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT", "PUSH_NULL"):
            push(_NULL if name == "PUSH_NULL" else Value(index, ("constant", step.argval)))
        elif name == "KW_NAMES":
            self._keywords = self._code.co_consts[step.arg or 0]
        elif name in ("CALL", "CALL_KW"):
            keywords = self._pop()[0].path[1] if name == "CALL_KW" else self._keywords
            first, second, *args = self._pop(2 + step.argval)
            callee = second if first is _NULL else first if second is _NULL else Value()
            self._keywords = ()
            push(Value(index, (), callee, tuple(args), keywords))
            self.operations.append(self._stack[-1])
            self.results.append(self._stack[-1])
        elif name == "BINARY_OP" and step.argrepr in ("*", "+", "-", "/"):
            push(Value(index, args=tuple(self._pop(2)), is_arithmetic=True, opname=step.argrepr))
            self.results.append(self._stack[-1])
            self.operations += self._stack[-1:] * (step.argrepr == "*")
        elif name == "RETURN_VALUE":
            self.returns += self._pop()
        elif name == "SWAP":
            self._stack.clear()
        elif name not in _INERT:  # Whatever it may have touched is forgotten.
            effect = dis.stack_effect(step.opcode, step.arg, jump=False)
            touched = max(0, -effect) + 1
            sources, name = tuple(self._pop(touched)), step.argrepr if name == "BINARY_OP" else name
            made = [Value(index, opname=name, sources=sources) for _ in range(touched + effect)]
            self._stack += made
            self.results += made

    def is_conditional(self, value: Value) -> bool:
        """Whether a jump passes over the instruction that makes it."""
        offset = self._steps[value.index].offset
        return any(s.opcode in _JUMPS and s.offset < offset < s.argval for s in self._steps)

    def only_feeds(self, call: Value, product: Value) -> bool:
        """Whether the call's result is certain to reach the product, and nothing else."""
        if not all(map(_is_straight, self._steps[call.index + 1 : product.index + 1])):
            return False
        if not call.stores:
            return True
        if (
            len(call.stores) > 1
            or len(call.loads) > 1
            or {"locals", "vars", "eval", "exec"} & {*self._code.co_names}
        ):
            return False
        local = call.stores[0][1]
        if sum(access == (False, local) for s in self._steps for access in _local_accesses(s)) == 1:
            return True
        # The name serves again, so it must have a new value before any branch or handler.
        for step in self._steps[product.index + 1 :] if not self._code.co_exceptiontable else ():
            if step.opname == "RETURN_VALUE" or (True, local) in _local_accesses(step):
                return True
            if not _is_straight(step):
                break
        return False

    def may_write_between(self, call: Value, product: Value) -> bool:
        """Whether other code runs between the two: a call, or an operator that works in place."""
        between = self._steps[call.index + 1 : product.index]
        return any(step.opname.startswith("CALL") or step.argrepr.endswith("=") for step in between)


flow_of = functools.lru_cache(maxsize=4096)(Flow)


def _is_straight(step: dis.Instruction) -> bool:
    return step.opname.startswith(_STRAIGHT) and not step.is_jump_target


def _local_accesses(step: dis.Instruction) -> Iterator[tuple[bool, str]]:
    """(Whether it is a store, the name). From Python 3.13, one instruction may make two."""
    if step.opname.startswith(("LOAD_FAST", "STORE_FAST")):
        verbs = [word == "STORE" for word in step.opname.split("_") if word in ("LOAD", "STORE")]
        yield from zip(verbs, step.argval if len(verbs) == 2 else [step.argval], strict=True)


def _pushes_null(step: dis.Instruction) -> bool:
    """Whether a load also fills the second of the two slots that a call takes for its callee."""
    has_flag = step.opname == "LOAD_GLOBAL" or (
        step.opname == "LOAD_ATTR" and sys.version_info >= (3, 12)
    )
    return step.opname == "LOAD_METHOD" or (has_flag and bool((step.arg or 0) & 1))


def _cache_sizes(code: CodeType) -> dict[str, int]:
    return {a.opname: b.offset - a.offset - 2 for a, b in pairwise(dis.get_instructions(code))}


_CACHES = _cache_sizes((lambda x: x(x.a)).__code__)
_CALL_ON_TOP = [("SWAP", 2), *[("PRECALL", 0)] * (sys.version_info < (3, 12)), ("CALL", 0)]
_ADD_NULL = [("PUSH_NULL", 0), *[("SWAP", 2)] * (not _NULL_IS_LAST)]


def with_hooks(code: CodeType, hooks: Mapping[int, Callable[[Any], Any]]) -> CodeType:
    """Return the code with a hook at each of some instructions, by their `Value.index`.

    At a callee's load, `hook(callee)` takes its place. At an operator, `hook((a, b))` does.
    """
    caches, constants, steps = (
        _CACHES | _cache_sizes(code),
        list(code.co_consts),
        list(dis.get_instructions(code)),
    )

    def encode(name: str, arg: int, least: int = 1) -> bytes:
        parts = arg.to_bytes(max(least, (arg.bit_length() + 7) // 8))
        prefix = bytes(each for part in parts[:-1] for each in (dis.EXTENDED_ARG, part))
        return prefix + bytes([dis.opmap[name], parts[-1]]) + bytes(caches.get(name, 0))

    pieces, moved = [], {0: 0}
    for index, step in enumerate(steps):
        name, arg = step.opname, step.arg or 0
        new = [(name, arg)] * (name != "EXTENDED_ARG")
        if index in hooks:
            if name == "BINARY_OP" and step.argrepr not in SUBSCRIPTS:
                new = [("BUILD_TUPLE", 2)]
            elif _pushes_null(step):
                new = [("LOAD_ATTR", arg) if name == "LOAD_METHOD" else (name, arg - 1)]
            new += [("LOAD_CONST", len(constants)), *_CALL_ON_TOP, *_ADD_NULL * _pushes_null(step)]
            constants.append(hooks[index])
        # Every jump gets three bytes of distance, so that no size depends on another.
        pieces.append(b"".join(encode(*each, 3 if step.opcode in _JUMPS else 1) for each in new))
        end = steps[index + 1].offset if index + 1 < len(steps) else len(code.co_code)
        moved[end] = moved[step.offset] + len(pieces[-1]) // 2

    lines, last = bytearray(), code.co_firstlineno
    for index, step in enumerate(steps):
        size = len(pieces[index]) // 2
        if step.opcode in _JUMPS:
            pieces[index] = encode(
                step.opname, abs(moved[step.argval] - moved[step.offset] - size), 3
            )
        line = (step.positions and step.positions.lineno) or last
        for start in range(0, size, 8):  # CPython's entry for a line with no columns.
            lines.append(0xE8 | min(8, size - start) - 1)
            lines += _varint(2 * abs(line - last) + (line < last))
            last = line

    handlers = bytearray()
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        start, first = moved[entry.start], len(handlers)
        for number in (
            start,
            moved[entry.end] - start,
            moved[entry.target],
            2 * entry.depth + entry.lasti,
        ):
            handlers += _varint(number, big_endian=True)
        handlers[first] |= 0x80
    return code.replace(
        co_code=b"".join(pieces),
        co_consts=tuple(constants),
        co_linetable=bytes(lines),
        co_exceptiontable=bytes(handlers),
        co_stacksize=code.co_stacksize + 2,
    )


def _varint(number: int, big_endian: bool = False) -> bytes:
    """Six bits a byte, and a seventh that says that more follow."""
    digits = [number >> shift & 63 for shift in range(0, number.bit_length() or 1, 6)]
    *others, last = digits[::-1] if big_endian else digits
    return bytes([*(digit | 64 for digit in others), last])
