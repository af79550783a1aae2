"""The colours that stand for classes: VOC's, Cityscapes', and those in the table that CVAT exports."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crispflow.io.files import PathLike, reading
from crispflow.types import InputError
from crispflow.types.labels import CITYSCAPES_IDS, VOID

Colour = tuple[int, ...]

_TABLE_NAMES = ("labelmap.txt", "label_colors.txt")
_THREE_NUMBERS = re.compile(rb"\d[ \t,]+\d+[ \t,]+\d")
_NAME_FIRST = re.compile(r"(?P<name>.*?)\s*[:,;\s]\s*(?P<rgb>\d+\s*,\s*\d+\s*,\s*\d+)\s*(:.*)?")
_COLOUR_FIRST = re.compile(r"(?P<rgb>\d+\s+\d+\s+\d+)\s+(?P<name>.+)")


@dataclass(frozen=True)
class ColourTable:
    """Each colour's label, and the names of the labels 0, 1, ... if they are known.

    Attributes:
        is_made_up: no file or data set states these numbers, so they hold for one set of pictures only.
    """

    labels: dict[Colour, int]
    names: tuple[str, ...] = ()
    is_made_up: bool = False

    @property
    def palette(self) -> np.ndarray:
        """``(N, 3)`` uint8: the first colour of each label."""
        palette = np.zeros((max(self.labels.values()) + 1, 3), np.uint8)
        for colour, label in reversed(self.labels.items()):
            palette[label] = colour
        return palette


def _voc_palette() -> np.ndarray:
    """VOC's colour map: a label's bits go to red, green and blue in turn, from their highest bit down."""
    bits = np.arange(256)[:, None] >> np.arange(9) & 1
    return (bits.reshape(256, 3, 3) << np.array([[7], [6], [5]])).sum(axis=1).astype(np.uint8)


VOC_PALETTE = _voc_palette()
VOC_COLOURS = ColourTable({tuple(colour): label for label, colour in enumerate(VOC_PALETTE.tolist())})
_CITYSCAPES_SCORED = (
    *((128, 64, 128), (244, 35, 232), (70, 70, 70), (102, 102, 156), (190, 153, 153), (153, 153, 153)),
    *((250, 170, 30), (220, 220, 0), (107, 142, 35), (152, 251, 152), (70, 130, 180), (220, 20, 60), (255, 0, 0)),
    *((0, 0, 142), (0, 0, 70), (0, 60, 100), (0, 80, 100), (0, 0, 230), (119, 11, 32)),
)
_CITYSCAPES_IGNORED = (
    *((0, 0, 0), (111, 74, 0), (81, 0, 81), (250, 170, 160), (230, 150, 140), (180, 165, 180), (150, 100, 100)),
    *((150, 120, 90), (0, 0, 90), (0, 0, 110)),
)
CITYSCAPES_COLOURS = ColourTable(
    {**dict(zip(_CITYSCAPES_SCORED, CITYSCAPES_IDS, strict=True)), **dict.fromkeys(_CITYSCAPES_IGNORED, VOID)}
)


def find_colour_table(mask: PathLike) -> Path | None:
    """The table in a mask's folder, or in one of the two above it."""
    candidates = (folder / name for folder in Path(mask).absolute().parents[:3] for name in _TABLE_NAMES)
    # Object detectors keep a bare list of names in a file of the same name.
    return next((path for path in candidates if path.is_file() and _THREE_NUMBERS.search(path.read_bytes())), None)


def read_colour_table(path: PathLike) -> ColourTable:
    """From lines of ``name:R,G,B`` or ``R G B name``. The background is 0, and the others count in their order.

    The background is the class of that name, or else black. A class named void or ignore is 255, unless it is black.
    """
    with reading(path, "a table of colours") as file:
        names: dict[Colour, str] = {}
        for number, text in enumerate(file.read_text(encoding="utf-8-sig").splitlines(), 1):
            line = text.strip()
            if not line or line.startswith("#"):
                continue
            match = _NAME_FIRST.fullmatch(line) or _COLOUR_FIRST.fullmatch(line)
            colour = tuple(map(int, re.findall(r"\d+", match["rgb"]))) if match else ()
            if not match or max(colour) > 255:
                raise InputError(f"line {number}: expected name:R,G,B with values up to 255, got {line[:60]!r}")
            if colour in names:
                raise InputError(f"line {number}: {match['name']} has the colour of {names[colour]}")
            names[colour] = match["name"]
        if not 0 < len(names) < VOID:
            raise InputError(f"expected 1 to {VOID - 1} lines of name:R,G,B, got {len(names)}")
    background = next((colour for colour, name in names.items() if name.lower() == "background"), (0, 0, 0))
    ignored = [colour for colour, name in names.items() if name.lower() in ("void", "ignore", "ignored")]
    classes = [background, *(colour for colour in names if colour != background and colour not in ignored)]
    labels = dict.fromkeys([tuple(VOC_PALETTE[VOID].tolist()), *ignored], VOID)
    labels.update({colour: label for label, colour in enumerate(classes)})
    return ColourTable(labels, tuple(names.get(colour, "background") for colour in classes))
