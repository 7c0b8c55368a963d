"""Runs the head suite, and gives its verdicts. Only its workers import PyTorch."""

import argparse
import importlib.metadata
import importlib.util
import multiprocessing
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor

import nonlin
from nonlin_bench import options, report
from nonlin_bench.head.targets import ROWS, Row
from nonlin_bench.kernels import peers
from nonlin_bench.kernels.case import MI
from nonlin_bench.kernels.measure import start_worker_with_huge_pages
from nonlin_bench.plan import Plan
from nonlin_bench.report import Record

FILTERS = ("jobs", "threads", "device")
_BYTES_A_TOKEN = 256  # For a row's statistics. Its logits take 400 times as many, or more.
_MODEL_NEEDS = ("transformers", "peft")


def _measure(row: Row, names: Sequence[str], rounds: int, tiny: bool, device: str) -> Record:
    from nonlin_bench.head.measure import measure

    return measure(row, names, rounds, tiny, device)


def _memory_target(row: Row, record: Record) -> dict[str, bool]:
    peaks, gradient = record["peak_bytes"], record["gradient_bytes"]
    if row.peak_divisor is None:
        words = "the gradient alone" if gradient else "no tensor of the vocabulary's size"
        most = _BYTES_A_TOKEN * record["tokens"]
    else:
        words = f"1/{row.peak_divisor} of torch's peak"
        most = peaks["torch"] / row.peak_divisor
    return {words: peaks["nonlin"] - gradient <= most}


def judged(record: Record, row: Row | None = None) -> Record:
    """The record, with its targets in words, and a verdict. By default the row is the head's."""
    row = row or ROWS[record["device"]][record["name"]]
    met = {
        f"{least:.3g}× {runner}": record["ratios"][runner] >= least
        for runner, least in row.speeds.items()
    }
    met |= _memory_target(row, record) if row.bounds_peak else {}
    return record | {"targets_met": met, "verdict": "met" if all(met.values()) else "missed"}


def _records(
    rows: Mapping[str, Row],
    entered: Mapping[str, Sequence[str]],
    thread_counts: Sequence[int],
    rounds: int,
    rehearse: bool,
    device: str,
) -> Iterator[Record]:
    spawn, where = multiprocessing.get_context("spawn"), "cpu" if rehearse else device
    for threads in thread_counts:
        with ProcessPoolExecutor(1, spawn, start_worker_with_huge_pages, (threads,)) as worker:
            for name, names in entered.items():
                task = worker.submit(_measure, rows[name], names, rounds, rehearse, where)
                record = {"name": name, "threads": threads, "device": device} | task.result()
                record = report.with_ratios(record)
                yield record if rehearse else judged(record, rows[name])


def _chosen(rows: Mapping[str, Row], jobs: Sequence[str] | None) -> dict[str, Row]:
    """A model is left out where it cannot run, unless it is asked for."""
    if jobs is None:
        has_models = all(map(importlib.util.find_spec, _MODEL_NEEDS))
        return {name: row for name, row in rows.items() if has_models or row.work != "model"}
    chosen = {name: row for name, row in rows.items() if name in jobs}
    if any(row.work == "model" for row in chosen.values()):
        options.require("a whole model", *_MODEL_NEEDS)
    return chosen


def plan(args: argparse.Namespace) -> Plan:
    options.require("the head suite", "torch")
    device, *others = args.device or ["cpu"]
    if others or (device == "cuda" and not (args.rehearse or options.has_gpu())):
        raise argparse.ArgumentError(None, "the head suite takes one --device that is present")
    return plan_of(_chosen(ROWS[device], args.jobs), device, args)


def plan_of(rows: Mapping[str, Row], device: str, args: argparse.Namespace) -> Plan:
    has_liger = not args.rehearse and importlib.util.find_spec("liger_kernel") is not None
    entered = {
        name: [peer for peer in row.peers if has_liger or peer != "liger"]
        for name, row in rows.items()
    }
    versions = {"torch": peers.version("torch")}
    if any("liger" in names for names in entered.values()):
        # Its nightly builds have another name.
        distribution = importlib.metadata.packages_distributions().get("liger_kernel")
        versions["liger"] = importlib.metadata.version(distribution[0]) if distribution else "?"
    threads = args.threads or [int(nonlin.info()["threads"])]
    records = _records(rows, entered, threads, args.rounds, args.rehearse, device)
    return Plan([*entered] * len(threads), records, versions)


def _mebibytes(counts: Mapping[str, int | None]) -> str:
    return " / ".join(f"{each / MI:.1f}" for each in counts.values() if each is not None)


def _cells(record: Record, runners: Sequence[str]) -> dict[str, str]:
    ratios, seconds = record["ratios"], record["seconds"]["nonlin"]
    cells = {"job": record["name"], "size": record["size"], "threads": str(record["threads"])}
    cells["nonlin"] = report.duration(seconds)
    if "copy" in runners:
        cells["GB/s"] = f"{record['traffic_bytes'] / seconds / 1e9:.0f}" * ("copy" in ratios)
    cells |= {name: f"{ratios[name]:.2f}x" if name in ratios else "" for name in runners}
    cells["peak MiB"] = _mebibytes(record["peak_bytes"])
    if resident := _mebibytes(record["resident_bytes"]):
        cells["resident MiB"] = resident
    if "verdict" in record:
        cells |= {"target": ", ".join(record["targets_met"]), "verdict": record["verdict"]}
    return cells


def table(results: Record) -> str:
    rows = results["rows"]
    runners = list(dict.fromkeys(name for row in rows for name in row["ratios"]))
    weighed = dict.fromkeys(name for row in rows for name in row["peak_bytes"])
    lines = [report.heading(results), ""]
    lines += ["Each runner's time as a multiple of nonlin's: above 1x, nonlin is faster."]
    lines += [f"Memory: of {' / '.join(weighed)}.", ""]
    lines += [*report.columns([_cells(row, runners) for row in rows]), ""]
    lines += [
        f"[{number}] {runner}: {note}"
        for number, row in enumerate(rows, 1)
        for runner, note in row["notes"].items()
    ]
    if verdicts := [row["verdict"] for row in rows if "verdict" in row]:
        return "\n".join([*lines, f"{verdicts.count('met')} of {len(verdicts)} targets met."])
    return "\n".join([*lines, f"{len(rows)} rows rehearsed. They ran small, on the CPU."])
