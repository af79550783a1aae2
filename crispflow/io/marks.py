"""Telling the files that a run of ours wrote, and that nobody has changed since, from all others.

A PNG carries its mark inside. Most other formats have no room for one, so a hidden list in their folder has each
file's name and checksum. A mark names the file's series: the frames of one run over a clip, or none.
"""

import json
import os
import zlib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from crispflow.io.cache import file_digest

LIST_NAME = ".crispflow-outputs"
SERIES_LENGTH = 16
NO_SERIES = "0" * SERIES_LENGTH
_FORMAT_VERSION = 1
# By the case of its letters this chunk is private, optional, and dropped by any editor that changes the picture.
_CHUNK_TYPE = b"cfRN"
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"


def mark(partial: Path, final: Path, series: str) -> None:
    """Mark a finished file, before it takes the name ``final``. A run that is killed thus leaves none unmarked."""
    if _is_png(final):
        with partial.open("r+b") as file:
            file.seek(-len(_PNG_END), os.SEEK_END)
            file.write(_png_ending(series))
        return
    entry = {"format_version": _FORMAT_VERSION, "name": final.name, "sha256": file_digest(partial), "series": series}
    # Appending lets several runs share a folder. The newline comes first, so that a cut line spoils no other.
    with final.with_name(LIST_NAME).open("a", encoding="ascii") as listing:
        listing.write("\n" + json.dumps(entry))


class Marks:
    """The marks of the files in one folder."""

    def __init__(self, folder: Path) -> None:
        self._listed: dict[str, dict[str, str]] = defaultdict(dict)
        listing = folder / LIST_NAME
        for line in listing.read_bytes().splitlines() if listing.is_file() else ():
            # A line that cannot be read vouches for nothing, so its file is kept.
            with suppress(ValueError, KeyError, TypeError):
                entry = json.loads(line)
                self._listed[entry["name"]][entry["sha256"]] = entry["series"]

    def series(self, path: Path) -> str | None:
        """The series of a file of ours, which may be `NO_SERIES`; None for anybody else's."""
        if not _is_png(path):
            return self._listed[path.name].get(file_digest(path)) if path.name in self._listed else None
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - len(_png_ending(NO_SERIES))))
            ending = file.read()
        series = ending.partition(_CHUNK_TYPE)[2][1 : 1 + SERIES_LENGTH].decode("latin-1")
        return series if ending == _png_ending(series) else None


def _is_png(path: Path) -> bool:
    return path.suffix.lower() == ".png"


def _png_ending(series: str) -> bytes:
    payload = bytes([_FORMAT_VERSION]) + series.encode("latin-1")
    chunk = _CHUNK_TYPE + payload
    return len(payload).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + _PNG_END
