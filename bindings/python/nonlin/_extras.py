"""The hosts, which are optional dependencies."""

from importlib.util import find_spec


def require(host: str) -> None:
    """Refuse to import `nonlin.<host>` where its host is not installed."""
    if find_spec(host) is None:
        message = f"nonlin.{host} needs {host}: pip install {host}"
        raise ModuleNotFoundError(message, name=host)
