"""Prints what pyproject.toml needs to build and run nonlin, and the extras named as arguments.

pip can install those only together with nonlin itself, which would build the engine once more.
"""

import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path


def expand(requirements: Iterable[str], extras: dict[str, list[str]]) -> Iterator[str]:
    for requirement in requirements:
        if own := re.fullmatch(r"nonlin\[(.*)\]", requirement):
            for name in own[1].split(","):
                yield from expand(extras[name.strip()], extras)
        else:
            yield requirement


if __name__ == "__main__":
    config = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    wanted = config["build-system"]["requires"] + config["project"]["dependencies"]
    wanted += [f"nonlin[{name}]" for name in sys.argv[1:]]
    print(*dict.fromkeys(expand(wanted, config["project"]["optional-dependencies"])), sep="\n")
