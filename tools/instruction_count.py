"""Counts the instructions that a kernel spends on an element, from its SASS.

The count is that of one path through the kernel: of those that call nothing and repeat nothing,
the shortest that does all the arithmetic and all the 16-byte stores. A kernel that sums is counted
by one round of its loop over tiles.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

_INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(@!?\w+ )?([\w.]+)([^;]*);")
_STORE = "STG.E.128"
_ARITHMETIC = rf"[FD](ADD|MUL|FMA)|FMNMX|MUFU|{_STORE}"
_LOCATING = r"SHF\.R\.U32\.HI \w+, RZ, U?R"  # A Divider's shift.
# By layout, the instructions that its path cannot go round.
_WORK = {
    "dense": re.compile(_ARITHMETIC),
    # Each packet has one weight, which is loaded alone.
    "channels": re.compile(rf"{_ARITHMETIC}|{_LOCATING}|LDG\.E(\.U16)? "),
    # All inputs go through shared memory.
    "transposed": re.compile(rf"{_ARITHMETIC}|{_LOCATING}|LDGSTS|LDS\S* R\d"),
}

# A forward pass or a first derivative, in float32 or 16 bits, by its demangled name.
_FORMULA = r"[\w:]*::(?P<formula>\w+)<float(?P<sign>, -1)?(?:, 1)?>"
_HOT = [
    re.compile(
        r"(?P<body>Map|Sum)Body<[\w:]*::(?P<family>Gated|Weighted)?(?P<pass>Forward|Backward)<"
        rf"(?P<gate>[\w:]*TimesWeight<)?{_FORMULA}(?(gate) ?>) ?"
        r"(?:, 1|, nonlin::TensorsOf<[\w:]*<float> >(?:, std::integer_sequence<int[, \d]*>)? ?)?"
        r">, \d, (?P<size>[24])\b"
    ),
    re.compile(
        rf"RowBody<[\w:]*::RowPass<[\w:]*<float>, {_FORMULA}, \(nonlin_pass\)0>, (?P<size>[24]), 0u"
    ),
]
_WEIGHT_PER_ELEMENT = "Rrelu"


@dataclass(frozen=True)
class Hot:
    formula: str
    pass_name: str
    size: int  # Of an element, in bytes.
    # The tensors of the full size that it reads and writes.
    inputs: int
    outputs: int
    layout: str = "dense"
    sums: bool = False


def hot(name: str) -> Iterator[Hot]:
    """The kernel in each layout that is counted, if it is a hot one."""
    found = next(filter(None, (pattern.search(name) for pattern in _HOT)), None)
    if not found or found["formula"] == "LogSumExpValue":  # The count is by 16-byte stores.
        return
    body, family, gate = map(found.groupdict().get, ("body", "family", "gate"))
    formula = found["formula"] + " of -x" * bool(found["sign"])
    formula += ", weighted" if gate else ", gated" * (family == "Gated")
    pass_name, size = found.groupdict().get("pass", "Forward"), int(found["size"])
    data = 2 if gate or family == "Gated" or formula == _WEIGHT_PER_ELEMENT else 1
    inputs, outputs = (data, 1) if pass_name == "Forward" else (data + 1, data)
    kernel = Hot(formula, pass_name, size, inputs, outputs, sums=body == "Sum")
    if family == "Weighted" and formula != _WEIGHT_PER_ELEMENT:
        if kernel.sums or pass_name == "Forward":  # The other kernel skips the weights' gradients.
            yield replace(kernel, layout="channels")
    elif not kernel.sums:
        yield kernel
        if body and family != "Weighted":
            yield replace(kernel, layout="transposed")


class _Step(NamedTuple):
    place: int
    text: str  # The opcode and the operands.
    may_pass: bool  # Whether the next instruction may follow it.
    target: int | None  # Of a branch.


def _steps(sass: str) -> Iterator[_Step]:
    for place, condition, opcode, operands in _INSTRUCTION.findall(sass):
        ends = opcode.startswith(("BRA", "EXIT", "CALL", "RET"))
        target = int(operands.split()[-1], 16) if opcode.startswith("BRA") else None
        may_pass = bool(condition) or not ends or "," in operands
        yield _Step(int(place, 16), opcode + operands, may_pass, target)


def _loops(steps: Sequence[_Step]) -> list[range]:
    return [range(s.target, s.place + 1) for s in steps if s.target and s.target < s.place]


def _straight_path(steps: Sequence[_Step], work: re.Pattern[str]) -> tuple[int, int]:
    """Its instructions, and its 16-byte stores. It ends at an exit, or after the last step."""
    loops = _loops(steps[:-1])
    # From each address to the end: work (negated, so that the least is best), length and stores.
    best: dict[int | None, tuple[int, int, int] | None] = {}
    following: tuple[int, int, int] | None = (0, 0, 0)
    for step in reversed(steps):
        ways = [following] if step.may_pass or step is steps[-1] else []
        ways.append((0, 0, 0) if step.text.startswith("EXIT") else best.get(step.target))
        if following := min(filter(None, ways), default=None):
            done, length, stores = following
            # A loop's indexing is for edges and outer axes.
            looped = any(step.place in loop for loop in loops)
            done -= bool((_WORK["dense"] if looped else work).match(step.text))
            following = (done, length + 1, stores + step.text.startswith(_STORE))
        best[step.place] = following
    return following[1:] if following else (0, 0)


def per_element(sass: str, kernel: Hot) -> float:
    steps = list(_steps(sass))
    work = _WORK[kernel.layout]
    if kernel.sums:
        stores_at = [step.place for step in steps if step.text.startswith(_STORE)]
        storing = (loop for loop in _loops(steps) if any(place in loop for place in stores_at))
        tiles = max(storing, key=len, default=range(0))
        steps = [step for step in steps if step.place in tiles]
    instructions, stores = _straight_path(steps, work)
    return instructions * kernel.outputs * kernel.size / (16 * stores) if stores else float("nan")
