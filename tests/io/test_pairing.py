"""Files pair with items by name, under one rule for the whole set."""

import pytest

import crispflow as cf
from crispflow.io.pairing import FileIndex, NameIndex


def index_of(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.png").touch()
    return FileIndex(folder, [".png"])


@pytest.mark.parametrize(
    ("items", "files"),
    [
        ("a/1 b/1", "a/1 b/1"),
        ("a/1 b/1", "run/a/1 run/b/1"),
        ("val/a/1 val/b/1", "a/1 b/1"),
        ("ulm/u1 bonn/b1", "u1 b1"),
        ("u1 b1", "ulm/u1 bonn/b1"),
        ("venus grove", "venus/flow10 grove/flow10"),
    ],
)
def test_folders_may_be_nested_otherwise(tmp_path, items, files):
    paired = index_of(tmp_path, files.split()).pair(items.split())
    assert paired == [tmp_path / f"{name}.png" for name in files.split()]


@pytest.mark.parametrize(
    ("items", "files", "cause"),
    [
        ("a/1 a/2", "b/1 b/2", r"no file for a/1 \(and 1 more\)"),
        ("a/1 a/2", "a/1 b/2", "no file for a/2"),
        ("1 2", "1 old/2", "no file for 2"),
        ("a/1 b/1", "1", "fits both a/1 and b/1"),
        ("1", "a/1 b/1", "fits both a/1 and b/1"),
        ("2", "a/1 b/1 b/2", "may not be b/2"),
        ("a/1 a/2", "first/a/1 second/a/2", "both first/ and second/"),
        ("1 1", "1", "two items are named 1"),
    ],
)
def test_another_folders_file_is_never_taken(tmp_path, items, files, cause):
    with pytest.raises(cf.InputError, match=cause):
        index_of(tmp_path, files.split()).pair(items.split(), allow_extra=True)


def test_what_is_left_on_both_sides_is_named(tmp_path):
    with pytest.raises(cf.InputError, match=r"no file for 0; .*2\.png: no ground truth"):
        index_of(tmp_path, "12").pair("01")


def test_a_folder_named_after_a_clip_holds_that_clip(tmp_path):
    assert list(index_of(tmp_path / "b", "12").match(["a/1", "a/2", "b/1"])) == ["b/1"]


def test_whatever_is_missing_a_frame_keeps_its_own_partner(rng):
    frames = [f"{clip}/{number}" for clip in "abc" for number in range(3)]
    for front in ("", "run/"):
        for _ in range(50):
            items, kept = ([name for name in frames if rng.random() < 0.4] for _ in range(2))
            found = NameIndex(front + name for name in kept).match(items)
            assert found == {name: front + name for name in items if name in kept}
