"""Writes each function of `functional` from the schema, as `dataclasses` writes methods.

A closure that bound its arguments at run time would take longer than a small op does, and
`torch.compile` keeps its cache by code object.
"""

import linecache
from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

import nonlin
from nonlin.torch._calculus import CALCULI
from nonlin.torch._names import NAMES
from nonlin.torch._route import route
from nonlin.torch._state import REFUSALS, RUN, gate

_FUNCTION = """\
def {name}({signature}):{prologue}
    if not is_dynamo_compiling(){conditions} and (verdict := verdict_on({tensors})){layout}:
        try:
            if verdict == {run}:
                return {name}_kernel({tensors} {params})
            return {name}_record({tensors} (({params}), None))
        except REFUSALS:
            pass
    return route({name!r}, ({tensors}), ({params}), {inplace}, {exact_tails})
"""
_ROW_PROLOGUE = """
    if dim is None:
        dim = implicit_dim({name!r}, input.dim(), _stacklevel)
    if dtype is not None:
        input = input.to(dtype)"""

# What the written functions refer to. They are this module's globals, where compilers look.
globals().update(
    is_dynamo_compiling=is_dynamo_compiling,
    is_autocasting=torch._C._is_any_autocast_enabled,
    implicit_dim=torch.nn.functional._get_softmax_dim,  # type: ignore[attr-defined]
    REFUSALS=REFUSALS,
    verdict_on=gate,
    route=route,
)


def define(name: str, source: str, scope: dict[str, Any]) -> Callable[..., Any]:
    """Return the function `name` that `source` defines, with `scope` as its globals."""
    file = f"<nonlin.torch {hash(source):x}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    defined: dict[str, Callable[..., Any]] = {}
    exec(compile(source, file, "exec"), scope, defined)
    return defined[name]


def tensor_names(op: nonlin.Op) -> list[str]:
    """Return PyTorch's names for the op's tensors."""
    return ["input" if tensor.name == "x" else tensor.name for tensor in op.inputs]


def declared(param: nonlin.Param) -> str:
    """Return the parameter as a signature has it."""
    return param.name if param.default is None else f"{param.name}={param.default!r}"


def extra_options(op: nonlin.Op) -> dict[str, Any]:
    """Return the keywords, with their defaults, that PyTorch's function and module lack."""
    if op.family == "row":
        return {param.name: param.default for param in op.params if param.kind != "dim"}
    return {"exact_tails": False} if NAMES[op.name].saves != "input" else {}


def function_of(op: nonlin.Op) -> Callable[..., torch.Tensor]:
    """Return the op as a function with PyTorch's signature."""
    names, options = NAMES[op.name], extra_options(op)
    is_row = op.family == "row"
    signature = tensor_names(op)
    signature += ["dim=None", "_stacklevel=3", "dtype=None"] if is_row else map(declared, op.params)
    signature += ["inplace=False"] * names.inplace + ["*"] * bool(options)
    signature += [f"{option}={default!r}" for option, default in options.items()]
    detours = ["inplace"] * names.inplace + ["exact_tails"] * ("exact_tails" in options)
    conditions = detours + ["is_autocasting()"] * (names.autocast is not None)
    source = _FUNCTION.format(
        name=op.name,
        signature=", ".join(signature),
        prologue=_ROW_PROLOGUE.format(name=op.name) * is_row,
        conditions="".join(f" and not {condition}" for condition in conditions),
        layout=" and input is not None and input.is_contiguous()" * names.contiguous,
        tensors="".join(f"{name}, " for name in tensor_names(op)).strip(),
        params="".join(f"{param.name}, " for param in op.params).strip(),
        run=RUN,
        inplace="inplace" if "inplace" in detours else False,
        exact_tails="exact_tails" if "exact_tails" in detours else False,
    )
    globals()[f"{op.name}_kernel"] = op
    globals()[f"{op.name}_record"] = CALCULI[op.name].forward.record
    function = define(op.name, source, globals())
    function.__module__ = "nonlin.torch.functional"
    function.__doc__ = op.__doc__.partition("\n\nArgs:")[0] if op.__doc__ else None
    return function
