import pytest

import crispflow as cf
from crispflow.io.videos import video_writer


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_a_full_disk_leaves_the_earlier_video(tmp_path, photo, suffix):
    resource, path = pytest.importorskip("resource"), tmp_path / f"film{suffix}"

    def write(count):
        with video_writer(path, photo.shape, 25) as append:
            for number in range(count):
                append(photo + 40 * number % 256)

    write(2)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, usual[1]))
    try:
        with pytest.raises(OSError, match="film"):
            write(80)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert list(tmp_path.iterdir()) == [path] and len(list(cf.read_frames(path))) == 2
