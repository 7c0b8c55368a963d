"""nonlin inside PyTorch: `functional` and `nn` mirror `torch.nn.functional` and `torch.nn`."""

# ruff: noqa: E402

from nonlin import _extras

_extras.require("torch")

from nonlin.torch import functional as functional
from nonlin.torch import nn as nn
from nonlin.torch._enable import disable as disable
from nonlin.torch._enable import enable as enable
from nonlin.torch._enable import is_enabled as is_enabled
from nonlin.torch._patch import PatchEntry as PatchEntry
from nonlin.torch._patch import PatchReport as PatchReport
from nonlin.torch._patch import patch as patch
from nonlin.torch._patch import unpatch as unpatch
