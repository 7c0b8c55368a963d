"""A row's work, ready to run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

# Does the work once, and gives its results and gradients.
Step = Callable[[], Sequence[Tensor]]


@dataclass(frozen=True)
class Job:
    size: str
    tokens: int
    step_of: Callable[[str], Step]  # By the runner's name.
    gradient_bytes: int = 0  # Of the one large gradient, which no runner can do without.
    traffic: int = 0  # The bytes that it must read and write, where those bound its speed.
    repeats: int = 1  # How often a step does the work.
    # What is compared of a step's results, and how closely, if not as the dtype allows.
    summary: Callable[[Sequence[Tensor]], Sequence[Tensor]] = list
    tolerance: float | None = None
