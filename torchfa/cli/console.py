"""What the command prints."""

import os
import sys


def is_leader() -> bool:
    """Whether this is the process that prints and writes; under torchrun, one of several."""
    return os.environ.get("RANK", "0") == "0"


def say(text: str) -> None:
    if is_leader():
        print(text, flush=True)


def complain(text: str) -> None:
    print("torchfa:", *text.splitlines(), file=sys.stderr)
