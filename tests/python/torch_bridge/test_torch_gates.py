"""Packed gates, a router's weight, and the gates and softcaps that `patch` finds outside MLPs."""

import functools

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from nonlin.torch import functional
from nonlin.torch._patch import gates
from patch_support import assert_same, outcome, patched_copy, sample, saved_bytes, stock_ops

GATES = ["swiglu", "geglu", "reglu", "sigmoid_glu", "clamped_swiglu"]
VIEWS = {
    "gate_up": lambda x: (x[..., :3], x[..., 3:]),
    "up_gate": lambda x: (x[..., 3:], x[..., :3]),
    "interleaved_gate_up": lambda x: (x[..., ::2], x[..., 1::2]),
    "interleaved_up_gate": lambda x: (x[..., 1::2], x[..., ::2]),
}


def backward_ops(y):
    with torch.profiler.profile() as profile:
        y.backward(torch.ones_like(y))
    return {each.name.removeprefix("aten::") for each in profile.events()}


def with_gradients(y, *leaves):
    return y, torch.autograd.grad(y.sin().sum(), leaves)


@pytest.mark.parametrize("packing", VIEWS)
@pytest.mark.parametrize("name", GATES)
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_packed_tensor_gives_the_same_bits_and_one_gradient(name, packing, dtype):
    function, x = getattr(functional, name), sample(2, 5, 6, dtype=dtype)
    ours = with_gradients(function(x, packing=packing), x)
    torch.testing.assert_close(
        ours, with_gradients(function(*VIEWS[packing](x)), x), rtol=0, atol=0
    )
    for weight in (None, sample(2, 5, dtype=dtype)):
        ops = backward_ops(function(x * 1, packing=packing, weight=weight))
        assert not ops & {"cat", "stack", "slice_backward", "zeros"}


@pytest.mark.parametrize("packing", VIEWS)
def test_a_packed_tensor_has_every_derivative_in_any_layout(packing):
    def function(x, weight):
        return functional.swiglu(x, packing=packing, weight=weight)

    for x in (sample(2, 6), sample(6, 2).detach().t().requires_grad_()):
        assert torch.autograd.gradcheck(function, (x, sample(2)), check_forward_ad=True)
        assert torch.autograd.gradgradcheck(function, (x, sample(2)))


@pytest.mark.parametrize("shape", [(6,), (4, 6), (2, 4, 6), (0, 6), (3, 0)])
@pytest.mark.parametrize("name", GATES)
def test_a_weight_multiplies_each_row(name, shape):
    function, gate, up = getattr(functional, name), sample(*shape), sample(*shape).detach().flip(-1)
    weight = sample(*shape[:-1], 1)
    expected = with_gradients(function(gate, up) * weight, gate, weight)
    for given in (weight, weight[..., 0]):
        torch.testing.assert_close(
            with_gradients(function(gate, up, weight=given), gate, weight), expected
        )
    torch.testing.assert_close(function(gate, up, weight=0.5), function(gate, up) / 2)


def test_a_float32_weight_leaves_a_16_bit_result_and_rounds_once():
    gate, weight = sample(4, 64, dtype=torch.bfloat16), sample(4, dtype=torch.float32)
    y = functional.swiglu(gate, gate, weight=weight)
    exact = F.silu(gate.double()) * gate.double() * weight.double()[:, None]
    torch.testing.assert_close(y, exact.bfloat16(), rtol=0, atol=0)
    assert torch.autograd.grad(y.sum(), weight)[0].dtype == torch.float32


def test_a_packed_and_weighted_gate_compiles_as_one_graph():
    def function(x, weight):
        return functional.geglu(x, packing="interleaved_up_gate", weight=weight)

    compiled, leaves = (
        torch.compile(function, fullgraph=True, backend="aot_eager"),
        (sample(2, 3, 6), sample(2, 3)),
    )
    torch.testing.assert_close(*(with_gradients(f(*leaves), *leaves) for f in (compiled, function)))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, TypeError, "or one tensor and its `packing`"),
        ({"up": sample(2, 5), "packing": "gate_up"}, TypeError, "or one tensor and its `packing`"),
        ({"packing": "halves"}, ValueError, "packing: must be one of"),
        ({"packing": "gate_up"}, ValueError, "last size must be even"),
        ({"up": sample(2, 5), "weight": sample(5)}, ValueError, r"one for each row: \[2\]"),
    ],
)
def test_a_mistake_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        functional.swiglu(sample(2, 5), **arguments)


class Chunked(nn.Module):
    def __init__(self):
        super().__init__()
        self.both, self.act = nn.Linear(4, 12), nn.SiLU()

    def forward(self, x):
        up, gate = self.both(x).chunk(2, dim=-1)
        return self.act(gate) * up


class Channels(Chunked):
    def forward(self, x):
        gate, up = torch.split(self.both(x).transpose(1, 2).contiguous(), [6, 6], 1)
        return up * F.gelu(gate)


@pytest.mark.parametrize("make", [Chunked, Channels])
def test_a_patched_packed_gate_joins_no_gradients(make):
    stock = make().double()
    ours, _ = patched_copy(stock)
    assert ["cat" in backward_ops(each(sample())) for each in (stock, ours)] == [True, False]
    assert_same(ours, stock)
    run = functools.partial(checkpoint, ours, use_reentrant=False)
    torch.testing.assert_close(outcome(ours, sample(), run), outcome(stock, sample()))


def test_a_hook_on_a_packed_gate_still_changes_its_gradient():
    stock = Chunked().double()
    ours, _ = patched_copy(stock)
    for model in (ours, stock):
        model.act.register_forward_pre_hook(lambda _, x: x[0].register_hook(torch.neg) and None)
    assert_same(ours, stock)


class AttentionGate(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.out = nn.Linear(4, 4), nn.Linear(4, 1)

    def forward(self, x):
        gate = self.gate(x)
        y = self.out(x.sin() * torch.sigmoid(gate))
        return y + gate.add_(1).sum()  # PyTorch's sigmoid does not keep its input.


def test_a_large_sigmoid_gate_is_fused_and_a_small_one_is_left():
    stock, large = AttentionGate().double(), sample(gates.LEAST_SIGMOID // 4, 4)
    ours, report = patched_copy(stock, save_memory=True)
    assert [entry.detail.partition(";")[0] for entry in report.fused] == [
        "sigmoid_glu, gated by gate"
    ]
    assert ["sigmoid" in stock_ops(ours, x) for x in (sample(), large)] == [True, False]
    for x in (sample(), large):
        assert_same(ours, stock, x)
        assert saved_bytes(ours, x) == saved_bytes(stock, x) - 8 * x.numel()
        run = functools.partial(checkpoint, ours, use_reentrant=False)
        torch.testing.assert_close(outcome(ours, x, run), outcome(stock, x))


ACT2FN = {"silu": nn.SiLU, "gelu": lambda: F.gelu, "odd": lambda: torch.sin}


class Making(dict):
    def __getitem__(self, name):
        return super().__getitem__(name)()


ACT2FN = Making(ACT2FN)


def capped(x, cap=None):
    if cap is not None:
        x = x / cap
        x = torch.tanh(x)
        x = x * cap
    return x


def wrapped(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@wrapped
def scan(x, z, name, **_):
    return ACT2FN[name](x) + x * F.silu(z)


def mix(x, **options):
    return scan(x, x.flip(0), **options)


class Mixer(nn.Module):
    def __init__(self, name="silu", cap=1.5):
        super().__init__()
        self.name, self.cap = name, cap

    def forward(self, x):
        interface = {"eager": capped}.get("eager")
        x = x * 2
        y = interface(x, cap=self.cap if self.training else None, **{})
        return mix(y, name=self.name) + x.mul_(1)  # The softcap's steps do not keep its input.


@pytest.mark.parametrize("cap", [1.5, 2, -1.5, torch.tensor(1.5)])
@pytest.mark.parametrize("name", ["silu", "gelu", "odd"])
def test_free_functions_tables_and_softcaps_are_reached(name, cap):
    stock = Mixer(name, cap)
    ours, report = patched_copy(stock)
    assert [entry.name for entry in report.replaced] == ["ACT2FN"] and not report.skipped
    assert "softcap, in `capped`" in str(report) and "swiglu, in `scan`" in str(report)
    ops = stock_ops(ours, sample())
    assert not ops & {"silu", "gelu"} and ("tanh" in ops) == (type(cap) is torch.Tensor or cap < 0)
    assert_same(ours, stock)
    run = functools.partial(checkpoint, ours, use_reentrant=False)
    torch.testing.assert_close(outcome(ours, sample(), run), outcome(stock, sample()))


def test_a_helper_that_is_replaced_after_the_patch_is_the_one_that_runs(monkeypatch):
    ours, _ = patched_copy(Mixer())
    monkeypatch.setitem(globals(), "scan", lambda x, z, name: x + z)
    monkeypatch.setattr(capped, "__code__", (lambda x, cap=None: x + 1).__code__)
    assert_same(ours, Mixer())
