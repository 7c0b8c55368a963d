"""Reads the benchmark's result files. Ratios and verdicts are as the benchmark recorded them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Record = dict[str, Any]

PEERS = {
    "torch": "PyTorch",
    "torch.compile": "torch.compile",
    "onednn": "oneDNN",
    "onnxruntime": "ONNX Runtime",
    "jax": "JAX",
}
SUITES = ("peers", "catalogue", "engine", "training", "cuda")
# Their files may be absent, and have a machine of their own. The first's hold any suite's rows.
DEFINED, HEAD, ARCHITECTURES = "defined", "head", "architectures"
_IDENTITY = ("job", "op", "pass", "dtype", "size", "threads", "layout", "sigma", "columns")


def fastest_peer(row: Record) -> tuple[float, str]:
    """nonlin's speed as a multiple of that peer's, and its name."""
    return min((ratio, PEERS[name]) for name, ratio in row["ratios"].items() if name in PEERS)


def has_peer(row: Record) -> bool:
    return not PEERS.keys().isdisjoint(row.get("ratios", ()))


def machine(file: Record) -> str:
    info = file["nonlin"]
    if any(row.get("device") == "cuda" for row in file["rows"]):
        return f"an {info['cuda']}"
    return f"{file['cpu']} ({info['isa'].upper()})"


@dataclass(frozen=True)
class Results:
    files: dict[str, list[Record]]  # By suite, in the order of their names.

    def rows(self, suite: str) -> list[Record]:
        """Where files share a row, the last one gives it."""
        every = (row for file in self.files[suite] for row in file["rows"])
        return list({tuple(map(row.get, _IDENTITY)): row for row in every}.values())

    def means(self, suite: str) -> list[Record]:
        every = (mean for file in self.files[suite] for mean in file.get("means", ()))
        return list({mean["name"]: mean for mean in every}.values())

    def on_the_cpu(self) -> list[Record]:
        return [file for suite in SUITES if suite != "cuda" for file in self.files[suite]]


def load(directory: Path) -> Results:
    """Reads SUITE.json and SUITE-anything.json."""
    results = Results({suite: [] for suite in (*SUITES, DEFINED, HEAD, ARCHITECTURES)})
    for path in sorted(directory.glob("*.json"), key=lambda path: path.stem):
        suite = path.stem.partition("-")[0]
        if suite not in results.files:
            suites = ", ".join(results.files)
            raise SystemExit(f"{path}: the name must start with a suite: {suites}")
        file = json.loads(path.read_text(encoding="utf-8"))
        if file.get("unfinished"):
            raise SystemExit(f"{path} is from a run that stopped early")
        results.files[suite].append(file)
    if absent := [suite for suite in SUITES if not results.files[suite]]:
        raise SystemExit(f"{directory} has no results of these suites: {', '.join(absent)}")
    machines = {(file["cpu"], file["nonlin"]["isa"]) for file in results.on_the_cpu()}
    if len(machines) > 1:
        raise SystemExit(f"{directory} mixes results of several machines: {sorted(machines)}")
    return results
