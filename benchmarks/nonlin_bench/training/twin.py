"""Lets several runners train one set of weights."""

import copy
from typing import TypeVar

from torch import nn

_Model = TypeVar("_Model", bound=nn.Module)


def twin(model: _Model) -> _Model:
    """A copy that shares the Parameters, and so their gradients and their place in memory."""
    return copy.deepcopy(model, {id(each): each for each in model.parameters()})
