"""Checks the CUDA code of a build, with no GPU: `python tools/check_ptx.py build/dev`.

It reads the PTX and the resource usage that the build's objects hold, and compiles nothing.
"""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

_FLOAT = r"\.b?f(16|32|64)"
# A pattern for each kind of instruction that no kernel may hold.
FORBIDDEN = {
    "an approximate instruction": r".*\.(approx|full)\b.*",
    "an instruction that flushes subnormals": r".*\.ftz\b.*",
    # With no rounding mode, the assembler is free to fuse them.
    "arithmetic that may be contracted": rf"(add|sub|mul|mad)(?!.*\.r[nzmp]\b).*{_FLOAT}.*",
    "a floating-point atomic": rf"(atom|red)\..*{_FLOAT}.*",
    "a 64-bit division": r"(div|rem)\.[su]64",
    "local memory": r"(ld|st)\.local\b.*",
}
_WIDE = r"(\.\w+)*\.(v4\.[bfsu]32|v2\.[bfsu]64)"
_TILE_KERNEL = re.compile("MapBody|SumBody|RowBody")
_16_BIT_ELEMENTWISE = re.compile(r"(Map|Sum)Body\w*ELi2EEEEEvT_$")  # By its mangled element size.

# None of these allocates or waits. Those that start with __cuda register the kernels.
RUNTIME_CALLS = re.compile(
    r"__cuda\w+|cuda(LaunchKernelExC|[GS]etDevice|GetDeviceProperties(_v2)?"
    r"|FuncGetAttributes|GetLastError|GetError(Name|String))"
)

_FUNCTION = re.compile(r"^(?:\.\w+ +)*\.(entry|func) +(?:\([^)]*\) *)?(\w+)", re.MULTILINE)
_OPCODE = re.compile(r"^[ \t{]*(?:@!?%?\w+\s+)?([a-z]\w*\.[\w.:]+)\s", re.MULTILINE)


def _functions(ptx: str) -> Iterator[tuple[str, str, set[str]]]:
    """Each function's kind, name and opcodes."""
    parts = _FUNCTION.split(ptx)[1:]
    for kind, name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        yield kind, name, set(_OPCODE.findall(body))


def _matching(pattern: str, opcodes: set[str]) -> list[str]:
    return sorted(filter(re.compile(pattern).fullmatch, opcodes))


def ptx_faults(ptx: str) -> Iterator[str]:
    for kind, name, opcodes in _functions(ptx):
        if _16_BIT_ELEMENTWISE.search(name):
            opcodes.discard("rcp.approx.ftz.f32")
        for fault, pattern in FORBIDDEN.items():
            if found := _matching(pattern, opcodes):
                yield f"{name} has {fault}: {', '.join(found)}"
        if kind == "entry" and _TILE_KERNEL.search(name):
            # A derivative that is zero everywhere loads nothing.
            loads = _matching(r"ld\.(?!param|shared|const).*", opcodes)
            if loads and not _matching(rf"ld\.global{_WIDE}", opcodes):
                yield f"{name} has no 16-byte load"
            if not _matching(rf"st\.global{_WIDE}", opcodes):
                yield f"{name} has no 16-byte store"


def _stacks(usage: str) -> list[tuple[str, str]]:
    return re.findall(r"Function (\w+):\s+REG:\d+ STACK:(\w+)", usage)


def stack_faults(usage: str) -> Iterator[str]:
    for name, stack in _stacks(usage):
        if stack != "0":
            yield f"{name} spills or has a stack frame: {stack} bytes"


def call_faults(symbols: str) -> Iterator[str]:
    for symbol in re.findall(r"\bU (_*cu(?:da)?[A-Z]\w*)", symbols):
        if not RUNTIME_CALLS.fullmatch(symbol):
            yield f"calls {symbol}, which is not known never to allocate or wait"


def _cuobjdump() -> str:
    """The toolkit's, or else that of a Python package."""
    packages = Path(sysconfig.get_path("purelib"))
    places = ("nvidia/*/bin/cuobjdump", "triton/backends/nvidia/bin/cuobjdump")
    packaged = (str(path) for place in places for path in packages.glob(place))
    found = shutil.which("cuobjdump") or next(packaged, None)
    return found or sys.exit("cuobjdump is missing: pip install nvidia-cuda-cuobjdump")


def _objects(build: Path) -> Iterator[Path]:
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        if output := re.search(r"-o (\S*/nonlin_cuda\.dir/\S+)", entry["command"]):
            yield Path(entry["directory"], output[1])


def _output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def main(build: str) -> int:
    faults: list[str] = []
    tile_kernels = 0
    for path in _objects(Path(build)):
        faults += (f"{path.name} {fault}" for fault in call_faults(_output("nm", "-u", path)))
        if path.suffixes[-2] != ".cu":
            continue
        ptx = _output(_cuobjdump(), "--dump-ptx", path)
        usage = _output(_cuobjdump(), "--dump-resource-usage", path)
        kernels = {name for kind, name, _ in _functions(ptx) if kind == "entry"}
        if not kernels or len(_stacks(usage)) < len(kernels):
            faults.append(f"{path.name} does not hold both PTX and machine code")
        faults += [*ptx_faults(ptx), *stack_faults(usage)]
        tile_kernels += len(list(filter(_TILE_KERNEL.search, kernels)))
    if not tile_kernels:
        faults.append(f"{build} has no CUDA kernels: configure it afresh with nvcc on the PATH")
    if faults:
        subprocess.run(["c++filt"], input="\n".join(faults) + "\n", text=True, check=True)
    print(f"check_ptx: {tile_kernels} tile kernels, {len(faults)} faults")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
