"""The `inbetween` command. Each module adds its parser, and imports torch only when it runs."""

import argparse
import re
import sys
from collections.abc import Sequence

from ..errors import InbetweenError
from . import batch, curate, demo, evaluate, generate, import_, join, plan, settings, train

COMMANDS = (generate, batch, join, settings, demo, train, plan, import_, curate, evaluate)
OUT_OF_MEMORY = re.compile("out of memory|Invalid buffer size|DefaultCPUAllocator")
"""Only on CUDA does torch give that error a class of its own."""


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="inbetween", description="Make the video between two images.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        command.register(commands)
    args = parser.parse_args(argv)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # a pipe on Windows isn't UTF-8
    try:
        args.run(args)
    except (InbetweenError, OSError) as error:
        print(f"inbetween: {error}", file=sys.stderr)
        return 2
    except (RuntimeError, MemoryError) as error:
        if isinstance(error, RuntimeError) and not OUT_OF_MEMORY.search(str(error)):
            raise
        remedy = "Close other programs, give a smaller --work-size or --size, or name another --device."
        print(f"inbetween: There is not enough memory. {remedy}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
