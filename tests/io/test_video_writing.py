"""A video that is made from a clip keeps its times, its shape on screen and its sound."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import crispflow as cf

pytestmark = pytest.mark.filterwarnings("error")

SUFFIXES = [".mp4", ".mov", ".mkv", ".avi"]
BEEPS = (0.2, 1.1, 2.3)


def film(
    path,
    ticks=range(40),
    size=(32, 48),
    sound=None,
    aspect=None,
    turns=0,
    codec="h264",
    rate=48000,
    layout="mono",
    **flags,
):
    """A clip whose frames come at so many 25ths of a second, with 2.5 s of sound that beeps at known times."""
    with av.open(str(path), "w", container_options=flags) as container:
        video = container.add_stream(codec, 25, height=size[0], width=size[1])
        audio = sound and container.add_stream(sound, rate, layout=layout)
        if aspect:
            video.codec_context.sample_aspect_ratio = aspect
        if turns:
            video.set_display_rotation(90 * turns)
        for number, tick in enumerate(ticks):
            frame = av.VideoFrame.from_ndarray(np.full((*size, 3), 20 + 3 * number, np.uint8), "rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, 25)
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if audio:
            times = np.arange(int(2.5 * rate)) / rate
            is_on = np.any([(times >= start) & (times < start + 0.05) for start in BEEPS], axis=0)
            for number, samples in enumerate(np.float32(is_on * np.sin(3000 * times) / 2).reshape(250, 1, -1)):
                wave = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
                wave.sample_rate, wave.pts, wave.time_base = rate, number * rate // 100, Fraction(1, rate)
                container.mux(audio.encode(wave))
            container.mux(audio.encode())
    return path


def frame_times(path):
    with av.open(str(path)) as container:
        return np.array([frame.time for frame in container.decode(video=0)])


def beeps(path):
    """When each beep begins, counted from the first frame."""
    loud, as_mono = [-1], av.AudioResampler("fltp", "mono")
    with av.open(str(path)) as container:
        for frame in container.decode(audio=0):
            wave = as_mono.resample(frame)[0].to_ndarray()[0]
            loud.extend(frame.time + np.flatnonzero(np.abs(wave) > 0.25) / frame.sample_rate)
    return np.array(loud[1:])[np.diff(loud) > 0.1] - frame_times(path)[0]


def shape_on_screen(path):
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        return stream.codec_context.width * float(stream.sample_aspect_ratio or 1) / stream.codec_context.height


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("key", [np.s_[:], np.s_[3:17:2], np.s_[15:2:-3]])
def test_each_picture_has_the_time_of_its_frame(tmp_path, rng, suffix, key):
    ticks = np.cumsum(rng.integers(1, 7, 20))
    frames = cf.read_frames(film(tmp_path / "in.mkv", ticks.tolist()))[key]
    cf.write_video(path := tmp_path / f"out{suffix}", (255 - frame for frame in frames), like=frames)
    np.testing.assert_allclose(frame_times(path), np.abs(ticks[key] - ticks[key][0]) / 25, atol=0.002)
    np.testing.assert_allclose(list(cf.read_frames(path)), 255 - np.array(list(frames), int), atol=4)


def test_pictures_need_not_come_from_reading_the_clip(tmp_path):
    frames = cf.read_frames(film(tmp_path / "in.mp4", [0, 1, 5, 6, 20]))
    cf.write_video(tmp_path / "out.mp4", np.zeros((4, 10, 12)), like=frames)
    np.testing.assert_allclose(frame_times(tmp_path / "out.mp4"), [0, 0.04, 0.2, 0.24])


@pytest.mark.parametrize("name", ["in.avi", "in.h264", "in.ts"])
def test_a_clip_with_no_times_or_a_late_clock_starts_at_zero(tmp_path, name):
    frames = cf.read_frames(film(tmp_path / name))
    cf.write_video(tmp_path / "out.mp4", frames, like=frames)
    np.testing.assert_allclose(frame_times(tmp_path / "out.mp4"), np.arange(40) / 25, atol=1e-4)


@pytest.mark.parametrize(("sound", "rate"), [("aac", 48000), ("mp2", 32000)])
def test_joined_recordings_run_on(tmp_path, sound, rate):
    path, settings = tmp_path / "in.ts", {"sound": sound, "mpegts_flags": "initial_discontinuity"}
    second = film(path, range(63), rate=rate, **settings).read_bytes()
    once = beeps(film(path, range(63), **settings))
    path.write_bytes(path.read_bytes() + second)
    frames = cf.read_frames(path)
    cf.write_video(tmp_path / "out.mp4", frames, like=frames)
    np.testing.assert_allclose(np.diff(frame_times(tmp_path / "out.mp4")), np.full(125, 0.04), atol=1e-4)
    np.testing.assert_allclose(beeps(tmp_path / "out.mp4"), [*once, *once + 2.52], atol=0.04)


def test_an_animation_keeps_its_pauses(tmp_path):
    first, *rest = (Image.new("L", (16, 16), level) for level in (0, 100, 200))
    first.save(tmp_path / "in.gif", save_all=True, append_images=rest, duration=[100, 500, 900])
    frames = cf.read_frames(tmp_path / "in.gif")
    cf.write_video(tmp_path / "out.mp4", frames, like=frames)
    with av.open(str(tmp_path / "out.mp4")) as container:
        assert container.duration == 1.5 * av.time_base
    np.testing.assert_allclose(frame_times(tmp_path / "out.mp4"), [0, 0.1, 0.6])


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("in.mp4", {"sound": "aac"}),
        ("in.ts", {"sound": "aac"}),
        ("in.mov", {"sound": "pcm_s16le", "rate": 44100}),
        ("in.mkv", {"sound": "pcm_s24le", "layout": "stereo"}),
        ("in.webm", {"sound": "libopus", "codec": "vp8"}),
        ("in.avi", {"sound": "mp3", "codec": "mpeg4"}),
    ],
)
def test_the_sound_stays_with_its_frames(tmp_path, name, settings, suffix):
    source, path = film(tmp_path / name, **settings), tmp_path / f"out{suffix}"
    frames, heard = cf.read_frames(source), beeps(source)
    skipped = np.ptp(frame_times(source)[:21])
    assert len(heard) == 3
    for chosen, expected in ((frames, heard), (frames[20:35:2], heard[1:2] - skipped), (frames[:10], heard[:1])):
        cf.write_video(path, chosen, like=chosen)
        np.testing.assert_allclose(beeps(path), expected, atol=0.03 if suffix == ".avi" else 0.005)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("turns", "expected"), [(0, 2), (1, 1 / 2), (2, 2)])
def test_the_shape_on_screen_stays(tmp_path, suffix, turns, expected):
    frames = cf.read_frames(film(tmp_path / "in.mp4", range(2), aspect=Fraction(4, 3), turns=turns))
    cf.write_video(path := tmp_path / f"out{suffix}", frames, like=frames)
    assert shape_on_screen(path) == pytest.approx(expected)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("size", [(9, 16), (16, 9), (1, 1), (241, 321)])
def test_an_odd_size_keeps_its_proportions(tmp_path, suffix, size):
    cf.write_video(path := tmp_path / f"out{suffix}", np.zeros((2, *size)))
    assert shape_on_screen(path) == pytest.approx(size[1] / size[0], rel=1e-3)
    np.testing.assert_allclose(frame_times(path), [0, 0.04])


def test_mistakes_are_named_and_leave_no_file(tmp_path):
    frames, picture = cf.read_frames(film(tmp_path / "in.mp4", range(2))), np.zeros((8, 8))
    for pictures, settings, cause in (
        ([], {}, "no frames"),
        ([picture, picture[1:]], {}, "frame 1"),
        ([picture] * 3, {"like": frames}, "more pictures than the 2 frames"),
        ([picture], {"like": frames, "fps": 5}, "either"),
        ([picture], {"like": [picture]}, "read_frames"),
        *(([picture], {"fps": fps}, "fps") for fps in (0, -1, np.nan, "25", 1e9)),
    ):
        with pytest.raises(cf.InputError, match=cause):
            cf.write_video(tmp_path / "out.mp4", pictures, **settings)
    assert [path.name for path in tmp_path.iterdir()] == ["in.mp4"]
