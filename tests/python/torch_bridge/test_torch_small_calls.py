"""The short cuts of a small call change nothing but its time."""

import concurrent.futures

import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from nonlin.torch import functional
from nonlin.torch._patch import methods
from patch_support import assert_same, patched_copy, sample


@pytest.fixture
def kernels_at_every_size():
    """Not here."""


def runs_nonlin(module, count):
    return "Nonlin" in module(sample(count).clone()).grad_fn.name()


@pytest.mark.parametrize("stock", [nn.ReLU(), nn.ReLU(inplace=True), nn.Tanh()], ids=str)
def test_a_small_relu_or_tanh_is_left_to_pytorch(stock):
    ours, _ = patched_copy(stock)
    assert not runs_nonlin(ours, methods.LEAST_CHEAP - 1)
    assert runs_nonlin(ours, methods.LEAST_CHEAP)
    assert_same(ours, stock)


def test_no_correction_is_lost_on_a_small_tensor():
    assert patched_copy(nn.SiLU())[0](torch.tensor(-torch.inf)) == 0
    assert patched_copy(nn.Sigmoid())[0](torch.tensor(-90.0)) > 0
    tanh, x = patched_copy(nn.Tanh())[0], torch.tensor(12.0, requires_grad=True)
    tanh.exact_tails = True
    assert torch.autograd.grad(tanh(x), x)[0] > 0


def test_a_small_relu_can_still_be_recomputed():
    model = nn.Sequential(nn.ReLU(), nn.Dropout(), nn.Linear(4, 4))
    assert runs_nonlin(patched_copy(model, save_memory=True)[0][0], 4)


@pytest.mark.parametrize("kind", [TorchFunctionMode, TorchDispatchMode])
def test_a_mode_sees_a_call_that_ran_plainly_before_and_on_another_thread(kind):
    x, seen = torch.randn(4), []

    def note(_, function, types, args=(), kwargs=None):
        seen.append(str(function))
        return function(*args, **kwargs or {})

    name = "__torch_function__" if kind is TorchFunctionMode else "__torch_dispatch__"
    mode = type("Noting", (kind,), {name: note})

    def run_under_mode():
        functional.silu(x)
        with mode():
            functional.silu(x)

    run_under_mode()
    with concurrent.futures.ThreadPoolExecutor(1) as other:
        other.submit(run_under_mode).result()
    assert seen.count("nonlin.silu.default") == 2


@pytest.mark.parametrize("name", ["silu", "tanh"])
def test_a_backward_pass_that_ran_plainly_before_can_be_differentiated(name):
    def derivatives(function):
        x = sample()
        torch.autograd.grad(function(x), x, x.detach())
        (first,) = torch.autograd.grad(function(x), x, x.detach(), create_graph=True)
        return first, torch.autograd.grad(first.sum(), x)

    assert_close(derivatives(getattr(functional, name)), derivatives(getattr(nn.functional, name)))
