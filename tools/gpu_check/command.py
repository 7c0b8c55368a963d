"""Builds nonlin for this machine's GPU, tests and times it there, and writes one report."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from gpu_check import pack, report
from gpu_check.process import GRACE_SECONDS, Outcome, Runner
from gpu_check.steps import Check

_ROOT = Path(__file__).resolve().parents[2]
_PACK = _ROOT / ".gpu-pack"
_BUILD = _ROOT / "build/gpu-check"

# Steps that run side by side, and their minutes on 16 cores. Time that a stage leaves goes to the
# next. A benchmark has the card to itself.
_STAGES = (
    (("configure",), 1),
    (("build",), 2.8),
    (("suite",), 1.7),
    (("python", "torch", "jax", "memcheck", "racecheck"), 1.9),
    (("benchmark",), 2.1),
    (("end-to-end",), 10),
    (("head",), 5),
    (("architectures",), 10),
)
_FEWEST_MINUTES = 9.5
_OPTIONAL = [name for names, _ in _STAGES[2:] for name in names]
_USUAL = [name for name in _OPTIONAL if name not in ("head", "architectures")]
_NEED_EVERY_OP = ("torch", "jax", "end-to-end", "head", "architectures")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tools/gpu-check", description=__doc__)
    add = parser.add_argument
    add("--pack", action="store_true", help=f"only gather the dependencies into {_PACK.name}/")
    add("--rehearse", action="store_true", help="use no GPU; the CPU stands in, on small sizes")
    add("--report", type=Path, default=_BUILD / "report.md", help="default: %(default)s")
    add("--minutes", type=float, help="the limit for it all (default: by the steps)")
    add(
        "--steps",
        default=",".join(_USUAL),
        help="after the build: head, architectures, or (default) %(default)s",
    )
    add("--ops", default="", help="build only these, such as elu,prelu (default: all)")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="default: the cores")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    start = time.monotonic()
    parser = _parser()
    args = parser.parse_args(argv)
    if args.pack:
        print(f"{_PACK} holds {pack.gather(_PACK) / 2**20:.1f} MiB; copy it with the repository.")
        return 0
    chosen = args.steps.split(",")
    if unknown := [name for name in chosen if name not in _OPTIONAL]:
        parser.error(f"--steps: {unknown[0]!r} is not one of {', '.join(_OPTIONAL)}")
    if not ((args.minutes is None or args.minutes > 0) and args.jobs > 0):
        parser.error("--minutes and --jobs must be positive")
    # So that CUDA and nvidia-smi mean the same card by one number.
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    if args.rehearse:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    index = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    card = report.find_card(index) if index else None
    if not (card or args.rehearse):
        parser.error("nvidia-smi shows no GPU; --rehearse runs what needs none")

    architecture = card.capability.replace(".", "") if card else "90"
    ops = [name for name in args.ops.split(",") if name]
    chosen = [name for name in chosen if not (ops and name in _NEED_EVERY_OP)]
    check = Check(_ROOT, _BUILD, _PACK, architecture, ops, args.jobs, args.rehearse, chosen)
    facts = report.describe(card, str(_ROOT)) | {"Ops": ", ".join(ops) or "all"}
    pending = ["configure", "build", *(name for name in _OPTIONAL if name in chosen)]
    stages = [(names, minutes) for names, minutes in _STAGES if set(names) & set(pending)]
    usual = sum(minutes for _, minutes in stages)
    seconds = 60 * (args.minutes or max(usual, _FEWEST_MINUTES))
    outcomes: list[Outcome] = []

    def write() -> None:
        args.report.parent.mkdir(parents=True, exist_ok=True)
        args.report.write_text(report.markdown(facts, outcomes, args.rehearse, pending))

    try:
        write()  # And after each stage, so that a run that is killed leaves a report.
    except OSError as error:
        parser.error(f"--report: {error}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # A background job ignores interrupts, and the steps would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with Runner() as runner:
        end = start - GRACE_SECONDS
        for names, minutes in stages:
            steps = [getattr(check, name.replace("-", "_"))() for name in names if name in pending]
            pending = [name for name in pending if name not in names]
            end += seconds * minutes / usual
            finished = runner.run(steps, end - time.monotonic())
            outcomes += finished
            _BUILD.mkdir(parents=True, exist_ok=True)
            for outcome in finished:
                (_BUILD / f"{outcome.name}.log").write_text(outcome.output)
            facts["Time"] = f"{time.monotonic() - start:.0f} s"
            write()
            for line in report.table(finished):
                print(line, flush=True)
    print(f"The report is {args.report}")
    return 0 if report.succeeded(outcomes, args.rehearse) else 1
