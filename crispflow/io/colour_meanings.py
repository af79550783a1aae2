"""Deciding once, for a set of palette and RGB pictures, which colour is which label."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from crispflow.io.label_colours import CITYSCAPES_COLOURS, VOC_COLOURS, Colour, ColourTable
from crispflow.io.stored_labels import StoredLabels
from crispflow.types import InputError
from crispflow.types.labels import VOID
from crispflow.types.soft_masks import Fading

Holds = Literal["classes", "regions", "objects"]
# A picture gives its palette's indices, the greys that it shows, or the labels of its colours in a table.
Reading = Literal["indices", "greys", "table"]

UNKNOWN_COLOURS = "these colours are not VOC's or Cityscapes', and no labelmap.txt beside the masks lists them all"
TABLE_OPTION = "colours= or --colours names a table with lines of name:R,G,B"

_BLACK, _WHITE, _VOC_GREY = (0, 0, 0), (255, 255, 255), (128, 128, 128)


@dataclass
class ColourSurvey:
    """The colours of a set's pictures.

    Attributes:
        listed: the table that the user named, or that lies beside the files.
        pictures: each one's form, and the colour of each index that it uses.
        borders: how many pictures have each colour along most of their border.
    """

    holds: Holds
    listed: ColourTable | None
    pictures: list[tuple[str, dict[int, Colour]]] = field(default_factory=list)
    palettes: set[bytes] = field(default_factory=set)
    borders: Counter[Colour] = field(default_factory=Counter)
    fading: Fading = field(default_factory=Fading)
    has_colour: bool = False
    marks_void: bool = False

    def add(self, stored: StoredLabels) -> None:
        """Count one picture, unless its unknown colours blend, which is an error."""
        if stored.form == "rgb" and not stored.is_grey and not self._known_table(set(stored.colours.values())):
            stored.require_flat_colours()
        colours, values = stored.colours, stored.values
        self.pictures.append((stored.form, colours))
        border = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
        self.borders[colours[int(np.bincount(border).argmax())]] += 1
        self.has_colour |= not stored.is_grey
        if stored.form == "palette":
            self.palettes.add(stored.palette.tobytes())
            self.marks_void |= len(stored.palette) > VOID and tuple(stored.palette[VOID]) not in (_BLACK, _WHITE)
            if stored.is_grey:
                self.fading.add(stored.greys, {grey for grey, _, _ in colours.values()} - {0})

    def rgb_reading(self) -> Reading:
        """RGB pictures are greys if none has colour, and no table lists them."""
        painted = self._colours("rgb")
        if painted - {_BLACK} == {_VOC_GREY} and not self._is_listed(painted):
            warnings.warn(
                "an RGB mask of black and the grey 128 is read as VOC's colours, in which it is 7", stacklevel=2
            )
            return "table"
        return "table" if self.has_colour or self._is_listed(painted) else "greys"

    def palette_reading(self) -> Reading:
        """Palette pictures give their indices, unless the colours say more, since optimisers reorder palettes."""
        palettes = [colours for form, colours in self.pictures if form == "palette"]
        if any(len(set(colours.values())) < len(colours) for colours in palettes):
            return "indices"
        pairs, shown = {pair for colours in palettes for pair in colours.items()}, self._colours("palette")
        if self._is_listed(shown):
            return "table"
        if not self.has_colour:
            if all(index == colour[0] for index, colour in pairs) or self.fading.is_soft or self.fading.is_faint:
                return "greys"
            if shown <= {_BLACK, _WHITE}:
                return "indices" if pairs <= {(0, _BLACK), (1, _WHITE)} else "greys"
            if self.holds != "objects":
                raise InputError(
                    "the greys of the palette differ from its indices, and either may be the labels; "
                    "pass colours='greys' or 'indices', or --colours greys or indices"
                )
        drawn = [colour for _, colour in pairs if colour != _BLACK]
        is_reordered = len(self.palettes) > 1 and len(set(drawn)) < len(drawn)
        has_moved_canvas = self.holds == "objects" and any(
            colour == self._canvas() and self.borders[colour] and index not in (0, VOID) for index, colour in pairs
        )
        return "table" if is_reordered or has_moved_canvas or self._colours("rgb") & set(drawn) else "indices"

    def table(self, forms: list[str]) -> ColourTable:
        """One table for the pictures of these forms: a known one, or else their colours numbered from 1."""
        by_picture = [sorted(colours.values()) for form, colours in self.pictures if form in forms]
        in_order = list(dict.fromkeys(colour for colours in by_picture for colour in colours))
        if known := self._known_table(set(in_order)):
            return known
        canvas = self._canvas()
        if self.holds == "classes":
            raise InputError(f"{UNKNOWN_COLOURS}; {TABLE_OPTION}, or save class numbers")
        if self.holds == "objects" and canvas not in in_order:
            raise InputError(f"no colour is black or white, so any may be the background; {TABLE_OPTION}")
        # An object that first appears in a later frame must not renumber the others.
        others = [colour for colour in (in_order if self.holds == "objects" else sorted(in_order)) if colour != canvas]
        return ColourTable({colour: label for label, colour in enumerate([canvas, *others])}, is_made_up=True)

    def _colours(self, *forms: str) -> set[Colour]:
        return {colour for form, colours in self.pictures if form in forms for colour in colours.values()}

    def _is_listed(self, colours: set[Colour]) -> bool:
        return self.listed is not None and self.listed.labels.keys() >= colours

    def _known_table(self, colours: set[Colour]) -> ColourTable | None:
        # One colour alone, such as the pure red of a rider, does not make a street scene.
        streets = CITYSCAPES_COLOURS if self.holds != "objects" and len(colours - {_BLACK}) > 1 else None
        return next(
            (each for each in (self.listed, VOC_COLOURS, streets) if each and each.labels.keys() >= colours), None
        )

    def _canvas(self) -> Colour:
        """Black or white: the one along the borders of more pictures, or else the one that occurs."""
        shown = self._colours("rgb", "palette")
        return max((_BLACK, _WHITE), key=lambda colour: (self.borders[colour], colour in shown))
