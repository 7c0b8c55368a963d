"""The recorded results, and the page that is made from them."""

import json
import shutil
import xml.etree.ElementTree as ET

import pytest

import speed_page
import speed_results
from nonlin.__main__ import main


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(speed_page.RESULTS, tmp_path / "performance")


def add_file(folder, name, **changes):
    results = json.loads((folder / "peers.json").read_text()) | changes
    (folder / name).write_text(json.dumps(results))


@pytest.mark.parametrize(
    ("ratio", "verdict", "line"),
    [
        (0.5, "met", "| 0.50× JAX |  |"),
        (1.1, "missed", "| 1.10× JAX | 2× PyTorch |"),
        (0.96, "met", None),
    ],
)
def test_a_later_file_replaces_a_row_and_a_lost_one_is_listed(folder, ratio, verdict, line):
    rows = speed_results.load(folder).rows("peers")
    row = next(row for row in rows if (row["op"], row["dtype"]) == ("mish", "float32"))
    row |= {"ratios": {"torch": 1.5, "jax": ratio}, "targets": {"torch": 2}, "verdict": verdict}
    add_file(folder, "peers-more.json", rows=[row])
    results = speed_results.load(folder)
    assert len(results.rows("peers")) == len(rows)
    page = speed_page.pages(results)["docs/performance.md"]
    listed = [each for each in page.splitlines() if each.startswith("| `mish` forward")]
    assert listed == ([f"| `mish` forward | float32 {line}"] if line else [])


def test_the_rows_of_defined_ops_are_shown_once_they_are_recorded(folder):
    def page():
        return speed_page.pages(speed_results.load(folder))["docs/performance.md"]

    for path in folder.glob("defined*"):
        path.unlink()
    assert "## Defined" not in page()
    row = {"threads": 1, "device": "cpu", "seconds": {"nonlin": 0.02}, "verdict": "missed"}
    op = {"name": "defined-acon", "built_in": "snake", "ratios": {"torch": 4, "built-in": 0.4}}
    op["targets_met"] = {"3.5× torch": True, "0.5× built-in": False}
    step = {"job": "dac", "speed": 1.2, "fewer_bytes": 0.5, "target": {"speed": 1}}
    onnx = {"line": {"model": "Kokoro", "threads": "2"}, "speed": 1.01, "target": 1.05}
    add_file(folder, "defined.json", cpu="another", rows=[row | op])
    add_file(folder, "defined-models.json", rows=[row | step | {"verdict": "met"}, row | onnx])
    assert "another (" in page()
    assert {
        "| `defined-acon` | 20 ms | 4.00× PyTorch, 0.40× `snake` | **0.5× built-in** |",
        "| `dac`, a training step | 20 ms | 1.20× PyTorch, with 50% less memory held |  |",
        "| Kokoro, rewritten, 2 threads | 20 ms | 1.01× ONNX Runtime | **1.05×** |",
    } <= set(page().splitlines())


def test_the_rows_of_the_head_are_shown_once_they_are_recorded(folder):
    def page():
        return speed_page.pages(speed_results.load(folder))["docs/performance.md"]

    for path in folder.glob("head*"):
        path.unlink()
    assert "## The head" not in page()
    row = {"name": "log-prob", "threads": 2, "tokens": 2048, "seconds": {"nonlin": 0.02}}
    row |= {"peak_bytes": {"nonlin": 2**19, "torch": 2**30}, "verdict": "missed"}
    on_cpu = {"device": "cpu", "ratios": {"torch": 9}, "targets_met": {"10× torch": False}}
    on_gpu = {"device": "cuda", "ratios": {"copy": 0.95, "liger": 2}, "targets_met": {"a": True}}
    on_cpu["resident_bytes"] = {"nonlin": 2**24, "torch": 2**25}
    on_gpu["resident_bytes"] = {"nonlin": None, "torch": None}
    add_file(folder, "head-cuda.json", rows=[row | on_gpu])
    add_file(folder, "head-linear.json", cpu="another", rows=[row | on_cpu])
    assert "another (" in page()
    assert [line for line in page().splitlines() if "`log-prob`" in line] == [
        "| `log-prob`, 2 threads | 2,048 | 20 ms | 9.00× PyTorch | 0.50 / 1,024 | 16 / 32 "
        "| **10× torch** |",
        "| `log-prob`, GPU | 2,048 | 20 ms | 0.95× a copy, 2.00× Liger | 0.50 / 1,024 |  |  |",
    ]


def test_an_architecture_has_one_line_for_its_four_setups(folder):
    def page():
        return speed_page.pages(speed_results.load(folder))["docs/performance.md"]

    for path in folder.glob("architectures*"):
        path.unlink()
    assert "## Architectures" not in page()
    row = {"title": "Qwen3", "note": "1 layer", "weighed": 2048, "unit": "tokens", "device": "cpu"}
    row |= {"peak_bytes": {"torch": 2**30, "nonlin": 2**29}, "most_time": 1.02}
    row["saved_bytes"] = {"torch": 100, "nonlin": 60}
    met = {"dtype": "float32", "lora": False, "ratios": {"torch": 1.1}, "verdict": "met"}
    missed = {"dtype": "bfloat16", "lora": True, "ratios": {"torch": 0.9}, "verdict": "missed"}
    add_file(folder, "architectures.json", rows=[row | missed, row | met])
    assert (
        "| Qwen3 | 1 layer; 2,048 tokens | 1.10×<br>1,024 → 512<br>−40% |  |  "
        "| **0.90×, missed**<br>1,024 → 512<br>−40% |"
    ) in page().splitlines()


def test_the_chart_has_a_mark_for_each_row_of_the_ops_part():
    chart = ET.fromstring(speed_page.render([])["docs/performance/chart.svg"])
    rows = json.loads((speed_page.RESULTS / "peers.json").read_text())["rows"]
    forward = [row for row in rows if row["pass"] == "forward"]
    assert len(chart.findall("{*}circle")) == len(forward) + 1  # The key has one.


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("rows.json", {}, "must start with a suite"),
        ("peers-more.json", {"unfinished": True}, "stopped early"),
        ("peers-more.json", {"cpu": "another"}, "several machines"),
    ],
)
def test_results_that_would_mislead_are_refused(folder, name, changes, message):
    add_file(folder, name, **changes)
    with pytest.raises(SystemExit, match=message):
        speed_results.load(folder)


@pytest.mark.parametrize("name", ["cuda.json", "peers-large.json"])
def test_a_missing_file_is_noticed(folder, name):
    (folder / name).unlink()
    with pytest.raises(SystemExit, match="no r"):
        speed_page.pages(speed_results.load(folder))


@pytest.mark.parametrize("path", sorted(speed_page.RESULTS.glob("*.json")), ids=lambda p: p.name)
def test_the_command_shows_every_recorded_verdict(capsys, path):
    assert main(["bench", "--show", str(path)]) == 0
    lines = capsys.readouterr().out.splitlines()
    shown = [line for line in lines if line.endswith(("  met", " missed")) and "mean" not in line]
    assert len(shown) == sum("verdict" in row for row in json.loads(path.read_text())["rows"])
