"""Starting the labelling page for a folder of images."""

import secrets
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path

from crispflow.io.annotations import FORMATS, AnnotationWriter, common_folder
from crispflow.io.annotations.photographs import absolute
from crispflow.io.annotations.reading import find_data_set, formats_in
from crispflow.io.files import PathLike, write_text
from crispflow.io.frames import read_frames
from crispflow.io.images import IMAGE_SUFFIXES, write_image
from crispflow.io.outputs import claiming, require_folder
from crispflow.labelling.store import LabelStore
from crispflow.labelling.workshop import Workshop
from crispflow.pipelines.segmentation import SegmentationPipeline
from crispflow.runs.jobs import Inputs, as_paths, named_images
from crispflow.types import InputError, IntensityRange, choose
from crispflow.types.instances import as_names
from crispflow.types.intensities import as_intensity_range


def label(
    images: Inputs,
    output: PathLike,
    pipeline: SegmentationPipeline,
    *,
    format: str | None = None,
    class_names: Sequence[str] = (),
    intensity_range: IntensityRange = None,
    port: int = 0,
    browser: bool = True,
    announce: Callable[[str], object] = print,
) -> None:
    """Serve the labelling page on 127.0.0.1, until Ctrl-C. It needs the extra ``label``.

    Args:
        images: files, or folders of them; or one video, whose frames are first written into the data set's folder.
        output: the data set, which may exist: its folder, a COCO ``.json`` file or YOLO's ``.yaml``.
        pipeline: answers clicks, snaps outlines and finds objects. Its detector also drives the tracker.
        format: ``coco``, ``coco-polygons``, ``labelme`` or ``yolo``; by default the set's own, or else ``coco``.
        class_names: classes to offer, besides the set's own.
        intensity_range: that of `read_image`. By default each deep image is stretched over its own.
        port: 0 takes a free one.
        browser: open the page.
        announce: gets the link, once the server listens.
    """
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise InputError("the labelling page needs the extra label: pip install 'crispflow[label]'")
    import uvicorn

    from crispflow.labelling.routes import application

    if pipeline.detector is None:
        raise InputError("the labelling page needs a detector, not a folder of maps")
    if port not in range(2**16):
        raise InputError(f"expected a port from 0 to 65535, got {port!r}")
    (path, format), bounds = _data_set(Path(output), format), as_intensity_range(intensity_range)
    inputs = as_paths(images)
    for missing in (each for each in inputs if not each.exists()):
        raise InputError(f"{missing}: no such file or folder")
    folder = path.parent if path.suffix.lower() in (".json", ".yaml", ".yml") and not path.is_dir() else path
    if len(inputs) == 1 and inputs[0].is_file() and inputs[0].suffix.lower() not in IMAGE_SUFFIXES:
        inputs = [_written_frames(inputs[0], folder / "images" / inputs[0].stem, bounds)]
    root = common_folder([each if each.is_dir() else each.parent for each in inputs])
    files = list(map(absolute, named_images(inputs, folder)))
    store, names = (
        LabelStore(absolute(path), absolute(folder), format, root),
        [each.relative_to(root).as_posix() for each in files],
    )
    # A set that cannot be read or added to is refused here, and not at the first edit.
    store.check(files[0])
    token, workshop = secrets.token_urlsafe(24), Workshop(files, names, store, pipeline, as_names(class_names), bounds)
    with closing(workshop), socket.create_server(("127.0.0.1", port)) as listener:
        # Without this, each answer would wait 40 ms for the one before it to be acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = listener.getsockname()[1]
        app, link = application(workshop, token, port), f"http://127.0.0.1:{port}/{token}/"
        config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=3)
        announce(link)
        with _opened_in_browser(link) if browser else nullcontext(), suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _data_set(output: Path, format: str | None) -> tuple[Path, str]:
    """The file or folder of the set that is there, or else of a new one, and its format."""
    if format is not None:
        choose(FORMATS, format, "annotation format")
    held = formats_in(output) if output.is_dir() else []
    if output.is_file() and output.stat().st_size:
        held = [find_data_set(output)[1]]
    if held and (format is None or format.partition("-")[0] in held):
        return find_data_set(output, format)
    if held:
        raise InputError(f"{output}: this holds {held[0]} annotations, not {format}; leave out the format")
    file = AnnotationWriter(output, format := format or "coco").file
    if file != output:
        require_folder(output)
    return file or output, format


def _written_frames(video: Path, folder: Path, intensity_range: IntensityRange) -> Path:
    """Annotations are of image files. Those of an earlier start are kept, if they are of the same video."""
    frames = read_frames(video, intensity_range=intensity_range)
    paths = [folder / f"frame_{number:06d}.jpg" for number in range(len(frames))]
    source, digest = folder / "source.sha256", frames.digest()
    if source.is_file() and source.read_text() != digest:
        raise InputError(f"{folder}: these are the frames of another video of this name; choose another output")
    if not (source.is_file() and all(map(Path.is_file, paths))):
        with claiming([*paths, source], [video]):
            for path, frame in zip(paths, frames, strict=True):
                write_image(path, frame)
            write_text(source, digest)
    return folder


@contextmanager
def _opened_in_browser(link: str) -> Iterator[None]:
    """Through a private file, since other users can read a command's arguments. Sandboxed browsers see no /tmp."""
    with tempfile.TemporaryDirectory(prefix="crispflow-label-", dir=Path.home()) as folder:
        page = Path(folder, "open.html")
        page.write_text(f'<meta http-equiv="refresh" content="0;url={link}"><a href="{link}">crispflow label</a>')
        # A browser in the terminal would not return until it is closed.
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        yield
