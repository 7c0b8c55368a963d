"""The manual's performance page, from the benchmark's results in docs/performance/."""

import statistics
from collections.abc import Iterator
from pathlib import Path

import speed_chart
import speed_cuda
import speed_results
from schema import Op
from speed_results import BASELINES, BEST_PEER, Claim, Record, Results, Row
from text import table

_RESULTS = Path(__file__).resolve().parents[2] / "docs/performance"
_KI, _MI = 1 << 10, 1 << 20
_USUAL = {"size": 128 * _KI, "threads": 1, "layout": "contiguous", "sigma": 1}
_NOISE = 0.95  # Two timings of the same code differ by so much.
_NAMES = {"torch": "PyTorch", "onednn": "oneDNN", "onnxruntime": "ONNX Runtime", "jax": "JAX"}
_SECTIONS = (
    "Every op, in cache",
    "float16 and float64",
    "Double backward",
    "Layouts",
    "Wide, subnormal and NaN inputs",
    "Small calls and threads",
    "Large tensors",
)
_METHOD = """\
nonlin, a copy of the same bytes and the peers take short turns on the same inputs, and each one's
best turn counts. The best peer is the fastest one timed on that row, however inaccurate it is.
Timings on a shared machine drift, so trust the ratios. [The benchmark](benchmark.md) has the
method, and each peer's setup.
"""
_LEGEND = """\
Times are ns per element. Each other figure is that runner's time as a multiple of nonlin's: above
1×, nonlin is faster. The best peer is bold. A dash is a peer that cannot do the row, and a blank
one that was not run. † marks a peer that allocates its results, having no faster `out` kernel.
Unless a column says otherwise, a row has 128 Ki contiguous elements with σ = 1, on one thread.
"""


def _size(size: int) -> str:
    for unit, suffix in ((_MI, "Mi"), (_KI, "Ki")):
        if size % unit == 0:
            return f"{size // unit} {suffix}"
    return str(size)


def _times(ratio: float) -> str:
    return f"{ratio:.2f}×"


def _target(runner: str, least: float) -> str:
    return f"{least:.3g}× {_NAMES.get(runner, runner)}"


def _targets(claim: Claim) -> str:
    return " and ".join(_target(*each) for each in claim.targets)


def _judge(met: bool) -> str:
    return "met" if met else "**missed**"


def _count(verdicts: list[str]) -> list[str]:
    passed = sum(verdict in ("met", "at the limit") for verdict in verdicts)
    result = f"{passed} of {len(verdicts)} rows"
    if at_limit := verdicts.count("at the limit"):
        result += f", {at_limit} at the limit"
    whole = "missed" in verdicts or "unmeasured" not in verdicts
    return [result, _judge(passed == len(verdicts)) if whole else "unmeasured"]


def _means(results: Results) -> Iterator[list[str]]:
    for (suite, name), mean in results.means.items():
        members = (row for row in results.rows.values() if (suite, name) in row.means)
        if ratios := [ratio for row in members if (ratio := row.ratio(mean["runner"]))]:
            ratio, whole = statistics.geometric_mean(ratios), len(ratios) == mean["rows"]
            count = len(ratios) if whole else f"{len(ratios)} of {mean['rows']}"
            yield [
                name if suite == "peers" else f"`{suite}`: {name}",
                f"geometric mean {_target(mean['runner'], mean['least'])}",
                f"{_times(ratio)} over {count} rows",
                _judge(ratio >= mean["least"]) if whole else "not judged",
            ]


def _groups(results: Results) -> Iterator[list[str]]:
    groups: dict[tuple[str, str], list[str]] = {}
    for suite in speed_results.SUITES:
        for row in results.rows.values():
            if claim := row.claims.get(suite):
                label = (claim.group, f"each {_targets(claim)}")
                label = label if claim.group else (f"the `{suite}` suite", "each its own")
                groups.setdefault(label, []).append(row.verdict(claim))
    yield from ([*label, *_count(verdicts)] for label, verdicts in groups.items())


def _scaling(results: Results) -> Iterator[list[str]]:
    """Sets rows against nonlin's own time with fewer threads, or fewer elements."""
    for label, runner in (
        ("all threads against one", "one thread"),
        ("320 Mi against 32 Mi, per element", "at 32 Mi"),
    ):
        ratios = [ratio for row in results.rows.values() if (ratio := row.ratio(runner))]
        verdicts = ["met" if ratio >= _NOISE else "missed" for ratio in ratios]
        if verdicts:
            yield [label, f"no slower, within {1 - _NOISE:.0%}", *_count(verdicts)]


def _summary(results: Results) -> str:
    rows = [*_means(results), *_groups(results), *_scaling(results)]
    for label, records in (("extra memory", results.memory), ("training steps", results.training)):
        if verdicts := [record.get("verdict", "unmeasured") for record in records.values()]:
            rows.append([label, "each its own", *_count(verdicts)])
    return (
        "## Targets\n\nIn the `peers` suite, a row that reaches 90% of the copy's speed is at the "
        "limit, and passes.\nA mean takes every row's ratio as it is. "
        "Peers are always called from Python."
        f"\n\n{table(['Rows', 'Target', 'Result', 'Verdict'], rows)}"
    )


def _section(record: Record) -> str:
    tests = (
        record["dtype"] in speed_chart.DTYPES,
        not record["pass"].startswith("double"),
        record["layout"] == "contiguous",
        record["sigma"] == 1,
        record["size"] == _USUAL["size"] and record["threads"] == 1,
        record["size"] < _MI,
    )
    # The last way in which a row is unusual places it.
    return _SECTIONS[max((i + 1 for i, usual in enumerate(tests) if not usual), default=0)]


def _peer_cell(row: Row, name: str) -> str:
    note, ratio = row.record["notes"].get(name, ""), row.ratio(name)
    if ratio is None:
        if "differ" in note or note.startswith("failed"):
            return "differs" if "differ" in note else "failed"
        return "–" if note else ""
    cell = f"**{_times(ratio)}**" if ratio == row.ratio(BEST_PEER) else _times(ratio)
    return f"{cell}†" if note.startswith("allocates") else cell


def _verdict_cell(row: Row) -> str:
    verdicts = {claim: row.verdict(claim) for claim in row.claims.values()}
    missed = {
        _target(runner, least): None
        for claim, verdict in verdicts.items()
        for runner, least in claim.targets
        if verdict == "missed" and (row.ratio(runner) or least) < least
    }
    if missed:
        return f"**missed** {', '.join(missed)}"
    return next((v for v in ("unmeasured", "at the limit", "met") if v in verdicts.values()), "")


def _rows_table(rows: list[Row]) -> str:
    varied = [key for key, usual in _USUAL.items() if any(r.record[key] != usual for r in rows)]
    peers = list(dict.fromkeys(name for row in rows for name in row.peers))
    copies = [name for name in BASELINES if any(row.ratio(name) for row in rows)]
    lines = []
    for row in rows:
        record = row.record
        cells = [f"`{record['op']}`", record["pass"].replace("_", " "), record["dtype"]]
        cells += [_size(record[key]) if key == "size" else str(record[key]) for key in varied]
        cells.append(f"{record['ns_per_element']['nonlin']:.3f}")
        cells += [_times(ratio) if (ratio := row.ratio(name)) else "" for name in copies]
        lines.append([*cells, *(_peer_cell(row, name) for name in peers), _verdict_cell(row)])
    header = ["Op", "Pass", "Dtype", *("σ" if key == "sigma" else key.title() for key in varied)]
    header += [
        "nonlin, ns",
        *(name[0].upper() + name[1:] for name in copies),
        *(_NAMES.get(n, n) for n in peers),
    ]
    return table([*header, "Verdict"], lines)


def _training_cells(record: Record) -> list[str]:
    seconds, target = record["seconds"]["nonlin"], record.get("target", {})
    wanted = [f"{target['speed']:.3g}×"] if target else []
    wanted += [f"{target['fewer_bytes']:.0%}"] if target.get("fewer_bytes") else []
    return [
        f"`{record['job']}`",
        str(record["threads"]),
        f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs",
        _times(record["speed"]),
        f"{record['fewer_bytes']:.0%}" if "fewer_bytes" in record else "",
        ", ".join(wanted),
        _judge(record["verdict"] == "met") if target else "",
    ]


def _other_tables(results: Results) -> Iterator[str]:
    if results.training:
        header = ["Job", "Threads", "nonlin", "PyTorch", "Fewer saved bytes", "Target", "Verdict"]
        yield (
            "## Training steps\n\nWhole steps of [these models](benchmark.md#the-training-suite), "
            "against stock PyTorch.\n\n"
            + table(header, list(map(_training_cells, results.training.values())))
        )
    if results.memory:
        rows = [
            [
                *(f"`{r['op']}`", _size(r["size"]), f"{r['mib_per_thread']:.3f}"),
                *(f"under {r['limit']:g}", _judge(r["verdict"] == "met")),
            ]
            for r in results.memory.values()
        ]
        header = ["Op", "Size", "MiB per thread", "Target", "Verdict"]
        yield f"## Extra memory\n\nThe peak beyond inputs and outputs.\n\n{table(header, rows)}"


def _setting(results: Results) -> str:
    documents = results.documents.values()
    first = next(iter(documents))
    info = first["nonlin"]
    versions = {
        f"{_NAMES.get(name, name)} {version}": None
        for document in documents
        for name, version in document["peers"].items()
    }
    return (
        f"Measured on {first['cpu']} ({info['isa'].upper()}, {info['threads']} threads), with "
        f"nonlin {info['version']}.\nPeers: {', '.join(versions) or 'none'}.\n"
    )


def _commands(results: Results) -> str:
    lines = [
        document.get("command", f"python -m nonlin bench --suite {name[:-5].partition('-')[0]}")
        + f" --json docs/performance/{name}\n"
        for name, document in results.documents.items()
    ]
    return f"## Measuring it again\n\n```sh\n{''.join(lines)}python tools/generate\n```\n"


def pages(directory: Path) -> dict[str, str]:
    results = speed_results.load(directory)
    if not results.documents:
        return {}
    sections: dict[str, list[Row]] = {title: [] for title in _SECTIONS}
    for row in results.rows.values():
        sections[_section(row.record)].append(row)
    files = {}
    parts = ["<!-- Generated by `python tools/generate` from performance/. Do not edit. -->\n"]
    parts += ["# Performance\n", _setting(results), _METHOD]
    if charted := [row for row in sections[_SECTIONS[0]] if row.peers]:
        files["docs/performance/chart.svg"] = speed_chart.draw(charted)
        parts.append("![Each op's speed beside the fastest peer's](performance/chart.svg)\n")
    parts += [_summary(results), _commands(results)]
    if results.rows:
        parts.append(f"## Every row\n\n{_LEGEND}")
    parts += [f"### {title}\n\n{_rows_table(rows)}" for title, rows in sections.items() if rows]
    parts += [*_other_tables(results), *speed_cuda.sections(directory)]
    return files | {"docs/performance.md": "\n".join(parts)}


def render(_ops: list[Op]) -> dict[str, str]:
    return pages(_RESULTS)
