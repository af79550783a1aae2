from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image

import crispflow as cf

# Each frame's brightness tells its number.
FRAMES = [np.full((64, 96, 3), 20 + 8 * number, np.uint8) for number in range(20)]
BACKWARDS = np.s_[::-1, 5::-1, 99:12:-3, -2:-9:-2, 2:5:-1, 0::-1]


def numbers(frames):
    return [round((frame.mean() - 20) / 8) for frame in frames]


def encode(path, frames=FRAMES, codec="h264", layout="yuv420p", times=None, sound=0, prepare=None, **options):
    """A video at 25 frames a second, with so many seconds of silence."""
    with av.open(str(path), "w", container_options=options) as container:
        video = container.add_stream(codec, 25, height=frames[0].shape[0], width=frames[0].shape[1])
        video.codec_context.pix_fmt = layout
        audio = sound and container.add_stream("aac", 8000, layout="mono")
        if prepare:
            prepare(video)
        for time, pixels in zip(times or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24" if pixels.ndim == 3 else layout)
            frame.pts, frame.time_base = time, Fraction(1, 25)
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_a_full_disk_leaves_the_earlier_video(tmp_path, photo, suffix):
    resource, path = pytest.importorskip("resource"), tmp_path / f"film{suffix}"

    def write(count):
        cf.write_video(path, (photo + 40 * number % 256 for number in range(count)))

    write(2)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, usual[1]))
    try:
        with pytest.raises(OSError, match="film"):
            write(80)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert list(tmp_path.iterdir()) == [path] and len(list(cf.read_frames(path))) == 2


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("sound.mkv", {"sound": 3}),
        ("sound.mp4", {"sound": 3}),
        ("sound.ts", {"sound": 3}),
        ("uneven.mkv", {"times": [*range(10), *range(30, 80, 5)]}),
        ("dropped.avi", {"codec": "mpeg4", "times": [*range(10), *range(30, 40)]}),
        ("live.webm", {"codec": "vp9", "live": "1"}),
        ("fragments.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("deep.mkv", {"layout": "yuv420p10le"}),
        ("bare.h264", {}),
        ("a.flv", {"codec": "flv"}),
        ("a.wmv", {"codec": "wmv2"}),
        ("bare.mjpeg", {"codec": "mjpeg", "layout": "yuvj420p"}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_whole_video_gives_all_its_frames(tmp_path, name, settings):
    frames = cf.read_frames(encode(tmp_path / name, **settings))
    assert numbers(frames) == list(range(20)) and len(frames) == frames.count == 20


def test_a_title_need_not_be_utf8(tmp_path):
    path = encode(tmp_path / "a.mp4", prepare=lambda video: video.container.metadata.update(title="cafe au lait"))
    path.write_bytes(path.read_bytes().replace(b"cafe au", b"caf\xe9 au"))
    assert numbers(cf.read_frames(path)) == list(range(20))


def test_av1_is_decoded():
    # A stored file, because SVT-AV1 gives a process of root's real-time priority, under which later tests starve.
    assert numbers(cf.read_frames(Path(__file__).with_name("counting-av1.mp4"))) == list(range(20))


def test_frames_before_an_edit_list_starts_are_not_missed(tmp_path):
    frames = cf.read_frames(encode(tmp_path / "a.mp4", times=range(-8, 12)))
    assert numbers(frames) == list(range(8, 20)) and frames.count == 12


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mkv", {}),
        ("a.mkv", {"codec": "mjpeg", "layout": "yuvj420p", "sound": 1}),
        ("a.webm", {"codec": "vp9"}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.flv", {"codec": "flv"}),
    ],
)
def test_a_cut_video_gives_its_first_frames_and_then_raises(tmp_path, rng, name, settings):
    noisy = [frame + rng.integers(-19, 20, frame.shape).astype(np.uint8) for frame in FRAMES]
    path = encode(tmp_path / name, noisy, **settings)
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux(video=0)][12]
    whole = path.read_bytes()
    for size in (start, start + 20):
        path.write_bytes(whole[:size])
        frames = []
        with pytest.raises(cf.InputError, match=f"{name}: the video stops after"):
            frames.extend(iter(cf.read_frames(path)))
        assert len(frames) > 6 and numbers(frames) == list(range(len(frames)))
        assert numbers(cf.read_frames(path)[:3]) == [0, 1, 2]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_damage_in_the_middle_raises(tmp_path, rng, name):
    path = encode(tmp_path / name, list(rng.integers(256, size=(20, 64, 96, 3), dtype=np.uint8)))
    whole = path.read_bytes()
    third = len(whole) // 3
    path.write_bytes(whole[:third] + bytes(third) + whole[2 * third :])
    with pytest.raises(cf.InputError, match="damaged"):
        list(cf.read_frames(path))


@pytest.mark.parametrize(("turns", "mirror"), [(1, False), (2, False), (3, False), (0, True), (1, True)])
def test_a_phones_rotation_is_applied(tmp_path, photo, turns, mirror):
    stored = photo[:64, :96].copy()
    path = encode(tmp_path / "a.mp4", [stored], prepare=lambda v: v.set_display_rotation(90 * turns, hflip=mirror))
    assert np.abs(cf.read_frames(path)[0] - np.rot90(stored, turns)[:, :: -1 if mirror else 1].astype(int)).mean() < 8


def test_a_deep_video_keeps_its_depth(tmp_path):
    values = np.tile(np.uint16([0, 200, 1000, 1000]), (4, 1))
    path = encode(tmp_path / "a.mkv", [values // 2, values], "ffv1", "gray16le")
    rows = [frame[0, :3, 0].tolist() for frame in cf.read_frames(path, intensity_range=(0, 500))]
    assert rows == [[0, 51, 255], [0, 102, 255]]
    with pytest.warns(UserWarning, match="--range"):
        list(cf.read_frames(path))


@pytest.mark.parametrize("name", ["a.mp4", "a.gif", "a.tif", "folder"])
def test_frames_slice_as_a_list_does(tmp_path, name):
    path, pictures = tmp_path / name, [Image.fromarray(frame) for frame in FRAMES]
    if name == "folder":
        for number, frame in enumerate(FRAMES):
            cf.write_image(path / f"{number}.png", frame)
    elif name == "a.mp4":
        encode(path)
    else:
        pictures[0].save(path, save_all=True, append_images=pictures[1:], duration=40)
    frames, every = cf.read_frames(path), list(range(20))
    for key in (np.s_[3:11:2], np.s_[::7], np.s_[-4:], np.s_[2:-15], np.s_[18:99], np.s_[30:], np.s_[5:2], *BACKWARDS):
        assert numbers(frames[key]) == every[key] and len(frames[key]) == len(every[key])
    assert numbers(frames[2::3][1:-1:2]) == every[2::3][1:-1:2] and frames[::5].rate == 5
    back = frames[15:2:-2]
    assert numbers(back[1:][::-1]) == every[15:2:-2][1:][::-1] and numbers([back[1], back[-1]]) == [13, 3]
    assert [int(name.split("_")[-1]) for name in back.names()] == list(back.indices) == every[15:2:-2]
    assert numbers([frames[4], frames[-1]]) == [4, 19]
    with pytest.raises(IndexError):
        frames[20]


@pytest.mark.parametrize("suffix", [".mp4", ".avi"])
def test_a_video_of_odd_size_plays_in_its_colours(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    cf.write_video(path, [np.full((33, 47, 3), (200, 40, 90), np.uint8), np.full((33, 47), 0.2)], fps=30000 / 1001)
    other = cv2.VideoCapture(str(path))
    np.testing.assert_allclose(other.read()[1], np.full((34, 48, 3), (90, 40, 200)), atol=4)
    frames = cf.read_frames(path)
    np.testing.assert_allclose([frame[-1, -1] for frame in frames], [(200, 40, 90), (51, 51, 51)], atol=4)
    assert frames.rate == pytest.approx(29.97, abs=0.01)
    if suffix == ".mp4":
        with av.open(str(path)) as container:
            codec = container.streams.video[0].codec_context
            assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


def test_the_frames_option_names_flow_by_its_place_in_the_video(tmp_path, photo, run, refused):
    path = encode(tmp_path / "a.mp4", [photo[20:84, 2 * number :][:, :96].copy() for number in range(9)])
    assert run("flow", path, "-o", tmp_path / "out", "-d", "sobel", "--frames", "2:7:2").code == 0
    assert sorted(file.stem for file in (tmp_path / "out").glob("*.flo")) == ["frame_000002", "frame_000004"]
    assert np.abs(cf.read_flow(tmp_path / "out/frame_000004.flo") - (-4, 0)).mean() < 0.3
    assert "--frames" in refused("flow", path, "-o", tmp_path / "out", "--frames", "::0")
