"""The peers suite, and the oneDNN peer. No test needs oneDNN."""

import dataclasses
import json
import math
import os

import pytest

from nonlin.__main__ import main
from nonlin_bench.kernels import case, measure, peers, report
from nonlin_bench.kernels.case import KI, Case
from nonlin_bench.kernels.peers import onednn, onednn_install
from nonlin_bench.kernels.suites import SUITES
from nonlin_bench.kernels.work import Work

ROWS = {row.case: row for row in SUITES["peers"](1)}
GELU = Case("gelu", "forward", "float32", 128 * KI, 1)


def record(each, **times):
    return report.timed(ROWS[each], measure.Result({"nonlin": 1.0, "copy": 0.25} | times))


def test_the_suite_has_two_passes_of_every_op_in_two_dtypes():
    ops = [row.case.variant for row in ROWS.values() if row.part == "ops"]
    assert sorted(ops) == sorted(case.variants() * 4)
    assert all("torch.compile" in row.compared for row in ROWS.values() if row.part == "ops")
    for mean in {row.mean for row in ROWS.values()} - {None}:
        assert mean.rows == sum(row.mean == mean for row in ROWS.values())


@pytest.mark.parametrize(
    ("times", "verdict"),
    [
        ({"torch": 3, "jax": 1.21}, "met"),
        ({"torch": 3, "jax": 1.19}, "missed"),
        ({"torch": 0.5, "copy": 0.91}, "met"),
        ({}, "unmeasured"),
    ],
)
def test_a_row_is_judged_by_its_fastest_peer_or_the_copy(times, verdict):
    assert record(GELU, **times)["verdict"] == verdict


@pytest.mark.parametrize(
    "change",
    [
        {"sigma": math.nan},
        {"sigma": 1e-40},
        *({"layout": name} for name in (*case.ALLOCATING, case.FROM_C)),
        {"variant": "softmax", "pass_name": "double_backward_from_output"},
        {"variant": "softmax", "pass_name": "backward_from_output", "layout": "broadcast"},
    ],
)
def test_unusual_rows_are_timed(change):
    result = measure.time_case(dataclasses.replace(GELU, size=512, **change), ["torch"], 1)
    assert "torch" in result.best, result.notes


def test_a_part_runs_alone_and_records_its_command(tmp_path):
    options = "--suite peers --parts matrix --ops silu --sizes 64 --peers none --rounds 1"
    assert main(["bench", *options.split(), "--json", str(tmp_path / "peers.json")]) == 1
    results = json.loads((tmp_path / "peers.json").read_text())
    assert [row["verdict"] for row in results["rows"]] == ["unmeasured"] * 4
    assert results["command"] == f"python -m nonlin bench {options}"


@pytest.mark.parametrize(("major", "version"), [(2, None), (3, "3.13.4")])
def test_onednn_is_found_by_its_prefix(monkeypatch, tmp_path, major, version):
    header = tmp_path / "include/oneapi/dnnl/dnnl_version.h"
    header.parent.mkdir(parents=True)
    numbers = {"MAJOR": major, "MINOR": 13, "PATCH": 4}
    header.write_text("".join(f"#define DNNL_VERSION_{k} {v}\n" for k, v in numbers.items()))
    runtime = tmp_path.resolve() / "lib/libstdc++.so.6"
    runtime.parent.mkdir()
    runtime.touch()
    monkeypatch.setattr(os, "environ", {"DNNLROOT": str(tmp_path)})
    onednn_install.preload_in_workers()
    assert peers.version("onednn") == (version or "unknown")
    assert ("DNNLROOT" in peers.missing("onednn")) == (version is None)
    assert os.environ.get("LD_PRELOAD") == (version and str(runtime))


@pytest.mark.parametrize(
    ("variant", "pass_name", "algorithm"),
    [
        ("gelu:tanh", "backward", "eltwise_gelu_tanh"),
        ("sigmoid", "backward_from_output", "eltwise_logistic_use_dst_for_bwd"),
        ("log_softmax", "backward_from_output", "softmax_log"),
    ],
)
def test_onednn_gets_the_algorithm_of_the_pass(variant, pass_name, algorithm):
    work = Work(Case(variant, pass_name, "float32", 64, 1))
    assert onednn.algorithm(onednn.TABLE[work.name], work) == algorithm
