"""Runs a step's commands side by side, under a time limit."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

# After an interrupt, a command has this long to print what it has.
GRACE_SECONDS = 5


@dataclass(frozen=True)
class Command:
    arguments: Sequence[object]
    environment: Mapping[str, object] = field(default_factory=dict)
    harmless_status: int = 0  # An exit status that counts as 0.


@dataclass(frozen=True)
class Step:
    name: str
    commands: Sequence[Command] = ()
    # From the commands' output: whether it shows success, and a line that sums it up.
    judge: Callable[[str], tuple[bool, str]] = lambda _: (True, "")
    obstacle: str = ""  # Why it cannot run.


@dataclass(frozen=True)
class Outcome:
    name: str
    verdict: str  # "passed", "failed", "timed out" or "not run".
    seconds: float = 0
    summary: str = ""
    output: str = ""


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ends the command and all that it started."""
    for number in (signal.SIGINT, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(GRACE_SECONDS)


class Runner:
    """Stops, on leaving its `with` block, whatever still runs."""

    def __init__(self) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []
        self._threads = ThreadPoolExecutor(256)

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            if process.poll() is None:
                _stop(process)
        self._threads.shutdown()

    def _run_command(self, command: Command, limit: float) -> tuple[int | None, str]:
        """The exit status, or None past the limit, and the output."""
        environment = os.environ | {name: str(value) for name, value in command.environment.items()}
        arguments = list(map(str, command.arguments))
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                process = subprocess.Popen(
                    arguments,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                return 127, f"{error}\n"
            self._processes.append(process)
            try:
                status = process.wait(limit)
            except subprocess.TimeoutExpired:
                status = None
                _stop(process)
            status = 0 if status == command.harmless_status else status
            log.seek(0)
            return status, log.read() + (f"[exit status {status}]\n" if status else "")

    def _run_step(self, step: Step, limit: float) -> Outcome:
        if step.obstacle or limit <= 0:
            return Outcome(step.name, "not run", summary=step.obstacle or "no time was left")
        start = time.monotonic()
        results = list(self._threads.map(lambda c: self._run_command(c, limit), step.commands))
        # The report shows the output's end, so failures go last.
        results.sort(key=lambda result: (result[0] != 0, result[0] is not None))
        statuses = {status for status, _ in results}
        output = "".join(text for _, text in results)
        looks_right, summary = step.judge(output)
        if statuses - {0, None}:
            verdict = "failed"
        elif None in statuses:
            verdict = "timed out"
        else:
            verdict = "passed" if looks_right else "failed"
        return Outcome(step.name, verdict, time.monotonic() - start, summary, output)

    def run(self, steps: Sequence[Step], limit: float) -> list[Outcome]:
        """Runs the steps side by side, for at most `limit` seconds and the grace."""
        return list(self._threads.map(lambda step: self._run_step(step, limit), steps))
