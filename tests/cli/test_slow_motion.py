import numpy as np
import pytest

import crispflow as cf


@pytest.fixture
def clip(tmp_path, photo):
    """A pan of 6 px a frame, and then a cut."""
    frames = [photo[20:140, start : start + 160] for start in (30, 36, 42)] + [photo[:15:-2, :160][:120, ::-1]]
    for number, frame in enumerate(frames):
        cf.write_image(tmp_path / f"clip/{number}.png", np.ascontiguousarray(frame))
    return tmp_path / "clip", frames


def test_new_frames_lie_between_and_a_cut_stays_a_cut(tmp_path, clip, photo, run):
    assert run("slow-motion", clip[0], "-o", tmp_path / "slow", "--times", 3, "--preset", "fast").code == 0
    slow, frames = list(cf.read_frames(tmp_path / "slow")), clip[1]
    assert len(slow) == 10 and all(map(np.array_equal, slow[::3], frames))
    for number in (1, 2, 4, 5):
        assert np.abs(slow[number] - photo[20:140, 30 + 2 * number :][:, :160].astype(int)).mean() < 1
    assert np.array_equal(slow[7], frames[2]) and np.array_equal(slow[8], frames[3])


def test_a_video_keeps_its_rate(tmp_path, clip, run):
    cf.write_video(tmp_path / "clip.mp4", clip[1][:3], fps=12)
    assert run("slow-motion", tmp_path / "clip.mp4", "-o", tmp_path / "slow.mp4", "--preset", "fast").code == 0
    slow = cf.read_frames(tmp_path / "slow.mp4")
    assert len(slow) == 5 and slow.rate == pytest.approx(12)


def test_it_refuses_what_it_cannot_do_or_would_spoil(tmp_path, clip, refused):
    common = "-d", "sobel", "-o"
    assert "from 2 to" in refused("slow-motion", clip[0], "--times", 1, *common, tmp_path / "slow")
    assert "two or more frames" in refused("slow-motion", clip[0], "--frames", "0:1", *common, tmp_path / "slow")
    (tmp_path / "mine.mp4").write_text("mine")
    assert "--overwrite" in refused("slow-motion", clip[0], *common, tmp_path / "mine.mp4")
