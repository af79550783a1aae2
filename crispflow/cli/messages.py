"""Errors and warnings as the command line shows them."""

import sys


def say(kind: str, message: object) -> None:
    """One unwrapped line on stderr."""
    print(f"{kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)
