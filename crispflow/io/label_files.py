"""Reading a set of label files, such as a folder or a clip, with one table of colours and one coding."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.io.colour_meanings import TABLE_OPTION, ColourSurvey, Holds, Reading
from crispflow.io.files import PathLike
from crispflow.io.label_colours import ColourTable, find_colour_table, read_colour_table
from crispflow.io.label_turns import are_on_stored_pixels, upright_on
from crispflow.io.stored_labels import JPEG_SUFFIXES, StoredLabels, may_have_colours
from crispflow.types import InputError, naming
from crispflow.types.label_coding import LabelCoding, Void, as_label_values
from crispflow.types.labels import VOID


@dataclass(frozen=True, eq=False)
class LabelReader:
    """Reads any file of one set. `LabelFiles.of` makes it.

    Attributes:
        rgb: what the RGB pictures give.
        palette: what the palette pictures give.
        table: the label of each colour, if either gives that.
        on_stored_pixels: the labels were drawn without regard to their photographs' EXIF orientation.
    """

    rgb: Reading = "greys"
    palette: Reading = "indices"
    table: ColourTable | None = None
    on_stored_pixels: bool = False

    cacheable = True

    @property
    def identity(self) -> list[Any]:
        """Its part of a cache key."""
        return [self.rgb, self.palette, self.table and list(self.table.labels.items()), self.on_stored_pixels]

    def __call__(self, path: PathLike, photograph: PathLike | None = None) -> np.ndarray:
        """A file's ``(H, W)`` finite values, which lie upright on the ``photograph`` if that is named."""
        values = self.load(path, photograph)[0]
        with naming(path):
            return as_label_values(values)

    def load(self, path: PathLike, photograph: PathLike | None = None) -> tuple[np.ndarray, np.ndarray | None]:
        """A file's values, of any shape and unchecked, and the ``(N, 3)`` uint8 colours of its labels if it has any."""
        stored = StoredLabels.load(path)
        with naming(path):
            values, palette = self._values(stored)
        return upright_on(photograph, values, self.on_stored_pixels), palette

    def _values(self, stored: StoredLabels) -> tuple[np.ndarray, np.ndarray | None]:
        if stored.form == "numbers":
            return stored.values, None
        reading = self.rgb if stored.form == "rgb" else self.palette
        if reading == "indices":
            return stored.values, stored.palette
        if reading == "greys" and stored.is_grey:
            return stored.greys, None
        colours = stored.colours
        if self.table is None or not self.table.labels.keys() >= set(colours.values()):
            stored.require_flat_colours()
            raise InputError(f"it has colours that stand for no label; {TABLE_OPTION}")
        labels = np.zeros(len(stored.palette), np.int32 if self.table.is_made_up else np.uint8)
        labels[list(colours)] = [self.table.labels[colour] for colour in colours.values()]
        return labels[stored.values], self.table.palette


@dataclass(frozen=True, eq=False)
class LabelFiles(Sequence[np.ndarray]):
    """A set of label files, as a sequence of ``(H, W)`` values that are read at each use.

    A file that cannot be read takes no part in what is decided for the set, and is an error when its turn comes.

    Attributes:
        names: those of the labels 0, 1, ..., if a table lists them.
        are_labels: a palette or colours say that the files hold no soft masks.
        marks_void: they say that 255 is void, as VOC's palette does.
    """

    paths: tuple[Path, ...]
    read: LabelReader
    holds: Holds = "classes"
    names: tuple[str, ...] = ()
    are_labels: bool = False
    marks_void: bool = False

    @classmethod
    def of(
        cls,
        paths: Iterable[PathLike],
        holds: Holds = "classes",
        colours: PathLike | None = None,
        photographs: Iterable[PathLike | None] = (),
    ) -> "LabelFiles":
        """Decide what the files' colours mean.

        Args:
            holds: ``classes`` need numbers with a meaning, so unknown colours are an error. ``regions`` and
                ``objects`` take any: the black or white canvas is 0, and the other colours count from 1, by RGB
                value for regions and by first appearance for objects.
            colours: a table of colours, by default a ``labelmap.txt`` beside or above the first file; or
                ``indices`` or ``greys``, for what palette pictures give.
            photographs: each file's own, whose EXIF orientation the labels may have been drawn without.
        """
        files = tuple(map(Path, paths))
        if not files:
            return cls(files, LabelReader(), holds)
        stated: Any = colours if colours in ("indices", "greys") else None
        table_path = find_colour_table(files[0]) if stated or not colours else colours
        survey = ColourSurvey(holds, read_colour_table(table_path) if table_path else None)
        for path in filter(may_have_colours, files):
            with suppress(InputError):
                if (stored := StoredLabels.load(path)).form != "numbers":
                    survey.add(stored)
        with naming(_name_of(files)):
            readings = {"rgb": stated if stated == "greys" else survey.rgb_reading()}
            readings["palette"] = stated or survey.palette_reading()
            readings_in_use = {form: readings[form] for form, _ in survey.pictures}
            by_table = [form for form, reading in readings_in_use.items() if reading == "table"]
            table = survey.table(by_table) if by_table else None
        # A table that the user names is the only one, so a colour that it lacks is an error.
        table = survey.listed if table and colours and not stated else table
        read = LabelReader(readings["rgb"], readings["palette"], table, are_on_stored_pixels(files, photographs))
        are_labels = bool(set(readings_in_use.values()) - {"greys"}) and survey.has_colour
        marks_void = not table.is_made_up if table else survey.marks_void
        return cls(files, read, holds, survey.listed.names if survey.listed else (), are_labels, marks_void)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        return replace(self, paths=self.paths[index]) if isinstance(index, slice) else self.read(self.paths[index])

    def coding(self, void: Void = "auto", soft: bool | None = None) -> LabelCoding:
        """`LabelCoding.of` the files, with what their formats state. Among objects, only a palette makes 255 void."""
        if not soft:
            self.require_jpeg_masks()
        soft = soft if self.stated_soft is None else self.stated_soft
        usual: Void = VOID if self.marks_void else None if self.holds == "objects" else "auto"
        with naming(_name_of(self.paths)):
            coding = LabelCoding.of(self._readable(self.paths), usual if void == "auto" else void, soft)
        # Labels that count up to 255 may be shown in VOC's colours too.
        return replace(coding, void=None) if void == "auto" and VOID - 1 in coding.values else coding

    @property
    def stated_soft(self) -> bool | None:
        """Whether the files' format says that they are soft masks, as greys in a JPEG do, or labels, as colours do."""
        has_greys = any(((greys > 0) & (greys < 255)).any() for greys in self._readable(self._jpegs))
        return True if has_greys else False if self.are_labels else None

    def require_jpeg_masks(self) -> None:
        """Refuse JPEG files that hold classes: numbers, which are all dark, or greys that cover areas."""
        counts = np.zeros(256, np.int64)
        for greys in self._readable(self._jpegs):
            counts += np.bincount(greys.ravel(), minlength=256)
        if (counts[1:].any() and not counts[128:].any()) or counts[32:224].max() > counts.sum() / 50:
            advice = "save those as PNG, and for soft masks pass soft=True or --soft"
            raise InputError(f"{_name_of(self.paths)}: JPEG changes class numbers; {advice}")

    @property
    def _jpegs(self) -> list[Path]:
        return [path for path in self.paths if path.suffix.lower() in JPEG_SUFFIXES]

    def _readable(self, paths: Iterable[Path]) -> Iterator[np.ndarray]:
        for path in paths:
            with suppress(InputError):
                yield self.read(path)


def _name_of(paths: Sequence[Path]) -> Path | str:
    return paths[0] if len(paths) == 1 else paths[0].parent if paths else "the labels"
