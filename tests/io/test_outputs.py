import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

import crispflow as cf
from crispflow.io.marks import LIST_NAME
from crispflow.io.outputs import claiming

SUFFIXES = [".png", ".npy"]


def write(path, value=1.0):
    cf.write_edges(path, value * (np.arange(100).reshape(10, 10) == 0))


def write_as_run(path, value=1.0, **options):
    with claiming([path], **options):
        write(path, value)


def write_frames(folder, numbers, value, suffix, **options):
    frames = [folder / f"frame_{number}{suffix}" for number in numbers]
    with claiming([], frames=frames, **options):
        for frame in frames:
            write(frame, value)


def values(folder):
    return {path.stem[6:]: round(float(cf.read_edges(path).strength.max()), 1) for path in folder.glob("frame_*")}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_run_replaces_its_own_files_even_in_a_copy_of_their_folder(tmp_path, suffix):
    write_as_run(tmp_path / f"first/a{suffix}")
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    write_as_run(tmp_path / f"copy/a{suffix}", 0.0)
    assert cf.read_edges(tmp_path / f"copy/a{suffix}").strength.max() == 0


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("was_ours", [False, True])
def test_other_peoples_files_and_edits_need_overwrite(tmp_path, suffix, was_ours):
    path = tmp_path / f"a{suffix}"
    if was_ours:
        write_as_run(path)
    write(path, 0.2)
    before = path.read_bytes()
    with pytest.raises(cf.InputError, match="--overwrite"), claiming([tmp_path / "new.png", path]):
        pytest.fail("the refusal must come before the work")
    assert path.read_bytes() == before
    write_as_run(path, overwrite=True)
    assert path.read_bytes() != before


def test_overwrite_never_replaces_an_input(tmp_path):
    write(tmp_path / "a.png")
    with pytest.raises(cf.InputError, match="this is an input"):
        write_as_run(tmp_path / "a.png", inputs=[tmp_path / "a.png"], overwrite=True)


def test_a_marked_png_opens_elsewhere_and_has_nothing_beside_it(tmp_path):
    write_as_run(tmp_path / "a.png")
    assert cv2.imread(str(tmp_path / "a.png"), 0).sum() == np.array(Image.open(tmp_path / "a.png")).sum() == 255
    Image.open(tmp_path / "a.png").verify()
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]


def test_a_cut_line_in_the_list_spoils_no_other(tmp_path):
    (tmp_path / LIST_NAME).write_bytes(b'{"format_version": 1, "na\xff')
    write_as_run(tmp_path / "a.npy")
    write_as_run(tmp_path / "a.npy", 0.0)
    assert not np.load(tmp_path / "a.npy").any()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_folder_never_holds_the_frames_of_two_runs(tmp_path, rng, suffix):
    expected, last_key = {}, None
    for _ in range(30):
        start, length, key, overwrite = (int(each) for each in rng.integers(0, (4, 4, 3, 2)))
        new = {str(number): (key + 1) / 5 for number in range(start, start + length + 1)}
        if key != last_key and expected.keys() - new.keys() and not overwrite:
            with pytest.raises(cf.InputError, match="earlier run"):
                write_frames(tmp_path, new, (key + 1) / 5, suffix, key=key)
        else:
            write_frames(tmp_path, new, (key + 1) / 5, suffix, key=key, overwrite=bool(overwrite))
            expected, last_key = (expected if key == last_key else {}) | new, key
        assert values(tmp_path) == expected


def test_an_earlier_runs_frames_stay_until_the_first_new_one_and_then_all_go(tmp_path):
    write_frames(tmp_path, range(3), 0.2, ".png")
    frames = sorted(tmp_path.iterdir())
    with claiming([], frames=frames):
        assert values(tmp_path) == {"0": 0.2, "1": 0.2, "2": 0.2}
        write(frames[0], 0.4)
    assert values(tmp_path) == {"0": 0.4}


def test_other_peoples_frames_are_never_removed(tmp_path):
    write(tmp_path / "frame_7.png")
    write(tmp_path / "logo.png")
    with pytest.raises(cf.InputError, match=r"frame_7\.png: other frames"):
        write_frames(tmp_path, range(2), 0.2, ".png", overwrite=True)
    write_frames(tmp_path, (6, 7), 0.2, ".png", overwrite=True)
    assert values(tmp_path) == {"6": 0.2, "7": 0.2} and (tmp_path / "logo.png").exists()
