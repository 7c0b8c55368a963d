"""nonlin's command line."""

import argparse
import sys
from collections.abc import Sequence

from nonlin import _onnx_command as onnx
from nonlin.accuracy import command as accuracy
from nonlin.bench import command as bench

# A command is a module with a docstring, add_arguments(parser) and run(args).
_COMMANDS = {"accuracy": accuracy, "bench": bench, "onnx": onnx}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m nonlin", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        command.add_arguments(
            commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        )
    args = parser.parse_args(argv)
    try:
        return int(_COMMANDS[args.command].run(args))
    except argparse.ArgumentError as error:
        commands.choices[args.command].error(str(error))


if __name__ == "__main__":
    sys.exit(main())
