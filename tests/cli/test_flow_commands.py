import json

import numpy as np
import pytest

import crispflow as cf
from crispflow.cli.epicflow import parse_flags


@pytest.fixture
def frames(tmp_path, shifted, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, frame in zip(("a.png", "b.png"), shifted, strict=True):
        cf.write_image(name, frame)
    return "a.png", "b.png"


def test_flow_with_a_picture_and_a_record(frames, run, ced):
    result = run("flow", *frames, "-o", "out.flo", "--picture", "wheel.png", "--json")
    assert json.loads(result.out)["detector"]["checksum"] == ced.checksum
    assert np.abs(cf.read_flow("out.flo") - (5, -3)).mean() < 0.05 and cf.read_image("wheel.png").shape == (120, 160, 3)


def test_own_matches_and_edges_in_both_commands(frames, run, tmp_path):
    (tmp_path / "m.txt").write_text("60 60 65 57\n")
    assert run("edges", "a.png", "-d", "sobel", "-o", "e.f32").code == 0
    assert run("flow", *frames, "-o", "new", "--matches", "m.txt", "--edges", "e.f32").code == 0
    assert run("epicflow", *frames, "e.f32", "m.txt", "old.out", "-sintel", "-nw", "-k", "0.5").code == 0
    for path in ("new/a.flo", (tmp_path / "old.out").rename("old.flo")):
        assert np.abs(cf.read_flow(path) - (5, -3)).mean() < 0.05


def test_later_flags_override_earlier_ones():
    assert parse_flags(["-k", "3", "-kitti"])["k"] == 1.1 and parse_flags(["-kitti", "-n", "7"])["nn"] == 7
    with pytest.raises(cf.InputError, match="number after -k"):
        parse_flags(["-k"])


def test_bad_input_gives_one_line_and_no_output(frames, refused, tmp_path):
    cf.write_image("small.png", np.zeros((5, 6), np.uint8))
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:999])
    (tmp_path / "empty.txt").touch()
    np.save("nan.npy", np.full((120, 160), np.nan))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, message in (
        (["a.png", "small.png"], "a.png is 160x120 but small.png is 6x5"),
        (["a.png", "cut.png"], "cut.png"),
        (["gone.png", "b.png"], "gone.png: no such file"),
        ([*frames, "--edges", "small.png"], "small.png: sizes differ"),
        ([*frames, "--edges", "nan.npy"], "NaN"),
        ([*frames, "--matches", "empty.txt"], "no matches"),
        ([*frames, "--preset", "quick"], "choose from"),
        ([*frames, "--picture", "b.png"], "would be overwritten"),
    ):
        assert message in refused("flow", *arguments, "-o", "out.flo", "-d", "sobel")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("reader", "name", "flag"), [("middlebury", "Venus", "-middlebury"), ("sintel", "market_5/frame_0002", "-sintel")]
)
def test_epicflow_reproduces_the_original(data, run, tmp_path, reader, name, flag):
    item = next(item for item in getattr(cf.datasets, reader)(data / reader) if item.name == name)
    stored = data / "reference/epicflow" / name.replace("/", "_")
    inputs = (item.first_path, item.second_path, stored / "edges_sobel.f32", stored / "matches.txt")
    assert run("epicflow", *inputs, tmp_path / "a.flo", flag).code == 0
    ours, theirs = cf.read_flow(tmp_path / "a.flo"), cf.read_flow(stored / "epicflow.flo")
    assert np.median(np.linalg.norm(ours - theirs, axis=2)) < 0.1
    assert cf.eval.flow(ours, item.flow()).aee == pytest.approx(cf.eval.flow(theirs, item.flow()).aee, rel=0.03)


def test_max_flow_is_checked(tmp_path, refused):
    assert "--max-flow above 0" in refused("flow", "a.png", "b.png", "-o", tmp_path, "-d", "sobel", "--max-flow", 0)


def test_demo(run, tmp_path):
    assert "AEE" in run("demo", "-o", tmp_path).out
    assert json.loads((tmp_path / "scores.json").read_text())["flow"]["aee"] < 3
    assert {"edges.png", "flow.png", "flow_error.png", "flow.flo"} <= {path.name for path in tmp_path.iterdir()}
