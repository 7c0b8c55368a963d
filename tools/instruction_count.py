"""Counts the instructions that a kernel spends on an element of a dense tensor, from its SASS.

The count is that of one path through the kernel: of those that call nothing and repeat nothing,
the shortest that does all the arithmetic and all the 16-byte stores.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(@!?\w+ )?([\w.]+)([^;]*);")
_WORK = re.compile(r"[FD](ADD|MUL|FMA)|FMNMX|MUFU|STG\.E\.128")
# A forward pass or a first derivative, in float32 or 16 bits, by its demangled name.
_FORMULA = r"[\w:]*::(?P<formula>\w+)<float(?P<sign>, -1)?(?:, 1)?>"
_ONE_WEIGHT = r", nonlin::TensorsOf<[\w:]*<float> >(?:, std::integer_sequence<int, 0, 1>)? "
_HOT = [
    re.compile(
        r"MapBody<[\w:]*::(?:Gated|Weighted)?(?P<pass>Forward|Backward)"
        rf"<{_FORMULA} ?(?:, 1|{_ONE_WEIGHT})?>, \d, (?P<size>[24])\b"
    ),
    re.compile(
        rf"RowBody<[\w:]*::RowPass<[\w:]*<float>, {_FORMULA}, \(nonlin_pass\)0>, (?P<size>[24]), 0u"
    ),
]
_COLUMNS = [(name, size) for name in ("Forward", "Backward") for size in (2, 4)]


@dataclass(frozen=True)
class Hot:
    formula: str
    pass_name: str
    size: int  # Of an element, in bytes.
    outputs: int


def hot(name: str) -> Hot | None:
    found = next(filter(None, (pattern.search(name) for pattern in _HOT)), None)
    if not found or found["formula"] == "LogSumExpValue":  # The count is by 16-byte stores.
        return None
    formula = found["formula"] + " of -x" * bool(found["sign"]) + ", gated" * ("::Gated" in name)
    outputs = 2 if re.search("(Gated|Weighted)Backward", name) else 1
    return Hot(formula, found.groupdict().get("pass", "Forward"), int(found["size"]), outputs)


def _straight_path(sass: str) -> tuple[int, int]:
    """Its instructions, and its 16-byte stores."""
    # From each address to an exit: work (negated, so that the least is best), length and stores.
    best: dict[int, tuple[int, int, int] | None] = {}
    following: tuple[int, int, int] | None = None
    for place, condition, opcode, operands in reversed(_INSTRUCTION.findall(sass)):
        ends = opcode.startswith(("BRA", "EXIT", "CALL", "RET"))
        ways = [following] if condition or not ends or "," in operands else []
        if opcode == "EXIT":
            ways.append((0, 0, 0))
        elif opcode.startswith("BRA"):
            ways.append(best.get(int(operands.split()[-1], 16)))
        if following := min(filter(None, ways), default=None):
            work, length, stores = following
            stores += opcode.startswith("STG.E.128")
            following = (work - bool(_WORK.match(opcode)), length + 1, stores)
        best[int(place, 16)] = following
    return following[1:] if following else (0, 0)


def per_element(sass: str, kernel: Hot) -> float:
    instructions, stores = _straight_path(sass)
    return instructions * kernel.outputs * kernel.size / (16 * stores) if stores else float("nan")


def table(counts: dict[Hot, float]) -> Iterator[str]:
    cells = {(k.formula, k.pass_name, k.size): f"{count:.1f}" for k, count in counts.items()}
    heads = (f"{name.lower()} {8 * size}" for name, size in _COLUMNS)
    yield f"{'Instructions per element':26}" + "".join(f"{head:>13}" for head in heads)
    for formula in sorted({kernel.formula for kernel in counts}):
        row = (cells.get((formula, *column), "") for column in _COLUMNS)
        yield (f"{formula:26}" + "".join(f"{cell:>13}" for cell in row)).rstrip()
