"""The spelling and the layout that the writers share."""

import textwrap


def pascal_case(name: str) -> str:
    """leaky_relu gives LeakyRelu."""
    return "".join(word.capitalize() for word in name.split("_"))


def wrap(text: str, first: str, rest: str) -> str:
    """Lines of code with these prefixes. A no-break space keeps a type beside its name."""
    lines = textwrap.wrap(
        text, 100, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )
    return "".join(line.replace("\xa0", " ") + "\n" for line in lines)


def table(header: list[str], rows: list[list[str]]) -> str:
    """In Markdown."""
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines
    )
