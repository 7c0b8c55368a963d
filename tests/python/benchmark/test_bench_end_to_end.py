"""The end-to-end suite, on tiny sizes. No test here judges a time."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from gpu_check.steps import judge_benchmark
from nonlin_bench import report
from nonlin_bench.end_to_end.targets import ROWS
from nonlin_bench.head.measure import measure
from nonlin_bench.head.suite import judged


def measured(name, *peers):
    return report.with_ratios(measure(ROWS[name], ["torch", *peers], rounds=1, tiny=True))


@pytest.mark.parametrize("name", ROWS)
def test_every_row_agrees_with_stock(name):
    record = measured(name)
    assert record["ratios"].keys() == {"torch"}
    assert record["peak_bytes"]["nonlin"] > 0


def test_a_step_is_timed_and_weighed_beside_the_compiled_one():
    record = measured("step-cnn", "torch.compile")
    assert list(record["peak_bytes"]) == ["nonlin", "torch", "torch.compile"], record["notes"]


def test_liger_gets_the_language_model_and_leaves_the_shared_rope(monkeypatch):
    calls = []
    liger = SimpleNamespace(
        _apply_liger_kernel_to_instance=lambda model, rope: calls.append((type(model), rope))
    )
    monkeypatch.setitem(sys.modules, "liger_kernel.transformers", liger)
    assert "liger" in measured("step-llama", "liger")["ratios"]
    assert [(kind.__name__, rope) for kind, rope in calls] == [("LlamaForCausalLM", False)]


@pytest.mark.parametrize(
    ("name", "ratio", "verdict"),
    [
        ("call-gelu-graph", 1 / 1.19, "met"),
        ("call-gelu-eager", 1 / 1.21, "missed"),
        ("step-llama", 1.01, "met"),
        ("step-llama", 0.99, "missed"),
    ],
)
def test_only_stocks_time_is_a_target(name, ratio, verdict):
    assert judged({"ratios": {"torch": ratio, "liger": 0.5}}, ROWS[name])["verdict"] == verdict


def test_a_rehearsal_passes_the_gpu_check():
    options = "--suite=end-to-end --rehearse --rounds=1 --jobs=call-gelu-graph,step-physics"
    command = [sys.executable, "-m", "nonlin", "bench", *options.split()]
    table = subprocess.check_output(command, text=True, timeout=300)
    assert judge_benchmark(table) == (True, "2 rows rehearsed")
