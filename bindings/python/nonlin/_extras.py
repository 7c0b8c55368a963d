"""The hosts, which are optional dependencies."""

from importlib.util import find_spec
from pathlib import Path

import nonlin


def require(host: str) -> None:
    """Refuse to import `nonlin.<host>` where its host is not installed."""
    if find_spec(host) is None:
        message = f"nonlin.{host} needs {host}: pip install {host}"
        raise ModuleNotFoundError(message, name=host)


def built_file(name: str) -> Path | None:
    """Return a bridge's file in the package, or None if the build left it out."""
    return next(filter(Path.is_file, (Path(folder, name) for folder in nonlin.__path__)), None)
