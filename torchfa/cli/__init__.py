"""The `torchfa` command."""

import io
import sys
import warnings
from collections.abc import Sequence

import torchfa
from torchfa.cli.console import complain, is_leader
from torchfa.cli.parser import build_parser

_EXPECTED = (ValueError, OSError, torchfa.NonFiniteError)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a label's letters
    options = build_parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", torchfa.ConvergenceWarning)  # the summary says it
            warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
            options.run(options)
    except KeyboardInterrupt as interruption:
        complain(str(interruption) or "stopped.")
        return 130
    except Exception as error:
        if options.traceback:
            raise
        if not isinstance(error, _EXPECTED):
            complain(f"{type(error).__name__}: {error} (--traceback shows where)")
        elif is_leader() or not isinstance(error, ValueError):  # bad input is so for every process
            complain(str(error))
        return 1
    return 0
