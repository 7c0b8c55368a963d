"""Runs the architectures suite, and gives its verdicts. Only its workers import PyTorch."""

import argparse
import gc
import importlib.metadata
import itertools
import multiprocessing
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import nonlin
from nonlin_bench import options, report
from nonlin_bench.architectures.catalogue import ARCHITECTURES
from nonlin_bench.kernels.case import MI
from nonlin_bench.kernels.measure import start_worker_with_huge_pages
from nonlin_bench.plan import Plan
from nonlin_bench.report import Record

FILTERS = ("jobs", "dtypes", "threads", "device")
DTYPES = ("float32", "bfloat16")
_PACKAGES = ("torch", "transformers", "peft")
_MOST_TIME = 1.02  # As a multiple of stock PyTorch's.


class Row(NamedTuple):
    architecture: str
    dtype: str
    lora: bool


def _measure(row: Row, rounds: int, tiny: bool, device: str) -> Record:
    from nonlin_bench.architectures.measure import measure

    gc.collect()  # The last row's patched model is a cycle.
    gc.freeze()  # Each weighing collects too, and need not visit the libraries again.
    try:
        return measure(*row, rounds, tiny, device)
    finally:
        gc.unfreeze()


def judged(record: Record) -> Record:
    """The record, with its target and a verdict."""
    met = record["seconds"]["nonlin"] <= _MOST_TIME * record["seconds"]["torch"]
    return record | {"most_time": _MOST_TIME, "verdict": "met" if met else "missed"}


def _records(
    rows: Sequence[Row], thread_counts: Sequence[int], rounds: int, rehearse: bool, device: str
) -> Iterator[Record]:
    spawn, where = multiprocessing.get_context("spawn"), "cpu" if rehearse else device
    for threads in thread_counts:
        with ProcessPoolExecutor(1, spawn, start_worker_with_huge_pages, (threads,)) as worker:
            for row in rows:
                record = row._asdict() | {"threads": threads, "device": device}
                record |= worker.submit(_measure, row, rounds, rehearse, where).result()
                record = report.with_ratios(record)
                yield record if rehearse else judged(record)


def plan(args: argparse.Namespace) -> Plan:
    user = "the architectures suite"
    options.require(user, *_PACKAGES)
    device, *others = args.device or ["cpu"]
    if others or (device == "cuda" and not (args.rehearse or options.has_gpu())):
        raise argparse.ArgumentError(None, f"{user} takes one --device that is present")
    dtypes = [dtype for dtype in args.dtypes or DTYPES if dtype in DTYPES]
    names = [name for name in args.jobs or ARCHITECTURES if name in ARCHITECTURES]
    rows = list(itertools.starmap(Row, itertools.product(names, dtypes, (False, True))))
    threads = args.threads or [int(nonlin.info()["threads"])]
    records = _records(rows, threads, args.rounds, args.rehearse, device)
    versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
    return Plan(rows * len(threads), records, versions)


def _change(counts: Mapping[str, int]) -> str:
    return f"{counts['torch'] / MI:.1f} → {counts['nonlin'] / MI:.1f}"


def _cells(record: Record) -> dict[str, str]:
    cells = {"job": record["architecture"], "dtype": record["dtype"]}
    cells |= {"trains": "LoRA" if record["lora"] else "all", "threads": str(record["threads"])}
    cells["timed"] = f"{record['timed']} {record['unit']}"
    cells |= {side: report.duration(seconds) for side, seconds in record["seconds"].items()}
    cells |= {"speed": f"{record['ratios']['torch']:.2f}x", "weighed": str(record["weighed"])}
    cells["peak MiB"] = _change(record["peak_bytes"])
    cells["saved MiB"] = _change(record["saved_bytes"])
    return cells | ({"verdict": record["verdict"]} if "verdict" in record else {})


def table(results: Record) -> str:
    rows = results["rows"]
    lines = [report.heading(results), ""]
    lines += ["Forward and backward, stock and patched: above 1x, the patched model is faster."]
    lines += [f"The target is at most {_MOST_TIME}x the stock time.", ""]
    lines += [*report.columns([_cells(row) for row in rows]), ""]
    lines += dict.fromkeys(f"{row['architecture']}: {row['title']}, {row['note']}." for row in rows)
    if verdicts := [row["verdict"] for row in rows if "verdict" in row]:
        return "\n".join([*lines, f"{verdicts.count('met')} of {len(verdicts)} targets met."])
    return "\n".join([*lines, f"{len(rows)} rows rehearsed. They ran small, on the CPU."])
