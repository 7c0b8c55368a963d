"""What PyTorch is in the middle of, which decides the route that a call takes."""

import torch
from torch.autograd import forward_ad

from nonlin import _core

DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)

# What a kernel raises, having written nothing, for arguments that it does not take.
REFUSALS = (TypeError, ValueError)

# `gate(*tensors)` is 0 where something must see the call, RUN where autograd need not, and else 2.
RUN = 1
gate = _core.torch_gate(
    PLAIN_TYPES,
    DTYPES,
    (
        torch._C._is_torch_function_mode_enabled,
        torch._C._len_torch_dispatch_stack,
        torch._C._are_functorch_transforms_active,
        torch._C._is_tracing,
    ),
    forward_ad,
    torch.is_grad_enabled,
)


def is_transformed() -> bool:
    """Whether a `torch.func` transform or forward mode is active."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
