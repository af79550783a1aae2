"""``python -m crispflow``."""

from crispflow.cli import main

main()
