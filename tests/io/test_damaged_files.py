import struct
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import crispflow as cf
from crispflow.types import limits

SAMPLES = Path(__file__).parents[1] / "samples"
FLOW = partial(cf.write_flow, flow=np.ones((2, 3, 2)))
FORMATS = {
    "a.flo": (FLOW, cf.read_flow),
    "a.pfm": (FLOW, cf.read_flow),
    "a.txt": (lambda path: path.write_text("x1,y1,x2,y2\n1,2,3.5,4\n"), cf.read_matches),
    "a.bin": (
        partial(cf.write_edge_labels, edges=np.ones((4, 2, 3))),
        partial(cf.read_edge_labels, shape=(2, 3), count=4),
    ),
    "a.json": (partial(cf.write_proposals, proposals=cf.Proposals.from_masks([np.tri(3)])), cf.read_proposals),
    "a.npz": (partial(cf.write_hierarchy, hierarchy=cf.Hierarchy([[0, 1]], [[0, 1]], [0.5])), cf.read_hierarchy),
}


@pytest.mark.parametrize("name", FORMATS)
def test_damage_gives_a_value_or_an_error_that_names_the_file(tmp_path, rng, name):
    (write, read), path, refusals = FORMATS[name], tmp_path / name, []
    write(path)
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for turn in range(150):
        content = whole[: rng.integers(1, len(whole)) if turn % 3 == 0 else None].copy()
        content[rng.integers(len(content), size=2)] = rng.integers(256, size=2)
        path.write_bytes(content.tobytes())
        try:
            read(path)
        except cf.InputError as error:
            refusals.append(str(error))
    assert len(refusals) > 40 and all(message.startswith(str(path)) for message in refusals)


def test_a_huge_picture_is_refused_by_its_header(tmp_path, refused):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 13_000, 13_000, 8, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    assert "150 megapixels" in refused("edges", tmp_path / "a.png", "-o", tmp_path / "out", "-d", "sobel")


def test_an_archive_that_unpacks_too_far_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_BYTES", 100)
    with pytest.raises(cf.InputError, match="unpacks to"):
        cf.read_proposals(SAMPLES / "proposals-1.npz")


def test_a_full_disk_harms_no_earlier_output(tmp_path, monkeypatch):
    def half_written(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    FLOW(tmp_path / "a.flo")
    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(OSError, match=r"No space.*a\.flo"):
        cf.write_flow(tmp_path / "a.flo", np.zeros((2, 3, 2)))
    assert [path.name for path in tmp_path.iterdir()] == ["a.flo"] and cf.read_flow(tmp_path / "a.flo").all()
