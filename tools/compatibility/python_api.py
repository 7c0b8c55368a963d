"""Describes the schema, the Python modules and the command line."""

import argparse
import importlib
import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import nonlin
from compatibility.rules import Entry
from nonlin.__main__ import make_parser

Entries = Iterator[tuple[str, Entry]]

_MODULES = ("nonlin", "nonlin.torch", "nonlin.onnx", "nonlin.jax", "nonlin.spark")
_PUBLIC_SUBMODULES = ("nonlin.torch.functional", "nonlin.torch.nn")
_PROTOCOLS = ("__call__", "__getitem__", "__iter__", "__len__")


def _tensors(arguments: tuple[nonlin.Argument, ...]) -> str:
    return ", ".join(f"{x.name}{'?' * x.optional}: {x.role} like {x.like}" for x in arguments)


def schema() -> Entries:
    for op in nonlin.ops.values():
        name = f"schema {op.name}"
        yield f"{name} family", op.family
        yield name, [p.name if p.default is None else f"{p.name}={p.default!r}" for p in op.params]
        for param in op.params:
            yield f"{name} {param.name} kind", param.kind
            for index, choice in enumerate(param.choices):
                yield f"{name} {param.name} choice {index}", choice
        for pass_name, run in op.passes.items():
            yield f"{name}.{pass_name}", f"({_tensors(run.inputs)}) -> ({_tensors(run.outputs)})"
            for order in range(2, run.max_order + 1):
                yield f"{name}.{pass_name} order {order}", ""


def signature_of(function: Any) -> list[str]:
    tokens: list[str] = []
    for p in inspect.signature(function).parameters.values():
        if p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) and "*" not in tokens:
            tokens.append("*")
        marks: dict[object, str] = {
            p.POSITIONAL_ONLY: "/",
            p.VAR_POSITIONAL: "*",
            p.VAR_KEYWORD: "**",
        }
        default = "" if p.default is p.empty else f"={p.default!r}"
        tokens.append(f"{marks.get(p.kind, '')}{p.name}{default}")
    return tokens


def _class(name: str, cls: type) -> Entries:
    """Only what nonlin defines: what it inherits changes with the host's release."""
    yield name, "class"
    for base in reversed(cls.__mro__[:-1]):
        if not base.__module__.startswith("nonlin"):
            yield f"{name} is a {base.__name__}", ""
            continue
        for member in inspect.get_annotations(base):
            if not member.startswith("_"):
                yield f"{name}.{member}", "attribute"
        for member, value in vars(base).items():
            if not member.startswith("_") or member in ("__init__", *_PROTOCOLS):
                is_method = inspect.isfunction(value)
                yield f"{name}.{member}", signature_of(value) if is_method else "attribute"


def _value(name: str, value: object) -> Entries:
    if isinstance(value, type):
        yield from _class(name, value)
    elif isinstance(value, nonlin.Op):
        for run in value.passes.values():
            yield name + run.__qualname__.removeprefix(value.name), signature_of(run)
    elif callable(value):
        yield name, signature_of(value)
    else:
        yield name, repr(value) if isinstance(value, str | int) else "attribute"


def modules() -> Entries:
    for module in map(importlib.import_module, (*_MODULES, *_PUBLIC_SUBMODULES)):
        for member in getattr(module, "__all__", dir(module)):
            value = getattr(module, member)
            if not member.startswith("_") and not isinstance(value, ModuleType):
                yield from _value(f"python {module.__name__}.{member}", value)


def _command(name: str, parser: argparse.ArgumentParser) -> Entries:
    ordered: list[str] = []
    flags: list[str] = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command, subparser in action.choices.items():
                yield from _command(f"{name} {command}", subparser)
            continue
        # Not the defaults themselves: some list every op, or depend on the machine.
        optional = "" if action.required else "="
        flags += [flag + optional for flag in action.option_strings]
        if not action.option_strings:
            ordered.append(f"argument{len(ordered) + 1}{optional}")
        for label in action.option_strings or [f"argument{len(ordered)}"]:
            yield f"{name} {label}", "switch" if action.nargs == 0 else "takes a value"
            for choice in action.choices or ():
                yield f"{name} {label} {choice}", ""
    yield name, [*ordered, "*", *flags]


def command_line() -> Entries:
    return _command("command nonlin", make_parser())
