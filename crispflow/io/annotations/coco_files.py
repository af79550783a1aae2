"""COCO annotation files (Lin et al. 2014), whoever wrote them: their checks, their photographs, their objects."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from crispflow.io.annotations.data_sets import StoredImage, StoredObject, as_shape, own_record
from crispflow.io.coco import by_image, decode, is_crowd, segmentation_of
from crispflow.types import InputError, naming

# As crispflow, Roboflow, Label Studio, and COCO itself and CVAT name the file.
USUAL_FILES = ("annotations.json", "_annotations.coco.json", "result.json", "annotations/instances_*.json")


def annotation_files(folder: Path) -> list[Path]:
    """The files of a folder that are named as COCO data sets are."""
    return sorted(file for pattern in (*USUAL_FILES, "*/_annotations.coco.json") for file in folder.glob(pattern))


def is_coco(content: Any) -> bool:
    """Whether JSON has the shape of an annotation file."""
    return isinstance(content, dict) and isinstance(content.get("images"), list)


class CocoFile:
    """The checked content of an annotation file.

    Attributes:
        images: each image's fields, by its id. ``files`` has its ``file_name``, and ``entries`` its annotations.
        classes: each category's name by its id, in the order of those.
        is_ours: we started the file, and so named its images.
        recorded_folder: where the photographs were when we last wrote the file.
    """

    def __init__(self, path: Path, content: Any) -> None:
        if not is_coco(content):
            raise InputError("expected a COCO data set, with images and annotations")
        for part, keys in (("images", ("id", "width", "height")), ("categories", ("id", "name"))):
            if any(entry.get(key) is None for entry in content.get(part, []) for key in keys):
                raise InputError(f"expected each of the {part} to have {', '.join(keys)}")
        self.path, self.record = path, own_record(content.get("info"))
        self.is_ours = not content["images"] or self.record.get("made_file", bool(self.record))
        self.recorded_folder = path.parent / self.record["image_folder"] if "image_folder" in self.record else None
        self.images = {image["id"]: image for image in content["images"]}
        if len(self.images) < len(content["images"]):
            raise InputError("two images have the same id")
        annotations = content.get("annotations", [])
        self.entries = by_image(annotations)
        for image_id in self.entries.keys() - self.images.keys():
            raise InputError(f"an annotation has the image_id {image_id!r}, which is not among the images")
        # Tools on Windows write its separator.
        self.files = {key: PurePosixPath(_file_name(image).replace("\\", "/")) for key, image in self.images.items()}
        names = {category_id(entry): str(category_id(entry)) for entry in annotations}
        names |= {category["id"]: str(category["name"]) for category in content.get("categories", [])}
        self.classes = dict(sorted(names.items()))
        self._times = Counter(file.name for file in self.files.values())

    def shape(self, key: Any) -> tuple[int, int]:
        """An image's ``(H, W)``."""
        with naming(self.files[key]):
            return as_shape(self.images[key]["height"], self.images[key]["width"])

    def photograph(self, key: Any, folder: Path) -> Path:
        """An image's path. Label Studio lists its server's folders, so a name that no other image has is enough."""
        file = self.files[key]
        if len(file.parts) == 1 or self._times[file.name] > 1 or (self.is_ours and folder == self.recorded_folder):
            return folder / file
        return next(filter(Path.is_file, (folder / file, folder / file.name)), folder / file)

    def image_folder(self, preferred: Path | None = None) -> Path | None:
        """The recorded folder if it has photographs, or else the usual place that has the most; None if none has."""
        recorded = self.recorded_folder
        if recorded and any((recorded / file).is_file() for file in self.files.values()):
            return recorded
        here, split = self.path.absolute().parent, self.path.stem.rpartition("_")[2]
        places = [base / below for base in (here, here.parent) for below in ("", "images", split, f"images/{split}")]
        best = self.fullest(places)
        best = [place for place in best if preferred and place.samefile(preferred)] or best
        if len(best) > 1:
            raise InputError(f"the photographs may be those in {best[0]} or in {best[1]}; name their folder as images=")
        return best[0] if best else None

    def fullest(self, places: Sequence[Path]) -> list[Path]:
        """The folders that hold the most of the photographs, and then the most under their whole names."""
        counts, seen = {}, set()
        for place in filter(Path.is_dir, dict.fromkeys(places)):
            found = {key: path for key in self.files if (path := self.photograph(key, place)).is_file()}
            # Absolute names and links lead from several folders to the same files.
            if found and (first := next(iter(found.values())).resolve(), len(found)) not in seen:
                seen.add((first, len(found)))
                counts[place] = len(found), sum(path == place / self.files[key] for key, path in found.items())
        return [place for place, count in counts.items() if count == max(counts.values())]

    def stored_images(self, folder: Path | None) -> Iterator[StoredImage]:
        """Each image with its objects. ``folder`` holds the photographs; by default they are looked for."""
        folder, names = folder or self.image_folder() or self.recorded_folder, tuple(self.classes.values())
        for key in self.images:
            shape = self.shape(key)
            objects = [self.stored_object(entry, shape, index) for index, entry in enumerate(self.entries.get(key, []))]
            yield StoredImage(self.photograph(key, folder or self.path.parent), shape, objects, names)

    def stored_object(self, entry: dict[str, Any], shape: tuple[int, int], index: int = 0) -> StoredObject:
        """An annotation of an image of ``(H, W)``. Errors name its id, or else its ``index``."""
        with naming(f"annotation {entry.get('id', index)}"):
            draw = partial(decode, segmentation_of(entry, shape), shape)
        name, is_box = self.classes[category_id(entry)], not entry.get("segmentation")
        return StoredObject(draw, name, entry.get("score"), is_crowd(entry), is_box, entry)


def category_id(entry: dict[str, Any]) -> Any:
    """An annotation's category, which sets of one class may leave out."""
    return entry.get("category_id", 1)


def _file_name(image: dict[str, Any]) -> str:
    """LVIS has only the address of each photograph, which ends in its name."""
    return str(image.get("file_name") or image.get("coco_url", "").rpartition("/")[2] or image["id"])
