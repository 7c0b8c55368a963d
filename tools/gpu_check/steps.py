"""What the check runs, and how each step's output is judged."""

import functools
import importlib.util
import os
import platform
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from gpu_check import pack
from gpu_check.process import Command, Step

# Processes take turns on a card, and each turn costs far more than a small call. So the tests that
# make many calls share one process, and only those that keep the CPU busy are spread over several.
# The oracle is slow, so they thin its sample, and compare with the CPU on a dense one. In 16 bits
# they cannot, and the oracle sees every input.
_IN_FULL = "CpuBits.*:Accuracy.HoldsOnAll16Bit*float16:Rows.HoldW*"
_THINNED = (
    "Accuracy.*:OtherParameters.*:LargeOutputs.*:*Tiles*:Memory.ATail*:Weights.Long*:Defined.With*"
)
_SHARING = (
    "Rows.HoldW*/softmax_*:AlongDim.*/softmax_*:Memory.Tiles*/prelu_*:Memory.Transposed*:"
    "Weights.Long*"
)
_ADDRESSING = "Memory.T*:Memory.ATail*:Memory.Each*/elu_*:SameBits.InEveryLayout/elu_*:Workspace.*"


@dataclass(frozen=True)
class _Tests:
    filter: str  # GoogleTest's.
    thinning: int
    spread: bool = False


_TESTS = {
    "suite": [
        _Tests(_IN_FULL, 1, spread=True),
        _Tests(f"{_THINNED}-{_IN_FULL}", 2, spread=True),
        _Tests(f"-{_IN_FULL}:{_THINNED}", 1),
    ],
    "memcheck": [_Tests(f"{_ADDRESSING}:{_SHARING}", 32)],
    "racecheck": [_Tests(_SHARING, 64)],
}
_REHEARSAL_THINNING = 64
_NO_DEVICE = 77  # The exit status of nonlin_gpu_test where there is none.


def _total(pattern: str, output: str) -> int:
    return sum(map(int, re.findall(pattern, output, re.MULTILINE)))


def judge_gtest(output: str) -> tuple[bool, str]:
    """A program that skips everything exits with 0, and has shown nothing."""
    passed, failed, skipped = (
        _total(rf"^\[ +{word} +\] (\d+) test", output) for word in ("PASSED", "FAILED", "SKIPPED")
    )
    return passed > 0 and not failed, f"{passed} passed, {failed} failed, {skipped} skipped"


def judge_sanitizer(processes: int, output: str) -> tuple[bool, str]:
    tests_passed, tests = judge_gtest(output)
    counts = re.findall(r"^=+ (?:ERROR|RACECHECK) SUMMARY: (\d+) ", output, re.MULTILINE)
    findings = sum(map(int, counts))
    summary = f"{findings} findings from {len(counts)} of {processes} processes; {tests}"
    return tests_passed and not findings and len(counts) >= processes, summary


def judge_pytest(output: str) -> tuple[bool, str]:
    totals = re.findall(r"^(\d+ \w+.*) in [\d.]+s", output, re.MULTILINE)
    summary = "; ".join(totals)
    return "passed" in summary, summary


def judge_benchmark(output: str) -> tuple[bool, str]:
    line = re.search(r"^(\d+ of \d+ targets met|\d+ rows rehearsed)\.", output, re.MULTILINE)
    peer_failed = re.search(r"^\[\d+\] \S+: failed", output, re.MULTILINE)
    summary = (line[1] if line else "") + ("; a peer failed" if peer_failed else "")
    return line is not None and not peer_failed, summary


def _best_isa() -> str:
    if platform.machine() != "x86_64":
        return ""
    return "avx512" if "avx512vl" in Path("/proc/cpuinfo").read_text() else "avx2"


def cuda_tool(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin")


@dataclass(frozen=True)
class Check:
    root: Path
    build_dir: Path
    pack_dir: Path
    architecture: str
    ops: list[str]
    cores: int
    rehearsal: bool
    chosen: list[str]

    def configure(self) -> Step:
        nvcc = cuda_tool("nvcc")
        settings: dict[str, object] = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_CUDA_ARCHITECTURES": f"{self.architecture}-real",
            "NONLIN_CUDA": "ON" if nvcc or not self.rehearsal else "OFF",
            "NONLIN_BUILD_TESTS": "ON",
            "NONLIN_BUILD_EXAMPLES": "OFF",
            "NONLIN_BUILD_PYTHON": "ON",
            "NONLIN_ONNXRUNTIME": "OFF",
            "NONLIN_OPS": ";".join(self.ops),
            "NONLIN_ISAS": _best_isa(),  # The CPU only supplies the expected bits.
            "Python_EXECUTABLE": sys.executable,
            **({"CMAKE_CUDA_COMPILER": nvcc} if nvcc else {}),
            **pack.cmake_settings(self.pack_dir),
        }
        options = [f"-D{name}={value}" for name, value in settings.items()]
        command = ["cmake", "--fresh", "-GNinja", "-S", self.root, "-B", self.build_dir, *options]
        source = "the pack" if self.pack_dir.is_dir() else "the system"
        summary = f"sm_{self.architecture}" if nvcc else "no nvcc"
        return Step(
            "configure", [Command(command)], lambda _: (True, f"{summary}; libraries from {source}")
        )

    def _programs(self) -> list[str]:
        if not _TESTS.keys() & self.chosen:
            return []
        # The GPU's program skips where there is none, and the engine's holds the same suite.
        return ["nonlin_gpu_test", *["nonlin_engine_test"] * self.rehearsal]

    def build(self) -> Step:
        # With -k0, a test that does not compile costs only the steps that need it.
        options = ["-C", self.build_dir, "-k0", f"-j{self.cores}"]
        return Step("build", [Command(["ninja", *options, "nonlin_python", *self._programs()])])

    def _gtest(self, name: str, wrapper: list[object]) -> Step:
        commands = []
        for program in self._programs():
            path = next(self.build_dir.glob(f"tests/*/{program}"), None)
            if path is None:
                return Step(name, obstacle=f"{program} was not built")
            for tests in _TESTS[name]:
                shards = max(1, self.cores // 3) if tests.spread else 1
                environment = {
                    "GTEST_TOTAL_SHARDS": shards,
                    "GTEST_FILTER": tests.filter,
                    "NONLIN_TEST_THINNING": _REHEARSAL_THINNING
                    if self.rehearsal
                    else tests.thinning,
                }
                commands += [
                    Command(
                        [*wrapper, path],
                        environment | {"GTEST_SHARD_INDEX": shard},
                        _NO_DEVICE * self.rehearsal,
                    )
                    for shard in range(shards)
                ]
        judge = functools.partial(judge_sanitizer, len(commands)) if wrapper else judge_gtest
        return Step(name, commands, judge)

    def suite(self) -> Step:
        return self._gtest("suite", [])

    def _sanitized(self, tool: str) -> Step:
        sanitizer = cuda_tool("compute-sanitizer")
        if self.rehearsal or not sanitizer:
            cause = "it needs a GPU" if self.rehearsal else "compute-sanitizer was not found"
            return Step(tool, obstacle=cause)
        # Some tests provoke CUDA errors on purpose.
        options = ["--error-exitcode", 1, "--report-api-errors", "no", "--print-limit", 10]
        return self._gtest(tool, [sanitizer, "--tool", tool, *options])

    def memcheck(self) -> Step:
        return self._sanitized("memcheck")

    def racecheck(self) -> Step:
        return self._sanitized("racecheck")

    def _python(self, *arguments: object) -> list[Command]:
        folders = filter(None, [str(self.build_dir / "python"), os.environ.get("PYTHONPATH")])
        environment = {
            "PYTHONPATH": os.pathsep.join(folders),
            "PYTHONUNBUFFERED": 1,
            "NONLIN_TEST_DEVICE": "cpu" if self.rehearsal else "cuda",
        }
        return [Command([sys.executable, "-m", *arguments], environment)]

    def _unbuilt(self) -> str:
        built = any(self.build_dir.glob("python/nonlin/_core.*so"))
        return "" if built else "the Python package was not built"

    def _pytest(self, name: str, *files: str | Path) -> Step:
        workers = self.cores // 4 if importlib.util.find_spec("xdist") else 0
        options = ["-q", "--tb=short", "--maxfail=20", *[f"-n{workers}"] * (workers > 1)]
        paths = (self.root / "tests/python" / file for file in files)
        commands = [command for path in paths for command in self._python("pytest", path, *options)]
        return Step(name, commands, judge_pytest, self._unbuilt())

    def python(self) -> Step:
        return self._pytest("python", "arrays/test_cuda.py")

    def torch(self) -> Step:
        files = (f"torch_bridge/test_torch_{name}.py" for name in ("differential", "gpu"))
        return self._pytest("torch", *files)

    def jax(self) -> Step:
        return self._pytest("jax", *sorted(self.root.glob("tests/python/jax_bridge/test_*.py")))

    def _bench(self, name: str, suite: str, file: str, *more: str) -> Step:
        options = ["--rehearse", "--rounds=1"] if self.rehearsal else ["--rounds=5"]
        options.append(f"--json={self.build_dir / file}")
        commands = self._python("nonlin", "bench", f"--suite={suite}", *more, *options)
        return Step(name, commands, judge_benchmark, self._unbuilt())

    def benchmark(self) -> Step:
        return self._bench("benchmark", "cuda", "cuda.json")

    def end_to_end(self) -> Step:
        name = "end-to-end"
        return self._bench(name, name, f"{name}.json")

    def head(self) -> Step:
        return self._bench("head", "head", "head-cuda.json", "--device=cuda")

    def architectures(self) -> Step:
        name = "architectures"
        return self._bench(name, name, f"{name}-cuda.json", "--device=cuda")
