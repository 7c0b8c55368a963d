"""The logic of tools/gpu-check: limits, verdicts, the report and the pack."""

import subprocess
import sys

import pytest

from gpu_check import command, pack, report, steps
from gpu_check.process import Command, Runner, Step

PASSED = "[  PASSED  ] 3 tests.\n"
CLEAN = "========= ERROR SUMMARY: 0 errors\n"


def shell(name, *scripts, **options):
    return Step(name, [Command(["sh", "-c", script]) for script in scripts], **options)


def test_each_step_gets_its_own_verdict():
    with Runner() as runner:
        outcomes = runner.run(
            [
                shell("slow", "echo begun; exec sleep 600"),
                shell("one shard fails", "echo cause; exit 3", "echo fine"),
                shell("all skipped", "echo '[  PASSED  ] 0 tests.'", judge=steps.judge_gtest),
                Step("no program", [Command(["/no/such/program"])]),
                Step("blocked", obstacle="why"),
                shell("good", "true", "true"),
            ],
            limit=2,
        )
        assert runner.run([shell("late", "true")], limit=0)[0].verdict == "not run"
    verdicts = [each.verdict for each in outcomes]
    assert verdicts == ["timed out", "failed", "failed", "failed", "not run", "passed"]
    assert outcomes[0].output == "begun\n"
    assert outcomes[1].output == "fine\ncause\n[exit status 3]\n"
    assert not any(report.succeeded([each], rehearsal=True) for each in outcomes[:-1])


@pytest.mark.parametrize(
    ("output", "clean"),
    [
        ((PASSED + CLEAN) * 2, True),
        (PASSED * 2 + CLEAN, False),
        (CLEAN * 2, False),
        (PASSED + CLEAN * 2 + "[  FAILED  ] 1 test, listed below:\n", False),
        (PASSED + CLEAN + "========= RACECHECK SUMMARY: 1 hazard displayed (0 errors)\n", False),
    ],
)
def test_every_sanitized_process_must_say_that_it_is_clean(output, clean):
    assert steps.judge_sanitizer(2, output)[0] == clean


def test_pytest_must_pass_something():
    assert steps.judge_pytest("..s\n2 passed, 1 skipped in 0.5s\n") == (True, "2 passed, 1 skipped")
    assert not steps.judge_pytest("s\n1 skipped in 61.0s (0:01:01)\n")[0]


def test_a_benchmark_whose_peer_broke_has_failed():
    end = "\n3 of 3 targets met.\n"
    assert steps.judge_benchmark("[1] torch: not timed" + end) == (True, "3 of 3 targets met")
    assert not steps.judge_benchmark("[1] torch.compile: failed: OSError" + end)[0]


@pytest.fixture
def fake_steps(monkeypatch):
    suites = ("benchmark", "end-to-end", "head", "architectures")
    for name in ("configure", "build", "suite", "python", "torch", "jax", *suites):
        step = shell(name, f"echo {name} says so; test {name} != suite")
        monkeypatch.setattr(steps.Check, name.replace("-", "_"), lambda _, step=step: step)
    monkeypatch.setattr(report, "describe", lambda *_: {})
    monkeypatch.setattr(command.signal, "signal", lambda *_: None)
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.setenv(name, "")


def test_a_failure_stops_no_later_step_and_is_reported(fake_steps, tmp_path):
    path = tmp_path / "new/report.md"
    assert command.main(["--rehearse", f"--report={path}"]) == 1
    text = path.read_text()
    for part in ("no GPU ran", "**failed**", "suite says so", "| memcheck | not run |"):
        assert part in text
    assert "| benchmark | passed |" in text
    assert "end-to-end says so" in text
    assert command.main(["--rehearse", f"--report={path}", "--steps=python,memcheck"]) == 0


@pytest.mark.parametrize("name", ["head", "architectures"])
def test_the_report_has_the_table_of_a_suite_that_is_asked_for(fake_steps, tmp_path, name):
    assert command.main(["--rehearse", f"--report={tmp_path / 'a.md'}", f"--steps={name}"]) == 0
    assert f"{name} says so" in (tmp_path / "a.md").read_text()


def test_without_a_gpu_only_a_rehearsal_starts(fake_steps, capsys):
    with pytest.raises(SystemExit):
        command.main([])
    assert "no GPU" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="the GPU check is for Linux")
def test_a_moved_pack_builds_with_its_own_mpfr(tmp_path):
    assert pack.gather(tmp_path / "made") < 16 << 20
    settings = pack.cmake_settings((tmp_path / "made").rename(tmp_path / "moved"))
    (tmp_path / "a.c").write_text("#include <mpfr.h>\nint main() { mpfr_t x; mpfr_init(x); }")
    options = [f"-I{settings['MPFR_INCLUDE_DIR']}", *settings["MPFR_LIBRARY"].split(";")]
    subprocess.run(["cc", "-MD", "a.c", *options], cwd=tmp_path, check=True)
    headers = next(tmp_path.glob("*.d")).read_text()
    assert "moved/include/mpfr.h" in headers
    assert "moved/include/gmp.h" in headers
