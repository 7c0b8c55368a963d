"""`save_memory` through dropout, casts, views, convolutions and experts: what is kept, exactly."""

import copy
import pickle
import random

import peft
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import nonlin.torch
from nonlin.torch import patch
from nonlin.torch._kernel import Kernel
from nonlin.torch._patch import linear
from nonlin_bench.head.memory import weigh
from nonlin_bench.training import memory
from patch_support import Gated, assert_same, outcome, patched_copy, sample, stock_ops

ROWS, WIDTH = 64, 48
ELEMENTS = ROWS * WIDTH


class Steps(nn.Module):
    """An activation, some steps in the model's own code, and a layer."""

    def __init__(self, steps, act=None, layer=None):
        super().__init__()
        self.first, self.act = nn.Linear(4, WIDTH), act or nn.GELU()
        self.drop, self.out = nn.Dropout(0.25), layer or nn.Linear(WIDTH, 1)
        self.steps = steps

    def forward(self, x):
        hidden = self.act(self.first(x))
        if self.steps == "dropout":
            return self.out(self.drop(hidden))
        if self.steps == "F.dropout":
            return self.out(F.dropout(hidden, p=0.25))
        if self.steps == "native":  # What F.dropout runs on a GPU.
            return self.out(torch.native_dropout(hidden, 0.25, True)[0])
        if self.steps == "cast":
            return self.out(hidden.to(self.out.weight.dtype))
        if self.steps == "dropout, cast":
            return self.out(self.drop(hidden).to(self.out.weight.dtype))
        if self.steps == "views":
            return self.out(hidden.view(8, 8, -1).permute(-1, 0, 1).transpose(0, -1).contiguous())
        return self.out(hidden.view(1, ROWS, WIDTH))


def kept_per_element(model, x, autocast=False):
    """In bytes, leaving out what is as small as a weight or a row."""

    def loss():
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            return model(x).sum()

    return memory.saved_bytes(loss) // ELEMENTS


def wide():
    return nn.Linear(WIDTH, 1).double()


KEPT = {
    "dropout": (lambda: Steps("dropout"), 12, 5),
    "F.dropout": (lambda: Steps("F.dropout"), 12, 5),
    "a GPU's dropout": (lambda: Steps("native"), 9, 5),
    "relu, dropout": (lambda: Steps("dropout", nn.ReLU()), 12, 5),
    "cast": (lambda: Steps("cast", layer=wide()), 12, 4),
    "dropout, cast": (lambda: Steps("dropout, cast", layer=wide()), 16, 5),
    "views": (lambda: Steps("views"), 8, 4),
    "convolution": (lambda: Steps("", nn.SiLU(), nn.Conv1d(ROWS, 1, 3)), 8, 4),
    "transposed": (lambda: Steps("", nn.SiLU(), nn.ConvTranspose1d(ROWS, 1, 3)), 8, 4),
    "in place": (lambda: Steps("", nn.SiLU(inplace=True), nn.Conv1d(ROWS, 1, 3)), 8, 4),
    "prelu": (lambda: Steps("", nn.PReLU()), 8, 4),
}


@pytest.mark.parametrize(("make", "stock_bytes", "our_bytes"), KEPT.values(), ids=KEPT)
def test_only_the_input_and_a_mask_are_kept(make, stock_bytes, our_bytes):
    stock, x = make(), sample(ROWS, 4, dtype=torch.float32)
    ours, _ = patched_copy(stock, save_memory=True)
    assert [kept_per_element(each, x) for each in (stock, ours)] == [stock_bytes, our_bytes]
    assert kept_per_element(copy.deepcopy(ours), x) == our_bytes
    assert kept_per_element(pickle.loads(pickle.dumps(ours)), x) == our_bytes
    assert_same(ours, stock, x, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("make", [each[0] for each in KEPT.values()], ids=KEPT)
def test_recomputing_changes_no_bit_and_no_draw(make, dtype):
    stock, x = make(), sample(ROWS, 4, dtype=dtype)
    stock.to(dtype)
    if "cast" in stock.steps:
        stock.out.double()
    results = []
    for save_memory in (False, True):
        results.append(outcome(patched_copy(stock, save_memory=save_memory)[0], x))
        results[-1] += (torch.rand(4),)
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("dropout", [0.0, 0.1])
@pytest.mark.parametrize("autocast", [False, True])
def test_a_float32_adapter_on_a_bfloat16_mlp_keeps_the_gate_and_up(dropout, autocast):
    mlp = Gated()
    mlp.gate, mlp.up, mlp.down = nn.Linear(4, WIDTH), nn.Linear(4, WIDTH), nn.Linear(WIDTH, 4)
    config = peft.LoraConfig(r=2, target_modules=["down"], lora_dropout=dropout)
    config.init_lora_weights = False
    stock, x = peft.get_peft_model(mlp.bfloat16(), config), sample(ROWS, 4, dtype=torch.bfloat16)
    ours, report = patched_copy(stock, save_memory=True)
    assert [each.name for each in report.recomputed] == ["base_model.model.down.lora_A.default"]
    assert kept_per_element(ours, x, autocast) == 2 + 2 + bool(dropout)
    torch.testing.assert_close(outcome(ours, x), outcome(patched_copy(stock)[0], x), rtol=0, atol=0)


@pytest.mark.parametrize("normed", [nn.utils.parametrizations.weight_norm, nn.utils.weight_norm])
@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_a_vocoders_loop_keeps_one_tensor_for_each_activation(normed):
    class Vocoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.snake = nonlin.torch.nn.Snake(4)
            self.layers = nn.ModuleList(normed(nn.Conv1d(4, 4, 1)) for _ in range(3))

        def forward(self, x):
            x = self.layers[0](self.snake(x * 2))
            for layer in self.layers[1:]:
                x = layer(F.leaky_relu(x, 0.1))
            return x

    model, x = Vocoder(), sample(1, 4, ELEMENTS // 4, dtype=torch.float32)
    expected, before = outcome(model, x), kept_per_element(model, x)
    patch(model, save_memory=True)
    assert (before, kept_per_element(model, x)) == (24, 12)
    torch.testing.assert_close(outcome(model, x), expected)


class Meddling(nn.Module):
    def __init__(self, place):
        super().__init__()
        self.act, self.drop, self.out = nn.GELU(), nn.Dropout(0.5), nn.Linear(4, 4)
        self.place = place

    def meddle(self, x, place):
        if place == self.place:
            with torch.no_grad():
                x[0] += 1
        return x

    def forward(self, x):
        hidden = self.act(x)
        self.meddle(hidden, 0)
        hidden = hidden.float()
        self.meddle(hidden, 1)
        hidden = F.dropout(hidden, 0.5)
        self.meddle(hidden, 2)
        hidden = self.drop(hidden)
        self.meddle(hidden, 3)
        hidden = hidden.double()
        self.meddle(hidden, 4)
        return self.out(hidden)


@pytest.mark.parametrize("place", range(5))
def test_a_write_that_the_graph_does_not_show_is_respected(place):
    stock = Meddling(place).double()
    assert_same(patched_copy(stock, save_memory=True)[0], stock, rtol=1e-5, atol=1e-5)


class Random(nn.Module):
    """Steps of every kind that a recipe follows, and some that it does not, in a random order."""

    def __init__(self, rng):
        super().__init__()
        self.act = rng.choice([nn.GELU(), nn.ReLU(), nn.SiLU(inplace=True), nn.Tanh(), nn.PReLU()])
        self.drop, self.out = nn.Dropout(0.3), nn.Linear(4, 4)
        self.scale = nn.Parameter(torch.randn(4))
        self.steps = rng.choices(range(13), k=rng.randint(1, 5))

    def forward(self, x):
        h = self.act(x * 1.5)
        for step in self.steps:
            if step == 0:
                h = self.drop(h)
            elif step == 1:
                h = F.dropout(h, 0.4)
            elif step == 2:
                h = h.float().double()
            elif step == 3:
                h = h.transpose(-1, 0)
            elif step == 4:
                h = h.reshape(-1).view(4, 4, 4)
            elif step == 5:
                h = h * x
            elif step == 6:
                h = self.scale * h
            elif step == 7:
                h = h * 0.5
            elif step == 8:
                h = h.permute(1, -1, 0).contiguous()
            elif step == 9:
                h = h[:, 1:2].expand(4, 4, 4)
            elif step == 10:
                h = h * torch.sigmoid(h.mean(0))
            elif step == 11:
                h = h * h
            else:
                h = h.clone().mul_(x.detach())
        return self.out(h)


@pytest.mark.parametrize("seed", range(8))
def test_random_chains_keep_two_orders_of_derivatives(seed):
    def derivatives(model):
        torch.manual_seed(0)
        leaves = [sample(4, 4, 4), model.out.weight]
        first = torch.autograd.grad(model(leaves[0]).sin().sum(), leaves, create_graph=True)
        return first, torch.autograd.grad(sum(each.sin().sum() for each in first), leaves)

    rng = random.Random(seed)
    for _ in range(25):
        stock = Random(rng).double()
        ours, _ = patched_copy(stock, save_memory=True)
        torch.testing.assert_close(
            derivatives(ours), derivatives(stock), rtol=1e-5, atol=1e-5, msg=str(stock.steps)
        )


def test_a_long_chain_of_products_is_not_recomputed_from_its_start():
    class Chain(nn.Module):
        def forward(self, x):
            h = x
            for _ in range(60):
                h = h * F.silu(x.flip(0)[:1])
            return h

    ours, _ = patched_copy(Chain(), save_memory=True)
    with torch.profiler.profile() as profile:
        ours(sample()).sum().backward()
    assert sum(each.name == "aten::mul" for each in profile.events()) < 60 * 8


class Phi(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate_up, self.act, self.down = nn.Linear(4, 12), nn.SiLU(), nn.Linear(6, 4)

    def forward(self, x):
        gate, up = self.gate_up(x).chunk(2, dim=-1)
        return self.down(up * self.act(gate))


class Shared(Gated):
    def forward(self, x):
        self.hidden = self.act(self.gate(x)) * self.up(x)
        return self.down(self.hidden) + self.hidden[..., :4]


def mlp():
    return nn.Sequential(nn.Linear(4, 6), nn.GELU(), nn.Linear(6, 4), nn.Dropout(0.5, inplace=True))


@pytest.mark.parametrize("make", [mlp, Gated, Phi])
def test_the_one_pass_does_not_raise_the_peak(make, monkeypatch):
    ours, _ = patched_copy(nn.Sequential(make(), make()), save_memory=True)
    x, peaks, passes = sample(4096, 4, dtype=torch.float32), [], []
    run_ahead = Kernel.run_ahead
    monkeypatch.setattr(Kernel, "run_ahead", lambda *args: passes.append(1) or run_ahead(*args))
    for least in (1, 1 << 30):
        monkeypatch.setattr(linear, "LEAST_ELEMENTS", least)
        ours(x).sum().backward()
        peaks.append(weigh(lambda: ours(x).sum().backward(), "cpu").peak)
    assert len(passes) == 2 and peaks[0] <= 1.01 * peaks[1]


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(linear, "LEAST_ELEMENTS", 1)
    monkeypatch.setattr(linear, "_has_room", lambda _: not torch.is_grad_enabled())


@pytest.mark.parametrize("make", [mlp, Gated, Phi])
def test_a_linear_gets_its_input_back_from_the_activations_backward(make, any_size, monkeypatch):
    stock = make().double()
    ours, _ = patched_copy(stock, save_memory=True)
    assert_same(ours, stock)
    loss, passes = ours(sample()).sum(), []
    monkeypatch.setattr(Kernel, "call", lambda *_: passes.append(1))
    with torch.profiler.profile() as profile:
        loss.backward()
    assert not passes and "aten::cat" not in {each.name for each in profile.events()}
    assert "NonlinLinear" in stock_ops(ours, sample())


@pytest.mark.parametrize("make", [mlp, Gated, Phi, Shared])
def test_that_linear_serves_every_way_to_ask_for_gradients(make, any_size):
    def program(model):
        torch.manual_seed(0)
        x, weights = sample(), list(model.parameters())
        loss = model(x).sin().sum()
        found = [torch.autograd.grad(loss, each, retain_graph=True) for each in (x, *weights)]
        if make is Shared:
            model.hidden.register_hook(lambda grad: grad.mul_(2))
        found.append(torch.autograd.grad(loss, [x, *weights], retain_graph=True))
        first = torch.autograd.grad(loss, [x, *weights], create_graph=True)
        found.append(torch.autograd.grad(sum(each.sin().sum() for each in first), [x, *weights]))
        with pytest.raises(RuntimeError, match="second time"):
            loss.backward()
        return found

    stock = make().double()
    ours, _ = patched_copy(stock, save_memory=True)
    torch.testing.assert_close(program(ours), program(stock))


@pytest.mark.parametrize("make", [mlp, Phi])
def test_that_linear_notices_a_changed_weight(make, any_size):
    ours, _ = patched_copy(make().double(), save_memory=True)
    loss = ours(sample()).sum()
    with torch.no_grad():
        list(ours.parameters())[-2].add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_that_linear_works_under_compiled_autograd(any_size):
    stock = Phi().double()
    ours, _ = patched_copy(stock, save_memory=True)
    loss = ours(sample()).sum()
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda: loss.backward(), backend="eager")()
    stock(sample()).sum().backward()
    torch.testing.assert_close(*([p.grad for p in each.parameters()] for each in (ours, stock)))


def test_that_linear_follows_a_swapped_weight_and_a_hook_that_writes_unseen(any_size):
    def program(model):
        torch.manual_seed(0)
        weight, x = model[2].weight, sample()
        real, weight.data = weight.data, weight.data.sign()
        hidden = [model[1](model[0](x)) for _ in range(2)]
        loss = sum(model[2](each).sin().sum() for each in hidden)
        weight.data = real
        hidden[0].register_hook(lambda grad: grad.data.clamp_(-0.01, 0.01) is None or None)
        return torch.autograd.grad(loss, [x, weight])

    stock = mlp().double()
    torch.testing.assert_close(program(patched_copy(stock, save_memory=True)[0]), program(stock))


class Unusual(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.weight = nn.Parameter(torch.randn(5, 4)), nn.Parameter(torch.randn(4, 4))
        self.out = nn.Linear(4, 4)

    def forward(self, x):
        y = F.gelu(x[0] @ self.weight)
        turned = (y * torch.exp(1j * x[1])).mH @ self.table.to(torch.complex128)
        sparse = torch.eye(5, dtype=x.dtype).to_sparse_csr() * self.table[0, 0]
        return torch.mm(sparse, y) @ turned.abs() + self.out(F.silu(self.table[:]))


def test_complex_and_sparse_tensors_and_parameters_are_saved_as_they_are():
    stock = Unusual().double()
    ours, _ = patched_copy(stock, save_memory=True)
    assert_same(ours, stock)
    node = ours(sample()).grad_fn.next_functions[1][0]  # A sharded Parameter may be gone later.
    assert node._raw_saved_mat1.unpack_hook is None


@pytest.mark.filterwarnings("ignore:.*nested")
def test_a_nested_tensor_passes():
    stock = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4)).double()
    x = torch.nested.nested_tensor([sample(3, 4), sample(2, 4)])
    results = [each(x) for each in (patched_copy(stock, save_memory=True)[0], stock)]
    torch.testing.assert_close(*(each.to_padded_tensor(0) for each in results))
