"""Checks the CUDA code of a build, with no GPU: `python tools/check_ptx.py build/dev`.

It reads the PTX and the resource usage that the build's objects hold, and compiles nothing. It
also prints the instructions that each hot kernel spends on an element, and holds them to a budget.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import instruction_budget
import instruction_count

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
# Rows that mix dtypes move their 16-bit tensor in half packets, and a reduction stores no packet.
_HALF_WIDE = r"(\.\w+)*\.(v[24]\.[bfsu]32|(v2\.)?[bfsu]64)"
_MIXED_ROWS = re.compile(r"RowBody\w*ELi4ELj[1-9]")
_REDUCTION = re.compile("LogSumExpValue|LogProbValue")
_TILE_KERNEL = re.compile("MapBody|SumBody|RowBody")
# The kernels that may hold an approximate instruction, by their mangled element size. In float32,
# the reciprocal is only the first guess of a rounded division. Beside a sum, only the value of
# backward_and_value takes a fast exponential, as the forward pass does.
_MAY_APPROXIMATE = {
    "rcp.approx.ftz.f32": re.compile(
        r"(Map|Sum)Body\w*ELi[24]EEEEEvT_$|RowBody\w*ELi[24]ELj\d+ESt"
    ),
    "ex2.approx.ftz.f32": re.compile(
        r"(MapBody|SumBodyINS_6passes9WithValue)\w*ELi2EEEEEvT_$|RowBody\w*ELi2ELj0ESt"
    ),
}

# None of these allocates or waits. Those that start with __cuda register the kernels.
RUNTIME_CALLS = re.compile(
    r"__cuda\w+|cuda(LaunchKernelExC|[GS]etDevice|GetDeviceProperties(_v2)?"
    r"|FuncGetAttributes|OccupancyMaxPotentialClusterSize|GetLastError|GetError(Name|String)"
    r"|DeviceGetAttribute|ThreadExchangeStreamCaptureMode"
    # The exception: these load a defined op's kernel in its first call, with any capture relaxed.
    r"|Library(LoadData|GetKernel|Unload))"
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
        opcodes -= {opcode for opcode, names in _MAY_APPROXIMATE.items() if names.search(name)}
        for fault, pattern in FORBIDDEN.items():
            if found := _matching(pattern, opcodes):
                yield f"{name} has {fault}: {', '.join(found)}"
        if kind == "entry" and _TILE_KERNEL.search(name):
            # A derivative that is zero everywhere loads nothing.
            loads = _matching(r"ld\.(?!param|shared|const).*", opcodes)
            wide = _HALF_WIDE if _MIXED_ROWS.search(name) else _WIDE
            if loads and not _matching(rf"ld\.global{wide}", opcodes):
                yield f"{name} has no 16-byte load"
            if not _matching(rf"st\.global{wide}", opcodes) and not _REDUCTION.search(name):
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


def _tool(name: str) -> str:
    """The toolkit's, or else that of a Python package."""
    packages = Path(sysconfig.get_path("purelib"))
    places = (f"nvidia/*/bin/{name}", f"triton/backends/nvidia/bin/{name}")
    packaged = (str(path) for place in places for path in packages.glob(place))
    found = shutil.which(name) or next(packaged, None)
    return found or sys.exit(f"{name} is missing: pip install nvidia-cuda-{name}")


def _objects(build: Path) -> Iterator[Path]:
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        if output := re.search(r"-o (\S*/nonlin_cuda\.dir/\S+)", entry["command"]):
            yield Path(entry["directory"], output[1])


def _output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def _counts(path: Path) -> dict[instruction_count.Hot, float]:
    # Naming the hot kernels would be slower: the disassembler starts afresh for each.
    setting = f"NVDISASM_PATH={Path(_tool('nvdisasm')).parent}"
    sass = _output("env", setting, _tool("cuobjdump"), "--dump-sass", path)
    listings = sass.split("Function : ")[1:]
    names = _output("c++filt", *(listing.split(maxsplit=1)[0] for listing in listings))
    kernels = zip(map(instruction_count.hot, names.splitlines()), listings, strict=True)
    return {
        hot: instruction_count.per_element(listing, hot)
        for layouts, listing in kernels
        for hot in layouts
    }


def main(build: str) -> int:
    faults: list[str] = []
    tile_kernels = 0
    compiled = []
    for path in _objects(Path(build)):
        faults += (f"{path.name} {fault}" for fault in call_faults(_output("nm", "-u", path)))
        if path.suffixes[-2] != ".cu":
            continue
        ptx = _output(_tool("cuobjdump"), "--dump-ptx", path)
        usage = _output(_tool("cuobjdump"), "--dump-resource-usage", path)
        kernels = {name for kind, name, _ in _functions(ptx) if kind == "entry"}
        if not kernels or len(_stacks(usage)) < len(kernels):
            faults.append(f"{path.name} does not hold both PTX and machine code")
            continue
        faults += [*ptx_faults(ptx), *stack_faults(usage)]
        tile_kernels += len(list(filter(_TILE_KERNEL.search, kernels)))
        compiled.append(path)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        counts = {hot: count for some in pool.map(_counts, compiled) for hot, count in some.items()}
    print(*instruction_budget.table(counts), sep="\n")
    faults += instruction_budget.faults(counts)
    if not tile_kernels:
        faults.append(f"{build} has no CUDA kernels: configure it afresh with nvcc on the PATH")
    if faults:
        subprocess.run(["c++filt"], input="\n".join(faults) + "\n", text=True, check=True)
    print(f"check_ptx: {tile_kernels} tile kernels, {len(faults)} faults")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
