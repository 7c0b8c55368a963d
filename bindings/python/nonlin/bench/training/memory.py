"""What a forward pass keeps alive for the backward pass."""

import gc
import os
from collections.abc import Callable
from typing import Any

import torch


def saved_bytes(loss: Callable[[], torch.Tensor]) -> int:
    """The bytes that PyTorch allocated for `loss()` and still holds after it. CPU only."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Or the profiler logs each start and stop.
    gc.collect()
    profiler: Any = torch.autograd.profiler
    with profiler.profile(profile_memory=True) as profile:
        value = loss()
    del value
    events = profile.kineto_results.events()
    return sum(event.nbytes() for event in events if event.name() == "[memory]")
