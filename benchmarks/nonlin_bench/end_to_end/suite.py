"""Chooses the end-to-end suite's rows. The head suite's code measures, judges and prints them."""

import argparse

from nonlin_bench import options
from nonlin_bench.end_to_end.targets import ROWS
from nonlin_bench.head import suite as head
from nonlin_bench.plan import Plan

FILTERS = ("jobs",)


def plan(args: argparse.Namespace) -> Plan:
    user = "the end-to-end suite"
    rows = {name: row for name, row in ROWS.items() if name in (args.jobs or ROWS)}
    has_steps = any(name.startswith("step") for name in rows)
    options.require(user, "torch", *["transformers"] * has_steps)
    if not (args.rehearse or options.has_gpu()):
        raise argparse.ArgumentError(None, f"{user} needs a GPU, or --rehearse")
    return head.plan_of(rows, "cuda", args)
