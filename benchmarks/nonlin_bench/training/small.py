"""Jobs whose tensors are so small that the cost of a call counts, and not that of its kernel."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Policy(nn.Module):
    """An actor and a critic, each with two hidden layers of 64, as PPO's usually have."""

    def __init__(self, activation: type[nn.Module], observed: int = 8, actions: int = 4) -> None:
        super().__init__()
        self.actor, self.critic = (
            nn.Sequential(
                nn.Linear(observed, 64),
                activation(),
                nn.Linear(64, 64),
                activation(),
                nn.Linear(64, outputs),
            )
            for outputs in (actions, 1)
        )

    def loss(self, states: Tensor, actions: Tensor, returns: Tensor) -> Tensor:
        advantages = returns - self.critic(states).squeeze(1)
        surprise = F.cross_entropy(self.actor(states), actions, reduction="none")
        losses: Tensor = surprise * advantages.detach() + advantages.square()
        return losses.mean()


class Decoder:
    """Has a language model decode the last of its tokens, again and again, from a cache."""

    def __init__(self, model: Any, tokens: Tensor) -> None:
        self._model, self._token = model.eval(), tokens[:, -1:]
        is_renamed = "cache" in inspect.signature(model.forward).parameters
        keyword = "cache" if is_renamed else "past_key_values"
        with torch.no_grad():
            self._cache = model(input_ids=tokens[:, :-1], use_cache=True)[keyword]
        self._keywords = {keyword: self._cache, "use_cache": True}

    def __call__(self) -> Any:
        with torch.no_grad():
            output = self._model(input_ids=self._token, **self._keywords)
        self._cache.crop(-1)
        return output.logits
