"""Small results on disk, by the contents of all that decides them."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crispflow.io.files import write_text
from crispflow.version import __version__


@dataclass(frozen=True)
class Memory:
    """A folder of JSON files, each written whole or not at all; with no folder, nothing is kept."""

    folder: Path | None

    def __call__(self, key: Any, compute: Callable[[], Any]) -> Any:
        """``compute()`` as JSON would return it. With a ``key`` of None it is not kept."""
        if self.folder is None or key is None:
            return json.loads(_text(compute()))
        path = self.folder / f"{hashlib.sha256(_text([__version__, key]).encode()).hexdigest()}.json"
        # A missing or damaged entry is simply computed again.
        with suppress(OSError, ValueError):
            return json.loads(path.read_bytes())
        text = _text(compute())
        write_text(path, text)
        return json.loads(text)


def _text(value: Any) -> str:
    return json.dumps(value, default=lambda array: array.tolist(), separators=(",", ":"))
