"""`cf.runs.edges` and `cf.runs.flow`: what the commands write, and what a second run may replace."""

from pathlib import Path

import numpy as np
import pytest

import crispflow as cf


@pytest.fixture(autouse=True)
def clips(tmp_path, photo, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, top in (("a.mp4", 20), ("b.mp4", 120)):
        cf.write_video(name, [photo[top : top + 48, 60 + 2 * number :][:, :64] for number in range(5)])
    for number, frame in enumerate(cf.read_frames("a.mp4")[:2]):
        cf.write_image(f"photos/{number}.png", frame)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def test_python_writes_the_edges_that_the_command_does(run):
    sobel = cf.load_detector("sobel")
    for source, count in (("photos", 2), ("a.mp4", 5)):
        assert run("edges", source, "-o", f"cli{count}", "-d", "sobel", "--nms", "--format", "npy").code == 0
        outcomes = cf.runs.edges(source, f"python{count}", sobel, nms=True, format="npy")
        assert contents(f"cli{count}") == contents(f"python{count}") and len(outcomes) == count
    np.testing.assert_array_equal(np.load("python5/frame_000003.npy"), cf.nms(sobel(cf.read_frames("a.mp4")[3])))


def test_a_function_serves_as_the_detector_and_a_bad_image_stops_no_other():
    Path("photos/0.png").write_bytes(b"damaged")
    bad, good = cf.runs.edges("photos", "maps", lambda image: image[..., 0] // 4)
    assert "0.png" in str(bad.error) and good.error is None and list(contents("maps")) == ["1.png"]


def test_python_writes_the_flow_that_the_command_does(run):
    pipeline, pair = cf.FlowPipeline(cf.load_detector("sobel"), max_size=48), ["photos/0.png", "photos/1.png"]
    for name, words, frames in (("pair", pair, pair), ("clip", ["a.mp4"], "a.mp4")):
        assert run("flow", *words, "-o", f"cli-{name}", "-d", "sobel", "--max-size", 48).code == 0
        assert "match" in cf.runs.flow(frames, name, pipeline)["timings"]
        assert contents(f"cli-{name}") == contents(name)
    np.testing.assert_array_equal(cf.read_flow("pair/0.flo"), pipeline(*map(cf.read_image, pair)).flow)


@pytest.mark.parametrize(("command", "rest", "count"), [("edges", "2:", 5), ("flow", "1:", 4)])
def test_parts_of_a_clip_add_up_and_another_clips_frames_do_not_mix(run, refused, command, rest, count):
    options = ("-o", "out", "-d", "sobel", "--frames")
    for part in (":2", rest, ":2"):
        assert run(command, "a.mp4", *options, part).code == 0
    before = contents("out")
    assert sorted(Path(name).stem for name in before) == [f"frame_{number:06d}" for number in range(count)]
    assert "--overwrite" in refused(command, "b.mp4", *options, ":2")
    assert "--overwrite" in refused(command, "a.mp4", *options, ":2", "--range", "0,100")
    assert contents("out") == before
    assert run(command, "b.mp4", *options, ":2", "--overwrite").code == 0
    assert len(contents("out")) == count - 3 and contents("out").items().isdisjoint(before.items())


@pytest.mark.parametrize(
    "words",
    [
        "edges a.mp4 -o theirs.mp4",
        "edges photos/0.png -o new.npy --picture theirs.png",
        "flow a.mp4 -o new --picture theirs.mp4",
        "flow photos/0.png photos/1.png -o new.flo --occlusion theirs.png",
    ],
)
def test_only_our_own_files_are_replaced_unasked(run, refused, words):
    theirs = Path(words.split()[-1])
    theirs.write_bytes(b"their work")
    assert "--overwrite" in refused(*words.split(), "-d", "sobel")
    assert theirs.read_bytes() == b"their work" and not list(Path().glob("new*"))
    assert run(*words.split(), "-d", "sobel", "--overwrite").code == 0 and theirs.read_bytes() != b"their work"
    assert run(*words.split(), "-d", "sobel").code == 0
