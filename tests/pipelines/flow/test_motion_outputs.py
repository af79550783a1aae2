import cv2
import numpy as np
import pytest
from skimage import data as samples

import crispflow as cf
from crispflow.io.videos import video_writer
from crispflow.pipelines.flow import PatchMatcher

PIPELINE = cf.FlowPipeline(cf.load_detector("sobel"))


@pytest.mark.parametrize("backward", [False, True])
def test_the_strip_ahead_of_a_moving_square_is_hidden_and_doubted(sliding, backward):
    result, hidden = PIPELINE(*sliding[:2], backward=backward), np.s_[32:78, 91:99]
    assert result.occlusion[hidden].mean() > 0.7 and result.occlusion.mean() < 0.06
    assert result.confidence[hidden].mean() < 0.4 and np.median(result.confidence) > 0.8
    assert result.backward is None if not backward else np.abs(result.backward[40:70, 60:90] - (-10, 0)).mean() < 0.2


def test_warping_by_hand():
    flow = np.broadcast_to([0.5, 0], (1, 3, 2))
    assert cf.warp(np.float32([[0, 2, 6]]), flow).tolist() == [[1, 4, 6]]
    assert cf.warp(np.int32([[1, 5, 9]]), flow * 1.5, fill=-1).tolist() == [[5, 9, -1]]
    assert cf.warp(np.zeros((1, 3, 7)), flow).shape == (1, 3, 7)


def test_identical_frames_give_zero_flow(photo):
    assert np.abs(PIPELINE(photo, photo).flow).max() < 1e-3


def test_a_scene_cut_warns_and_has_low_confidence(photo):
    with pytest.warns(UserWarning, match="unrelated"):
        result = PIPELINE(photo, samples.coffee()[:256, :256])
    assert np.isfinite(result.flow).all() and result.confidence.mean() < 0.1


def test_motion_has_no_cap():
    wide = cv2.resize(samples.coffee(), (2000, 500))[100:400]
    matches = PatchMatcher(step=8)(wide[:, 500:], wide[:, :1500])
    assert np.median(matches.displacement, axis=0).round().tolist() == [500, 0]


@pytest.fixture
def frames(photo):
    return [photo[20:116, 3 * number :][:, :128].copy() for number in range(12)]


def test_a_stream_describes_each_frame_once(frames, monkeypatch):
    described, describe = [], PatchMatcher.describe
    monkeypatch.setattr(PatchMatcher, "describe", lambda self, image: described.append(1) or describe(self, image))
    flows = [result.flow for result in PIPELINE.stream(iter(frames[:4]))]
    assert len(described) == 4 and np.abs(np.array(flows) - (-3, 0)).mean() < 0.05


def test_a_folder_gives_files_in_natural_order_or_a_video(tmp_path, frames, run):
    for number, frame in zip((2, 9, 10), frames, strict=False):
        cf.write_image(tmp_path / f"in/frame{number}.png", frame)
    extras = ("-d", "sobel", "--picture", tmp_path / "colours.mp4", "--occlusion", tmp_path / "hidden")
    assert run("flow", tmp_path / "in", "-o", tmp_path / "out", *extras).code == 0
    assert np.abs(cf.read_flow(tmp_path / "out/frame9.flo") - (-3, 0)).mean() < 0.05
    assert len(list(cf.read_frames(tmp_path / "colours.mp4"))) == len(list((tmp_path / "hidden").iterdir())) == 2


def test_a_truncated_video_keeps_what_was_written(tmp_path, frames, run):
    with video_writer(tmp_path / "whole.avi", fps=25) as append:
        list(map(append, frames))
    whole = (tmp_path / "whole.avi").read_bytes()
    (tmp_path / "cut.avi").write_bytes(whole[: len(whole) // 2])
    result = run("flow", tmp_path / "cut.avi", "-o", tmp_path / "out", "-d", "sobel")
    written = len(list((tmp_path / "out").glob("*.flo")))
    assert result.code == 2 and 1 < written < 8 and f"stops after {written + 1} of 12 frames" in result.err
