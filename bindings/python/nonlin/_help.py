"""The signature and the docstring of a pass, from its schema."""

import math
import textwrap
from inspect import Parameter, Signature

from nonlin._schema import Argument, OpSchema, Param, PassSchema

_OPTION_DEFAULTS = {"order": 1, "accumulate": False, "scale": 1.0}

_SUMMARIES = {
    "backward": "The gradient of {op} for each of its inputs.",
    "backward_from_output": "The gradient of {op} for its input, from its output alone.",
    "double_backward": "The gradient of {op}.backward for each of its inputs.",
    "double_backward_from_output": (
        "The gradient of {op}.backward_from_output for each of its inputs."
    ),
    "backward_and_value": "The results of {op}.backward and then of {op}, in one pass.",
}

_ROLE_DOCS = {
    "data": "",
    "half": "Half as long as the input along dim.",
    "weight": "One element, or one per index of dim. It may be float32 beside 16-bit data.",
    "element_weight": "One per element of the data. It may be float32 beside 16-bit data.",
    "row": "One per row: the data's shape without dim. It may be float32 beside 16-bit data.",
}

_EXTRA_DOCS = {
    "entropy": "the entropy of each row's softmax",
    "logsumexp": "each row's logsumexp, of the logits as they enter the softmax",
    "mean": "the mean of each row's log-probabilities",
}


def signature(op: OpSchema, schema: PassSchema) -> Signature:
    """Return what `inspect.signature` gives for the pass."""
    either = Parameter.POSITIONAL_OR_KEYWORD
    tensors = [Parameter(tensor.name, either) for tensor in schema.positional]
    absent = False if schema.name == "forward" else None
    extras = [Parameter(x.name, Parameter.KEYWORD_ONLY, default=absent) for x in schema.extras]
    # A defined op's own parameters are keywords, as in its formula, so any may lack a default.
    own = Parameter.KEYWORD_ONLY if op.key != op.name else either
    params = [
        Parameter(
            p.name,
            either if p.kind == "dim" else own,
            default=Parameter.empty if p.default is None else p.default,
        )
        for p in op.params
    ]
    options = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=_OPTION_DEFAULTS.get(name))
        for name in schema.options
    ]
    return Signature([*tensors, *params, *extras, *options])


def docstring(op: OpSchema, schema: PassSchema) -> str:
    """Return what `help` shows for the pass."""
    is_forward = schema.name == "forward"
    arguments = [
        *((tensor.name, _input_doc(op, schema, tensor)) for tensor in schema.positional),
        *((param.name, _param_doc(param)) for param in op.params),
        *((extra.name, _extra_doc(schema, extra)) for extra in schema.extras),
        *((name, _option_doc(schema, name)) for name in schema.options),
    ]
    given = schema.outputs[:1] if is_forward else schema.outputs
    results = [(result.name, _result_doc(schema, result)) for result in given]
    others = ", ".join(f"{op.name}.{other.name}" for other in op.passes[1:])
    paragraphs = [
        op.doc if is_forward else _SUMMARIES[schema.name].format(op=op.name),
        f"    {op.formula}",
        _wrap(op.kinks),
        _section("Args", arguments),
        _section("Returns" if len(results) == 1 else "Returns a tuple", results),
        _wrap(f"Derivatives: {others}.") if is_forward and others else "",
    ]
    return "\n\n".join(filter(None, paragraphs))


def _wrap(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(text, 88, initial_indent=first, subsequent_indent=rest)


def _section(title: str, entries: list[tuple[str, str]]) -> str:
    lines = (_wrap(f"{name}: {doc}", " " * 4, " " * 8) for name, doc in entries)
    return "\n".join([f"{title}:", *lines])


def _input_doc(op: OpSchema, schema: PassSchema, tensor: Argument) -> str:
    if tensor.dtype == "index":
        return "An integer for each row: a position along dim."
    saved = 1 if "output" in schema.name else len(op.passes[0].inputs)
    grad_index = len(schema.positional) - 1 - saved
    index = schema.inputs.index(tensor)
    if index < grad_index:
        meaning = "The gradient that reaches a result of the backward pass."
    elif index == grad_index:
        meaning = f"The gradient that reaches the output of {op.name}."
    elif "output" in schema.name:
        meaning = f"The output of {op.name}."
    else:
        meaning = "A NumPy or DLPack array of floats, with any strides."
    zero = "None means zero." if tensor.optional else ""
    return " ".join(filter(None, [meaning, _ROLE_DOCS[tensor.role], zero]))


def _extra_doc(schema: PassSchema, extra: Argument) -> str:
    if schema.name == "forward":
        what = _EXTRA_DOCS.get(extra.name, "this")
        return f"Whether also to give {what}. The result is then a tuple, in the flags' order."
    return f"The gradient that reaches {extra.name.removeprefix('grad_')}. None means zero."


def _param_doc(param: Param) -> str:
    choices = f" One of {', '.join(map(repr, param.choices))}." if param.choices else ""
    no_limit = " None means infinity." if param.default == math.inf else ""
    return f"{param.doc.rstrip('.')}.{choices}{no_limit}"


def _result_doc(schema: PassSchema, result: Argument) -> str:
    like = schema.inputs[result.like]
    text = f"An array of the kind, dtype, shape and memory order of {like.name}"
    if result.role != like.role == "data":
        text += ", but without dim" if result.role == "row" else ", but half as long along dim"
    if result.dtype == like.dtype:
        return f"{text}."
    if result.dtype == "compute_or_data":
        return f"{text}. For a 16-bit {like.name} it is float32 by default."
    if result.dtype == "data":
        return f"{text}. For a float32 {like.name}, it may have 16 bits instead."
    return f"{text}. For a 16-bit {like.name}, it may be float32 instead."


def _option_doc(schema: PassSchema, name: str) -> str:
    sums = " and ".join(result.name for result in schema.outputs if result.role == "weight")
    out = "An array" if len(schema.outputs) == 1 else "A tuple with None or an array per result,"
    if schema.name == "forward" and schema.extras:
        out = "An array, or for several results a tuple with None or an array for each,"
    return {
        "order": f"The order of the derivative that multiplies grad, 1 to {schema.max_order}.",
        "needs": "A flag per result. One that is not needed is not computed, and is None.",
        "out": f"{out} to write to. It may be one of the inputs, to work in place.",
        "accumulate": f"Whether to add to the {sums} in out, instead of replacing it.",
        "scale": f"A factor on the sum that gives {sums}.",
        "stream": "A CUDA stream or its handle. None means the array library's current stream.",
        "dtype": "The result's dtype, as any of the array libraries names it.",
    }[name]
