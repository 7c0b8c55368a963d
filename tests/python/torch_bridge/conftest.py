import pytest


@pytest.fixture(autouse=True)
def kernels_at_every_size(monkeypatch):
    """The tests' tensors are small, and would else reach no kernel in a patched ReLU or Tanh."""
    monkeypatch.setattr("nonlin.torch._patch.methods.LEAST_CHEAP", 0)
