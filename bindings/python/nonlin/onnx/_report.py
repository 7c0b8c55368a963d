"""What a rewrite moved, and what it left."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True)
class RewriteEntry:
    """A node, or a subgraph that computes one activation.

    Attributes:
        name: The node's name, or that of its output if it has none. Of a subgraph, its last node's.
        source: The op types that it is made of.
        op: The nonlin op that does its work; empty if there is none.
        reason: Why it was left; empty if it was moved.
    """

    name: str
    source: tuple[str, ...]
    op: str
    reason: str = ""


@dataclass
class RewriteReport:
    """The activations of a model. Printing it gives a summary."""

    moved: list[RewriteEntry] = field(default_factory=list)
    left: list[RewriteEntry] = field(default_factory=list)

    def __str__(self) -> str:
        lines = []
        for title, entries in (("Moved", self.moved), ("Left", self.left)):
            lines.append(f"{title}: {len(entries)}")
            groups = Counter((entry.source, entry.op, entry.reason) for entry in entries)
            for (source, op, reason), count in groups.items():
                target = f" as {op}" if op else ""
                cause = f": {reason}" if reason else ""
                lines.append(f"  {count} x {'+'.join(source)}{target}{cause}")
        return "\n".join(lines)
