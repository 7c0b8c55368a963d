"""Which differences between two descriptions of the interfaces would break a program."""

from collections.abc import Iterator, Mapping

# A string must stay as it is. A list is a signature, such as ["x", "alpha=1.0", "*", "out=None"],
# and may grow.
Entry = str | list[str]
Interfaces = Mapping[str, Entry]


def _split(signature: list[str]) -> tuple[list[str], list[str]]:
    """The parameters whose order counts, and the others."""
    star = signature.index("*") if "*" in signature else len(signature)
    return signature[:star], signature[star + 1 :]


def _serves_as(old: str, new: str) -> bool:
    return old in (new, new.partition("=")[0])  # A required parameter may gain a default.


def _signature_faults(old: list[str], new: list[str]) -> Iterator[str]:
    (old_ordered, old_named), (new_ordered, _) = _split(old), _split(new)
    for i, parameter in enumerate(old_ordered):
        if i >= len(new_ordered) or not _serves_as(parameter, new_ordered[i]):
            yield f"parameter {i + 1} is no longer `{parameter}`"
    for parameter in old_named:
        if not any(_serves_as(parameter, each) for each in new):
            yield f"`{parameter}` is gone or has another default"
    for parameter in new:
        if "=" not in parameter and not parameter.startswith("*") and parameter not in old:
            yield f"`{parameter}` is now required"


def breaks(released: Interfaces, current: Interfaces) -> Iterator[str]:
    """A message for each promise of the release that is not kept."""
    for name, old in released.items():
        new = current.get(name)
        if new is None:
            yield f"{name}: was removed or renamed"
        elif isinstance(old, list) and isinstance(new, list):
            if faults := "; ".join(_signature_faults(old, new)):
                yield f"{name}: {faults}\n  was ({', '.join(old)})\n  is  ({', '.join(new)})"
        elif old != new:
            yield f"{name}: changed\n  was {old}\n  is  {new}"
