"""One face for the array libraries that have CUDA arrays."""

import importlib.util
import os

import ml_dtypes
import numpy as np
import pytest
import torch

import nonlin

# NONLIN_TEST_DEVICE=cpu rehearses the CUDA tests, and =cuda makes a missing GPU a failure.
REQUESTED = os.environ.get("NONLIN_TEST_DEVICE")
DEVICE = REQUESTED or "cuda"


def to_torch(array):
    return torch.from_numpy(array.astype(np.float64)).to(getattr(torch, array.dtype.name))


def from_torch(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


def require_gpu():
    state = nonlin.info()["cuda"]
    if state in ("not built", "no device"):
        (pytest.fail if REQUESTED == "cuda" else pytest.skip)(f"needs a GPU (CUDA: {state})")


class Torch:
    def __init__(self):
        if DEVICE == "cuda" and not torch.cuda.is_available():
            pytest.skip("this PyTorch cannot use the GPU")

    def put(self, array):
        return to_torch(array).to(DEVICE)

    def get(self, tensor):
        assert tensor.device.type == DEVICE
        return from_torch(tensor.cpu())

    def new_stream(self):
        return torch.cuda.Stream()

    def using(self, stream):
        return torch.cuda.stream(stream)

    def capture(self, stream, function):
        """The function's result, and what replays its work."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            return function(), graph.replay


class CuPy:
    def __init__(self):
        require_gpu()
        if not importlib.util.find_spec("cupy"):
            pytest.skip("CuPy is not installed")
        self.cupy = importlib.import_module("cupy")

    def put(self, array):
        if array.dtype == ml_dtypes.bfloat16 and int(self.cupy.__version__.split(".")[0]) < 14:
            pytest.skip("CuPy has bfloat16 from release 14")
        return self.cupy.asarray(array)

    def get(self, array):
        return array.get()

    def new_stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)

    def using(self, stream):
        return stream

    def capture(self, stream, function):
        with stream:
            stream.begin_capture()
            try:
                result = function()
            finally:
                graph = stream.end_capture()
        return result, graph.launch


class Jax:
    def __init__(self):
        self.jax = importlib.import_module("jax")
        if DEVICE not in os.environ["JAX_PLATFORMS"]:
            pytest.skip("this JAX cannot use the GPU")
        self.device = self.jax.devices(DEVICE)[0]

    def put(self, array):
        return self.jax.device_put(array, self.device)

    def get(self, array):
        assert array.device == self.device
        return np.asarray(array)
