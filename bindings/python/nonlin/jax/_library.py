"""Loads the XLA FFI handlers, and makes them known to JAX."""

import ctypes
from pathlib import Path

import nonlin

try:
    import jax
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("nonlin.jax needs JAX: pip install jax", name=error.name) from error

# Exported programs hold this name, and the handler's attributes.
TARGET = "nonlin"

_FILE = "libnonlin_jax.so"
_OLDEST_JAX = (0, 10)
_REBUILD = (
    "With JAX installed, build nonlin again from its source: "
    "pip install --force-reinstall --no-deps --no-build-isolation ."
)


def register() -> None:
    """Raise ImportError, with the remedy, if the handlers are missing or do not fit this JAX."""
    if jax.__version_info__ < _OLDEST_JAX:
        oldest = ".".join(map(str, _OLDEST_JAX))
        raise ImportError(f"nonlin.jax needs JAX {oldest} or later, but this is {jax.__version__}")
    paths = (Path(folder, _FILE) for folder in nonlin.__path__)
    path = next(filter(Path.is_file, paths), None)
    if path is None:
        raise ImportError(f"nonlin was built without its JAX handlers. {_REBUILD}")
    library = ctypes.CDLL(str(path))
    try:
        jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(library.nonlin_xla_cpu), "cpu")
        jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(library.nonlin_xla_cuda), "CUDA")
    except RuntimeError as error:
        raise ImportError(
            f"JAX {jax.__version__} refuses nonlin's handlers: {error}\n{_REBUILD}"
        ) from error
    jax.ffi.register_ffi_target_as_batch_partitionable(TARGET)
