"""Checks a build against the interfaces of the latest release, or records them for a new one."""

import argparse
import json
import shutil
import sys
from itertools import chain
from pathlib import Path

from compatibility import binaries
from compatibility.rules import Interfaces, breaks

ROOT = Path(__file__).resolve().parents[2]
SNAPSHOT = ROOT / "tests/compatibility/interfaces.json"
FROZEN_HEADERS = ROOT / "tests/compatibility/released"


def describe(build: Path) -> Interfaces:
    sys.path.insert(0, str(build / "python"))
    from compatibility import python_api

    return dict(
        chain(
            binaries.symbols(build / "libnonlin.so"),
            python_api.schema(),
            python_api.modules(),
            python_api.command_line(),
            binaries.java_api(build / "nonlin.jar"),
        )
    )


def record(interfaces: Interfaces) -> None:
    lines = (f"{json.dumps(name)}: {json.dumps(interfaces[name])}" for name in sorted(interfaces))
    SNAPSHOT.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    folder = FROZEN_HEADERS / sys.modules["nonlin"].__version__ / "nonlin"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "include/nonlin/nonlin.h", folder)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/check-compatibility", description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build/dev", help="with every bridge")
    parser.add_argument("--release", action="store_true", help="record this build's interfaces")
    args = parser.parse_args()
    current = describe(args.build.resolve())
    released = json.loads(SNAPSHOT.read_text(encoding="utf-8")) if SNAPSHOT.exists() else None
    if released is None and not args.release:
        parser.error(f"{SNAPSHOT} is missing")
    if faults := list(breaks(released or {}, current)):
        print(*faults, sep="\n")
        print("\nThese would break programs written for a release: see docs/compatibility.md.")
        return 1
    if args.release:
        record(current)
    print(f"All {len(released or {})} released interfaces are kept, of {len(current)} now.")
    return 0
