"""The training suite, on tiny sizes. No test here judges a time."""

import json
import subprocess
import sys

import pytest
import torch

import nonlin.torch
from nonlin_bench import report
from nonlin_bench.timing import Runner
from nonlin_bench.training import jobs, plain, suite
from nonlin_bench.training.measure import check_agreement, measure
from nonlin_bench.training.memory import saved_bytes
from nonlin_bench.training.sparse import BANDWIDTH
from nonlin_bench.training.targets import TARGETS


def bench(*options):
    command = [sys.executable, "-m", "nonlin", "bench", *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("name", TARGETS)
def test_every_row_agrees_with_pytorch_and_is_measured(name):
    record = measure(name, rounds=1, tiny=True)
    assert min(record["seconds"].values()) > 0
    assert record["seconds"]["torch"] == min(
        record["stock_versions"].values(), default=record["seconds"]["torch"]
    )
    if TARGETS[name].fewer_bytes:
        assert record["saved_bytes"]["nonlin"] < record["saved_bytes"]["torch"]
    assert not nonlin.torch.is_enabled()
    assert torch.backends.mkldnn.enabled


# The compiler gets SiLU as PyTorch's own, a small tanh is left, and decoding records nothing.
UNSEEN = ("fun", "ena", "lm-comp", "silu-", "policy-tanh", "lm-decoding")


@pytest.mark.parametrize("name", [n for n in TARGETS if not n.startswith(UNSEEN)])
def test_only_nonlins_side_of_a_training_row_runs_nonlin(name):
    def runs_nonlin(version):
        with torch.autograd.profiler.profile() as profile:
            version.runner.call()
        return any("nonlin" in event.name.lower() for event in profile.function_events)

    job = jobs.build(name, tiny=True)
    assert runs_nonlin(job.ours)
    assert not any(map(runs_nonlin, job.stock.values()))


@pytest.mark.parametrize(
    ("plain_form", "op", "params"),
    [(form, nonlin.soft_threshold, {}) for form in plain.SOFT_THRESHOLDS.values()]
    + [(form, nonlin.jumprelu, {"bandwidth": BANDWIDTH}) for form in plain.JUMPS.values()],
)
def test_the_plain_versions_compute_the_same_thresholds(plain_form, op, params):
    torch.manual_seed(0)
    x, threshold, grad = torch.randn(500, 7), torch.rand(7), torch.randn(500, 7)
    expected = [op(x, threshold, **params), *op.backward(grad, x, threshold, **params)]
    y = plain_form(x.requires_grad_(), threshold.requires_grad_())
    torch.testing.assert_close([y, *torch.autograd.grad(y, (x, threshold), grad)], expected)


def test_the_models_keep_the_path_that_the_released_examples_import():
    from nonlin.bench.training import sparse

    assert sparse.BANDWIDTH == BANDWIDTH


def test_saved_bytes_are_those_that_the_graph_keeps():
    x = torch.ones(1000, requires_grad=True)
    assert saved_bytes(lambda: (x + 1 + 1).sum()) == 4
    assert saved_bytes(lambda: (x + 1).sin().sin().sum()) == 8004
    assert saved_bytes(lambda: nonlin.torch.functional.silu(x).sin().sum()) == 4004


@pytest.mark.parametrize("wrong", [1.01, torch.nan])
def test_a_version_that_disagrees_is_not_timed(wrong):
    ours, stock = (Runner(int, lambda x=x: [torch.tensor(x)]) for x in (wrong, 1.0))
    with pytest.raises(RuntimeError, match="differ from PyTorch's"):
        check_agreement(ours, stock)


@pytest.mark.parametrize(
    ("speed", "fewer", "verdict"), [(1.6, 0.5, "met"), (1.5, 0.9, "missed"), (3, 0.4, "missed")]
)
def test_a_row_must_meet_both_of_its_targets(speed, fewer, verdict):
    record = {"job": "physics-silu", "threads": 1, "size": "", "adopted_by": "patch"}
    record |= {"seconds": {"torch": speed, "nonlin": 1}, "stock_versions": {}, "speed": speed}
    record |= {"saved_bytes": {"torch": 1, "nonlin": 1 - fewer}, "fewer_bytes": fewer}
    table = suite.table(report.environment({}) | {"rows": [suite.judged(record)]})
    assert f"1.60x, 50% {verdict:>8}" in table
    assert f"{int(verdict == 'met')} of 1 targets met." in table


def test_a_rehearsal_prints_rows_and_no_verdict(tmp_path):
    file = tmp_path / "rows.json"
    done = bench("--suite=training", "--rehearse", "--rounds=1", "--jobs=lista", f"--json={file}")
    assert (done.returncode, done.stderr) == (0, "")
    assert "tuned Function" in done.stdout
    (row,) = json.loads(file.read_text())["rows"]
    assert row["speed"] == row["seconds"]["torch"] / row["seconds"]["nonlin"]
    assert "verdict" not in row


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--jobs=lista"], "needs --suite training"),
        (["--suite=training", "--ops=elu"], "not --ops"),
    ],
)
def test_options_of_another_suite_are_refused(options, message):
    done = bench(*options)
    assert done.returncode == 2
    assert message in done.stderr
