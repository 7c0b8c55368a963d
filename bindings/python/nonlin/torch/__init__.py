"""nonlin inside PyTorch: `functional` and `nn` mirror `torch.nn.functional` and `torch.nn`."""

from nonlin.torch import functional as functional
from nonlin.torch import nn as nn
