"""Describes what the shared library exports, and the jar's public classes."""

import re
import subprocess
import zipfile
from collections.abc import Iterator
from pathlib import Path


def _output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def symbols(library: Path) -> Iterator[tuple[str, str]]:
    (soname,) = re.findall(r"\(SONAME\).*\[(.*)\]", _output("readelf", "--dynamic", library))
    yield "soname", soname
    for line in _output("nm", "--dynamic", "--defined-only", library).splitlines():
        _, kind, name = line.split()
        if not name.startswith("nonlin_"):
            raise SystemExit(f"{library} exports {name}, which is not part of the C ABI")
        yield f"symbol {name}", kind


def java_api(jar: Path) -> Iterator[tuple[str, str]]:
    with zipfile.ZipFile(jar) as archive:
        classes = [name[: -len(".class")] for name in archive.namelist() if name.endswith(".class")]
    # That one is public for Spark's generated code alone.
    classes = [name for name in classes if name != "nonlin/spark/RowKernel"]
    listing = _output("javap", "-protected", "-constants", "-cp", jar, *sorted(classes))
    pattern = r"^(public[\w ]*? (?:class|interface)) ([\w.$]+)(.*?) ?\{\n(.*?)^\}"
    for kind, name, heritage, body in re.findall(pattern, listing, re.MULTILINE | re.DOTALL):
        yield f"java {name}", kind
        for parent in re.findall(r"\w+\.[\w.$]+", re.sub(r"<[^<>]*>", "", heritage)):
            yield f"java {name} is a {parent}", ""
        for member in body.splitlines():
            yield f"java {name}: {member.strip(' ;').replace('java.lang.', '')}", ""
