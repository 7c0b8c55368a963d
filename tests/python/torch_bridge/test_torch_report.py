"""`patch`'s report claims no work that will not happen, and names what it leaves."""

import sys

import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional as F

from nonlin.torch import patch
from patch_support import Gated, Lora, module_of, patched_copy, sample, saved_bytes


def test_an_activation_that_is_never_called_is_not_claimed():
    config = transformers.MambaConfig(vocab_size=8, hidden_size=8, num_hidden_layers=1)
    report = patch(transformers.MambaModel(config))
    assert "layers.0.mixer.act" not in [entry.name for entry in report.replaced]
    (entry,) = [entry for entry in report.skipped if entry.name == "layers.0.mixer.act"]
    assert "is seen to call it" in entry.detail


class Wave(nn.Module):
    def __init__(self):
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(1))

    def forward(self, x):
        return x + torch.sin(self.alpha * x) ** 3 / self.alpha


def test_an_activation_that_nonlin_lacks_is_named_whatever_it_is_called():
    report = patch(nn.Sequential(Wave(), nn.LayerNorm(2), nn.Softmax2d()))
    assert [entry.was for entry in report.skipped] == ["Wave", "Softmax2d"]


def test_a_bare_call_is_replaced_or_named():
    class Mlp(Gated):
        def forward(self, x):
            return self.down(F.gelu(self.up(x)) + torch.tanh(self.gate(x)).relu())

    report = patch(Mlp())
    assert [entry.name for entry in report.replaced] == ["gelu"]
    assert [entry.name for entry in report.skipped] == ["relu", "tanh", "act"]


def helper(x):
    return F.mish(x).flip(0)


class Hidden(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.RNNCell(2, 2)

    def forward(self, x, **options):
        return self.cell(sum([F.gelu(each, **options) for each in x]) + F.glu(helper(x)))


def test_a_call_that_is_out_of_reach_is_named():
    report = patch(Hidden())
    assert [entry.name for entry in report.skipped] == ["gelu", "glu", "cell.tanh"]
    assert [entry.detail for entry in report.replaced] == ["mish, in `helper`, if that line runs"]


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.act, self.out = nn.GELU(), nn.Linear(6, 4)

    def forward(self, x):
        hidden = self.act(x)
        hidden.mul_(2)
        return self.out(hidden)


def hooked(module):
    module.register_forward_hook(lambda *_: None)
    return module


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.act, self.out = nn.GELU(), nn.Linear(6, 4)

    def forward(self, x):
        return self.out(self.act(x) + x)


class Causal(nn.Conv1d):
    def forward(self, x):
        return super().forward(F.pad(x, (2, 0)))


def lora(dropout=0.0):
    layer = Lora(nn.Linear(6, 4))
    layer.in_features, layer.drop.p = 6, dropout
    return layer


TAILS = {
    "plain": lambda: [nn.GELU(), nn.Linear(6, 4)],
    "idle dropout": lambda: [nn.GELU(), nn.Dropout(0), nn.Identity(), nn.Linear(6, 4)],
    "nested": lambda: [nn.Sequential(nn.Mish()), nn.Sequential(nn.Linear(6, 4))],
    "copied input": lambda: [module_of(lambda x: F.relu(x) ** 2), nn.Linear(6, 4)],
    "lora": lambda: [nn.SiLU(), lora()],
    "dropout": lambda: [nn.GELU(), nn.Dropout(0.5), nn.Linear(6, 4)],
    "frozen": lambda: [nn.GELU(), nn.Linear(6, 4).requires_grad_(False)],
    "norm": lambda: [nn.GELU(), nn.LayerNorm(6, elementwise_affine=False), nn.Linear(6, 4)],
    "changed in place": lambda: [Scaled()],
    "hooked": lambda: [hooked(nn.GELU()), nn.Linear(6, 4)],
    "residual": lambda: [Residual()],
    "keeps its output": lambda: [nn.Tanh(), nn.Linear(6, 4)],
    "in place": lambda: [nn.SiLU(inplace=True), nn.Linear(6, 4)],
    "in place, keeping its output": lambda: [nn.ELU(inplace=True), nn.Linear(6, 4)],
    "its output dropped": lambda: [nn.ReLU(), nn.Dropout(0.5), nn.Linear(6, 4)],
    "dropped in place": lambda: [nn.GELU(), nn.Dropout(0.5, inplace=True), nn.Linear(6, 4)],
    "convolution": lambda: [nn.SiLU(), nn.Conv1d(5, 2, 3, padding=1)],
    "transposed": lambda: [nn.SiLU(), nn.ConvTranspose1d(5, 2, 3)],
    "padded": lambda: [nn.SiLU(), nn.Conv1d(5, 2, 3, padding=1, padding_mode="circular")],
    "padded unevenly": lambda: [nn.SiLU(), nn.Conv1d(5, 2, 2, padding="same")],
    "padded by a subclass": lambda: [nn.SiLU(), Causal(5, 2, 3)],
    "in place, dropped": lambda: [nn.ReLU(inplace=True), nn.Dropout(0.5), nn.Linear(6, 4)],
    "weighted": lambda: [nn.PReLU(), nn.Linear(6, 4)],
}


@pytest.mark.parametrize("tail", TAILS.values(), ids=TAILS)
def test_recomputed_is_claimed_exactly_where_less_is_saved(tail):
    stock = nn.Sequential(nn.Linear(4, 6), *tail()).double()
    (plain, _), (saving, report) = (patched_copy(stock, save_memory=each) for each in (False, True))
    assert bool(report.recomputed) == (saved_bytes(saving, sample()) < saved_bytes(plain, sample()))


def test_the_work_grows_no_faster_than_the_model():
    def lines_run(count):
        model = nn.Sequential(*(nn.Sequential(Wave(), Gated(), nn.RReLU()) for _ in range(count)))
        lines = 0

        def trace(*_):
            nonlocal lines
            lines += 1
            return trace

        sys.settrace(trace)
        try:
            assert len(patch(model, save_memory=True).skipped) == 2 * count
        finally:
            sys.settrace(None)
        return lines

    lines_run(1)
    assert lines_run(64) <= 4 * lines_run(16)
