"""Recognises a gated MLP: its wiring from a trace, and its formula from numbers."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx, nn

from nonlin.torch._patch import classes, numerics, tracing
from nonlin.torch._patch.report import Skip
from nonlin.torch._patch.stored import Record

_SPLITS = frozenset(["chunk", "split", "tensor_split", "getitem", "size", "getattr", "floordiv"])
_WEIGHT_DTYPE = torch.complex128  # In a trace, it marks a cast to the dtype of a layer's weight.


class NotGated(Skip):
    """It has nothing of a gated MLP's shape."""


@dataclass
class _Layer:
    """Stands in for a child module, so that weights may be huge, quantised or absent."""

    function: Callable[..., Any]
    read_weight: Callable[[], torch.dtype] = lambda: torch.float64

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def weight(self) -> Tensor:
        return torch.empty(0, dtype=self.read_weight())


def trace(
    module: nn.Module, method: str, activations: Mapping[str, Any], dtypes_differ: bool = False
) -> tuple[tracing.Tracer, fx.Node]:
    """Children and `activations` appear as calls, and float settings as nodes of their own."""
    tracer = tracing.Tracer(dtypes_differ)

    def call(name: str, *args: Any, **kwargs: Any) -> fx.Proxy:
        return tracer.create_proxy("call_module", name, args, kwargs)

    def read_weight(name: str) -> torch.dtype:
        tracer.weights_read.add(name)
        return _WEIGHT_DTYPE

    children = {
        name: _Layer(functools.partial(call, name), functools.partial(read_weight, name))
        for name in (*_children(module), *activations)
    }
    copy = tracing.stand_in(module, type(module), children)
    for name, value in tracing.settings_of(module).items():
        if isinstance(value, float):
            vars(copy)[name] = tracer.create_proxy("get_attr", name, (), {})
    function = getattr(copy, method)
    if not tracing.takes_one_argument(function):
        raise Skip(f"its `{method}` does not take exactly one argument")
    return tracer, tracer.run(function)


def _children(module: nn.Module) -> dict[str, nn.Module]:
    """Unlike `named_children`, gives a shared child under each of its names."""
    return {name: child for name, child in module._modules.items() if child is not None}


def plan(
    module: nn.Module, method: str, activations: Mapping[str, Any], known: dict[str, Record | str]
) -> Record:
    """The fields of a gated MLP's record. `activations` has a stand-in for each recognised one.

    method       the method that is replaced
    projections  the children that take the input, in the order of their calls
    layout       where the gate lies in their results
    width        the size that the input's last dimension must have, or None
    absorbed     the activations that are no longer called
    after        the children that the product then goes through
    cast_to      one of those to whose weight's dtype the product is cast first, or None
    """
    try:
        tracer, result = trace(module, method, activations, dtypes_differ=True)
    except Skip as skip:
        names = (*module._modules, *module._parameters)
        alike = method != "forward" or (activations and any("gate" in name for name in names))
        raise (Skip if alike else NotGated)(*skip.args) from skip
    wiring, core = _wiring(module, tracer.graph, result, activations)
    if tracer.compared_dtypes:
        other, other_result = trace(module, method, activations)
        other_wiring, other_core = _wiring(module, other.graph, other_result, activations)
        same_core = [n.format_node() for n in core] == [n.format_node() for n in other_core]
        if other_wiring != wiring | {"cast_to": None} or not same_core:
            raise Skip("it branches on a dtype")
    if others := tracer.weights_read - {wiring["cast_to"]}:
        raise Skip(f"it depends on the weight of `{min(others)}`")

    settings = tracing.settings_of(module)
    formula = [node for node in core if tracing.name_of(node) not in _SPLITS]
    constants = tracing.constants_of(formula)
    constants += [settings[str(node.target)] for node in core if node.op == "get_attr"]
    # A split at a fixed index is a split in halves for one width only.
    sizes = [
        size for size in tracing.constants_of([n for n in core if n not in formula]) if size > 2
    ]
    width = 2 * int(min(sizes)) if sizes else None
    if width is not None and wiring["projections"]:
        layer = module._modules[wiring["projections"][0]]
        if getattr(layer, "out_features", getattr(layer, "nf", None)) != width:
            raise Skip("it does not split its projection in known halves")

    tracer.graph.output(result)
    curves = [
        (type(each), vars(each)) if isinstance(each, nn.Module) else id(each)
        for each in activations.values()
    ]
    key = f"{id(type(module))} {tracer.graph} {constants} {curves}"
    if key not in known:
        known[key] = _search(module, method, activations, wiring, constants, width)
    answer = known[key]
    if isinstance(answer, str):
        raise Skip(answer)
    fixed_width = None if wiring["projections"] else width
    return {"method": method, "width": fixed_width, **wiring, **answer}


def _wiring(
    module: nn.Module, graph: fx.Graph, result: fx.Node, activations: Mapping[str, Any]
) -> tuple[Record, list[fx.Node]]:
    """Divides the graph into projections, a core that ends in a product, and a chain of layers."""
    (x,) = graph.find_nodes(op="placeholder")
    nodes = [n for n in graph.nodes if n is not x and (n.op != "get_attr" or n.users)]

    def is_layer(node: fx.Node) -> bool:
        return node.op == "call_module" and node.target not in activations

    def is_curve(node: fx.Node) -> bool:
        return node.target in activations or tracing.name_of(node) in tracing.CURVES

    projections = [n for n in nodes if is_layer(n) and n.args == (x,) and not n.kwargs]
    splits = [
        n for n in nodes if tracing.name_of(n) in ("chunk", "split", "tensor_split", "getitem")
    ]
    products = [
        node
        for node in nodes
        if tracing.name_of(node) in ("mul", "multiply")
        and sum(each.op != "get_attr" for each in node.all_input_nodes) == 2
    ]
    if not (products and any(map(is_curve, nodes)) and (len(projections) == 2 or splits)):
        raise NotGated
    product = products[-1]
    end = nodes.index(product) + 1
    core = [node for node in nodes[:end] if node not in projections]
    if len(projections) > 2 or (projections and set(x.users) != set(projections)):
        raise NotGated
    for node in core:
        name = tracing.name_of(node)
        if is_layer(node):
            raise Skip(f"`{node.target}` comes between the projections and the product")
        if name not in tracing.POINTWISE | _SPLITS | {"call_module", "get_attr"}:
            raise Skip(f"it calls `{name}` before the product")
        if name == "getattr" and node.args[1] != "shape":
            raise Skip(f"it depends on `{node.args[1]}`")

    after, cast_to, cast, last = [], None, False, product
    for node in nodes[end:]:
        if node.target == "to" and node.args == (last, _WEIGHT_DTYPE) and not node.kwargs:
            cast = True
        elif node.op == "call_module" and node.args == (last,) and not node.kwargs:
            after.append(str(node.target))
            cast_to, cast = (after[-1] if cast else cast_to), False
        else:
            raise Skip(f"it does more than project the product: it calls `{tracing.name_of(node)}`")
        last = node
    if last is not result or cast:
        raise Skip("it does not return the projected product")
    layers = [name for name in after if not is_transparent(getattr(module, name))]
    if len(layers) > 1:
        raise Skip(f"`{layers[0]}` comes between the product and `{layers[-1]}`")
    wiring = {
        "projections": [str(node.target) for node in projections],
        "absorbed": [str(node.target) for node in core if node.op == "call_module"],
        "after": after,
        "cast_to": cast_to,
    }
    return wiring, core


def is_transparent(module: object) -> bool:
    """Whether it returns its input itself, at least outside training."""
    return isinstance(module, nn.Dropout | nn.Identity)


def _search(
    module: nn.Module,
    method: str,
    activations: Mapping[str, Any],
    wiring: Record,
    constants: list[float],
    width: int | None,
) -> Record | str:
    """Runs the original method and the fused one on stand-ins whose projections give probes."""

    def run(record: Record | None, *probes: Tensor) -> Any:
        children: dict[str, Any] = dict(activations)
        for name, probe in zip(wiring["projections"], probes, strict=False):
            children[name] = _Layer(functools.partial(lambda p, _: p.clone(), probe))
        for name in wiring["after"]:
            children[name] = _Layer(lambda hidden: hidden)
        copy = tracing.stand_in(module, type(module), children)
        x = probes[0].clone() if wiring["projections"] else probes[0]
        return getattr(copy, method)(x) if record is None else classes.run_gated(copy, record, x)

    # PyTorch's releases disagree on the derivative of a clamp at its very limit.
    values = numerics.points(constants, on_kinks=False)
    separate = len(wiring["projections"]) == 2
    # Two ranks tell the last dimension from a fixed one.
    shapes = [((), width or 6), ((2,), width or 10)]
    cases = [
        [numerics.probe(values, leading, size, seed) for seed in range(1 + separate)]
        for leading, size in shapes
    ]
    try:
        references = [numerics.Reference(functools.partial(run, None), c) for c in cases]
        for op, params in numerics.candidates("gated", constants):
            for layout in ("first", "second") if separate else classes.LAYOUTS:
                found = {"op": op, "params": params, "layout": layout}
                fused = functools.partial(run, wiring | found | {"offer": False})
                if all(
                    reference.matches(fused, 1 + classes.gate_and_up(case, layout)[1].abs())
                    for reference, case in zip(references, cases, strict=True)
                ):
                    return found
    except Exception as error:
        return f"it failed on the check's input ({type(error).__name__})"
    return numerics.mismatch(*references)
