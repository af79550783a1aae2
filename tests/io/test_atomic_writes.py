import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from PIL import Image

import crispflow as cf
from crispflow.io.files import atomic, write_text
from crispflow.io.videos import video_writer

resource = pytest.importorskip("resource")

NOISE = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)


def through_atomic(save):
    def write(path):
        with atomic(path) as partial:
            save(partial)

    return write


def write_video(path):
    with video_writer(path, fps=25) as append:
        append(NOISE)
        append(255 - NOISE)


WRITERS = {
    **{f"image.{kind}": lambda path: cf.write_image(path, NOISE) for kind in ("png", "jpg", "tif", "bmp", "webp")},
    **{f"edges.{kind}": lambda path: cf.write_edges(path, NOISE[..., 0]) for kind in ("png", "npy", "f32")},
    **{f"flow.{kind}": lambda path: cf.write_flow(path, NOISE[..., :2]) for kind in ("flo", "png", "npy")},
    **{f"video.{kind}": write_video for kind in ("mp4", "mkv", "avi")},
    "labels.bin": lambda path: cf.write_edge_labels(path, NOISE.T > 99),
    "matches.txt": lambda path: cf.write_matches(path, cf.Matches.from_rows(NOISE.reshape(-1, 4))),
    "tree.npz": lambda path: cf.write_hierarchy(path, cf.Hierarchy([[0, 1]], [[0, 1]], [0.5])),
    "tree.mat": lambda path: cf.write_hierarchy(path, cf.Hierarchy([[0, 1]], [[0, 1]], [0.5])),
    "numpy.raw": through_atomic(NOISE.tofile),
    "pillow.jpg": through_atomic(Image.fromarray(NOISE).save),
    "torch.pt": through_atomic(lambda path: torch.save(torch.tensor(NOISE), path)),
}


@contextmanager
def room_for(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_is_an_error_and_keeps_the_old_file(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    old = path.read_bytes()
    for size in (0, len(old) // 3, len(old) - 5):
        with pytest.raises(OSError, match=name), room_for(size):
            WRITERS[name](path)
        assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == old


def test_a_rerun_clears_what_a_killed_run_left_of_the_same_output(tmp_path):
    code = (
        "import os; from crispflow.io.files import atomic\n"
        f"with atomic({str(tmp_path / 'a.txt')!r}) as a, atomic({str(tmp_path / 'b.txt')!r}) as b:\n"
        "    a.write_text('half of a'); b.write_text('half of b'); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    write_text(tmp_path / "a.txt", "a")
    assert {path.read_text() for path in tmp_path.iterdir()} == {"a", "half of b", ""}
    write_text(tmp_path / "b.txt", "b")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.txt", "b.txt"]


def test_two_writers_of_one_file_do_not_mix(tmp_path):
    with atomic(tmp_path / "a.txt") as partial:
        partial.write_text("slow")
        write_text(tmp_path / "a.txt", "quick")
        assert (tmp_path / "a.txt").read_text() == "quick"
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slow"]


def test_an_error_names_the_file_that_had_it(tmp_path):
    with pytest.raises(OSError, match="inner"), atomic(tmp_path / "outer.txt"), room_for(1):
        write_text(tmp_path / "inner.txt", "text")
