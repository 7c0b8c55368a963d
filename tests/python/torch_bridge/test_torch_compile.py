"""`nonlin.torch` under `torch.compile`, `torch.export` and ONNX export."""

import onnxruntime
import pytest
import torch
from torch._dynamo.backends.common import aot_autograd
from torch.testing import assert_close

import nonlin
from nonlin.torch import nn
from patch_support import outcome, patched_copy, saved_bytes
from torch_cases import ALL, PLAIN, each, named, with_gradients


class Every(torch.nn.Module):
    def __init__(self, cases):
        super().__init__()
        self.layers = torch.nn.ModuleList(case.module() for case in cases)
        self.counts = [
            len(case.op.inputs) if case.op.family == "gated" or case.has_row_weight else 1
            for case in cases
        ]

    def forward(self, x):
        pairs = zip(self.layers, self.counts, strict=True)
        results = [layer(*(x * 2, x + 1, x[..., 0])[:count]) for layer, count in pairs]
        return torch.cat([y if y.dim() == x.dim() else y.unsqueeze(1) for y in results], dim=1)


def sample(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def test_every_op_compiles_into_one_graph_of_kernels():
    targets = set()

    def note(graph, _):
        targets.update(str(node.target) for node in graph.graph.nodes)
        return torch._functorch.aot_autograd.make_boxed_func(graph)

    model, x = Every(ALL), sample(3, 4).requires_grad_()
    compiled = torch.compile(model, fullgraph=True, backend=aot_autograd(fw_compiler=note))
    assert_close(with_gradients(compiled, (x,)), with_gradients(model, (x,)))
    assert {f"nonlin.{case.name}.default" for case in PLAIN if case.name != "rrelu"} <= targets
    assert {"nonlin.gelu_backward.default", "nonlin.swiglu_backward.default"} <= targets


def test_inductor_with_dynamic_shapes_and_channels_last():
    model = Every(named("gelu", "tanh", "prelu", "swiglu", "glu", "softmax"))
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for batch in (2, 7):
        x = sample(batch, 4, 3, 5).to(memory_format=torch.channels_last).requires_grad_()
        with torch._dynamo.config.patch(error_on_recompile=batch == 7):
            assert_close(with_gradients(compiled, (x,)), with_gradients(model, (x,)))


@pytest.mark.parametrize(
    "layers",
    [
        lambda: [torch.nn.BatchNorm2d(8), torch.nn.Mish(), torch.nn.Conv2d(8, 8, 1)],
        lambda: [torch.nn.BatchNorm2d(8), torch.nn.Softplus()],
        lambda: [torch.nn.BatchNorm2d(8), torch.nn.Mish(inplace=True), torch.nn.Conv2d(8, 8, 1)],
        lambda: [torch.nn.Mish(inplace=True), torch.nn.BatchNorm2d(8), torch.nn.Conv2d(8, 8, 1)],
    ],
    ids=["between layers", "last", "in place", "before a norm"],
)
def test_a_kernel_in_a_compiled_patched_model_saves_no_more_than_pytorchs_op(layers):
    torch.compiler.reset()
    stock = torch.nn.Sequential(torch.nn.Conv2d(2, 8, 1), *layers()).double()
    ours, x = patched_copy(stock)[0], sample(4, 2, 8, 8).double().requires_grad_()
    options = {"fullgraph": True, "backend": "aot_eager_decomp_partition"}
    mine, theirs = (torch.compile(each, **options) for each in (ours, stock))
    assert_close(outcome(ours, x, mine), outcome(stock, x, theirs))
    assert saved_bytes(mine, x) <= saved_bytes(theirs, x)
    with torch.autograd.profiler.profile() as profile:
        mine(x)
    assert any(event.name.startswith("nonlin::") for event in profile.function_events)


def test_a_compiled_patched_module_still_works_in_place():
    def run(module, x):
        x = x * 2
        module(x)
        return x

    ours, x = patched_copy(torch.nn.Mish(inplace=True))[0], sample(5).requires_grad_()
    compiled = torch.compile(run, fullgraph=True, backend="aot_eager")
    assert_close(compiled(ours, x), torch.nn.functional.mish(x * 2))


def test_torch_func_and_random_slopes_inside_compile():
    x, gelu, rrelu = sample(5), nn.GELU(), nn.RReLU(0.25, 0.25)

    def function(x):
        return torch.func.vmap(torch.func.grad(gelu))(x) + rrelu(x)

    assert_close(torch.compile(function, fullgraph=True, backend="aot_eager")(x), function(x))


@pytest.mark.parametrize("strict", [False, True])
def test_export_gives_standard_ops(strict):
    model, x = Every(ALL), sample(3, 4)
    program = torch.export.export(model, (x,), strict=strict)
    assert not [node for node in program.graph.nodes if "nonlin" in str(node.target)]
    assert_close(program.module()(-x), model(-x))


def test_onnx_export_gives_standard_ops():
    model, x = Every(PLAIN).eval(), sample(3, 4)
    proto = torch.onnx.export(model, (x,), dynamo=True, verbose=False).model_proto
    assert {node.domain for node in proto.graph.node} == {""}
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    (y,) = session.run(None, {proto.graph.input[0].name: -x.numpy()})
    assert_close(torch.from_numpy(y), model(-x))


def operators_of(name):
    for packet in torch.ops.nonlin:
        for pass_name, kernel in nonlin.ops[name].passes.items():
            if packet == (name if pass_name == "forward" else f"{name}_{pass_name}"):
                overloads = getattr(torch.ops.nonlin, packet)
                yield from (
                    (kernel, getattr(overloads, o))
                    for o in overloads.overloads()
                    if "call" not in o
                )


@each(PLAIN)
def test_opcheck(case):
    shapes = {"data": (4, 4), "element_weight": (4, 4), "half": (4, 2), "weight": (4,)}
    shapes["row"] = (4,)
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    operators = list(operators_of(case.name))
    assert len(operators) >= 3
    for kernel, operator in operators:
        tensors = [sample(*shapes[x.role]).t().requires_grad_() for x in kernel.inputs]
        tensors = [t.t().detach().requires_grad_() if t.shape == (2, 4) else t for t in tensors]
        # Tracing is slow, and takes the same code for every op of a family.
        is_traced = case.name in ("tanh", "prelu", "glu", "softmax") and (
            operator._overloadname == "default"
        )
        utils = checks + ["test_aot_dispatch_dynamic"] * is_traced
        torch.library.opcheck(operator, (*tensors, *case.values), test_utils=utils)
