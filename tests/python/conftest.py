import os
import pkgutil

from hypothesis import HealthCheck, settings

import nonlin

# The first platform is JAX's default. It fails to start if one that is listed is missing.
has_gpu = nonlin.info()["cuda"] not in ("not built", "no device")
jax_has_gpu = has_gpu and any(name.startswith("jax_cuda") for _, name, _ in pkgutil.iter_modules())
os.environ.setdefault("JAX_PLATFORMS", "cpu,cuda" if jax_has_gpu else "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")  # For the tests of sharding.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
