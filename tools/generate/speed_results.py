"""Merges the benchmark's result files, so that each row has one measurement and all its targets."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Record = dict[str, Any]

BEST_PEER = "best peer"
KEYS = ("op", "pass", "dtype", "size", "threads", "layout", "sigma")
SUITES = ("peers", "catalogue", "engine", "training")
CUDA_FILE = "cuda.json"  # From another machine, so it stays apart.
BASELINES = ("copy", "plain copy", "one thread", "at 32 Mi")
_NOT_PEERS = ("nonlin", *BASELINES)


@dataclass(frozen=True)
class Claim:
    """What a suite asks of a row."""

    suite: str
    group: str
    targets: tuple[tuple[str, float], ...]
    enough_of_copy: float | None


@dataclass
class Row:
    record: Record
    claims: dict[str, Claim] = field(default_factory=dict)  # By suite.
    means: set[tuple[str, str]] = field(default_factory=set)  # Suite and name.

    @property
    def peers(self) -> list[str]:
        return [name for name in self.record["ns_per_element"] if name not in _NOT_PEERS]

    def ratio(self, runner: str) -> float | None:
        """nonlin's speed as a multiple of the runner's."""
        times: dict[str, float] = self.record["ns_per_element"]
        names = self.peers if runner == BEST_PEER else [runner]
        return min((times[name] / times["nonlin"] for name in names if name in times), default=None)

    def reaches(self, claim: Claim) -> bool:
        return all((self.ratio(runner) or 0) >= least for runner, least in claim.targets)

    def verdict(self, claim: Claim) -> str:
        if self.reaches(claim):
            return "met"
        if claim.enough_of_copy and (self.ratio("copy") or 0) >= claim.enough_of_copy:
            return "at the limit"
        measured = all(self.ratio(runner) for runner, _ in claim.targets)
        return "missed" if measured else "unmeasured"


@dataclass
class Results:
    documents: dict[str, Record] = field(default_factory=dict)  # By file name.
    rows: dict[tuple[Any, ...], Row] = field(default_factory=dict)
    means: dict[tuple[str, str], Record] = field(default_factory=dict)
    memory: dict[tuple[Any, ...], Record] = field(default_factory=dict)
    training: dict[tuple[Any, ...], Record] = field(default_factory=dict)

    def _add_row(self, suite: str, record: Record) -> None:
        new = Row(record)
        row = self.rows.setdefault(tuple(record[key] for key in KEYS), new)
        # Ratios hold only within a run, so one run gives the whole row: the one with most peers.
        if len(new.peers) > len(row.peers):
            row.record = record
        if targets := record.get("targets"):
            group, enough = record.get("group", ""), record.get("enough_of_copy")
            row.claims[suite] = Claim(suite, group, tuple(targets.items()), enough)
        if "mean" in record:
            row.means.add((suite, record["mean"]))

    def add(self, name: str, suite: str, document: Record) -> None:
        self.documents[name] = document
        self.means |= {(suite, mean["name"]): mean for mean in document.get("means", ())}
        for record in document["rows"]:
            if "job" in record:
                self.training[record["job"], record["threads"]] = record
            elif "limit" in record:
                self.memory[record["op"], record["threads"]] = record
            else:
                self._add_row(suite, record)


def load(directory: Path) -> Results:
    """Reads SUITE.json and SUITE-anything.json."""
    results = Results()
    paths = (path for path in sorted(directory.glob("*.json")) if path.name != CUDA_FILE)
    suites = {path: path.stem.partition("-")[0] for path in paths}
    for path, suite in suites.items():
        if suite not in SUITES:
            raise SystemExit(f"{path}: the name must start with a suite: {', '.join(SUITES)}")
    for path in sorted(suites, key=lambda path: (SUITES.index(suites[path]), path.stem)):
        results.add(path.name, suites[path], json.loads(path.read_text(encoding="utf-8")))
    machines = {(each["cpu"], each["nonlin"]["isa"]) for each in results.documents.values()}
    if len(machines) > 1:
        raise SystemExit(f"{directory} mixes results of several machines: {sorted(machines)}")
    return results
