import struct

import cv2
import numpy as np
import pytest

import crispflow as cf


@pytest.fixture
def flow(rng):
    values = (rng.integers(-6400, 6400, (5, 7, 2)) / 64).astype(np.float32)
    values[2, 3] = np.nan
    return values


@pytest.mark.parametrize("suffix", [".flo", ".png", ".pfm", ".npy", ".FLO"])
def test_round_trip_keeps_values_and_unknowns(tmp_path, flow, suffix):
    cf.write_flow(tmp_path / f"a{suffix}", flow)
    np.testing.assert_array_equal(cf.read_flow(tmp_path / f"a{suffix}"), flow)


def test_opencv_reads_what_we_write(tmp_path, flow):
    flow = np.nan_to_num(flow)
    for suffix in (".flo", ".png", ".pfm"):
        cf.write_flow(tmp_path / f"a{suffix}", flow)
    np.testing.assert_array_equal(cv2.readOpticalFlow(str(tmp_path / "a.flo")), flow)
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "a.pfm"), -1)[..., :0:-1], flow)
    valid, v, u = cv2.split(cv2.imread(str(tmp_path / "a.png"), -1))
    np.testing.assert_array_equal(np.dstack([u, v]), 64 * flow + 32768)
    assert (valid == 1).all()


@pytest.mark.parametrize("suffix", [".flo", ".png", ".pfm", ".npy"])
def test_every_truncation_is_an_error_that_names_the_file(tmp_path, flow, suffix):
    path = tmp_path / f"cut{suffix}"
    cf.write_flow(path, flow)
    whole = path.read_bytes()
    for length in range(0, len(whole) - 30, 7):
        path.write_bytes(whole[:length])
        with pytest.raises(cf.InputError, match=path.name):
            cf.read_flow(path)


def test_a_header_that_claims_too_much_is_refused(tmp_path):
    (tmp_path / "a.flo").write_bytes(b"PIEH" + struct.pack("<ii", 2**30, 2**30))
    with pytest.raises(cf.InputError, match="header says"):
        cf.read_flow(tmp_path / "a.flo")


def test_a_failed_write_keeps_the_earlier_file(tmp_path, flow):
    cf.write_flow(tmp_path / "a.png", flow)
    with pytest.raises(cf.InputError, match="below 512"):
        cf.write_flow(tmp_path / "a.png", flow * 100)
    np.testing.assert_array_equal(cf.read_flow(tmp_path / "a.png"), flow)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_deep_png_that_is_not_kittis_is_refused(tmp_path, rng):
    cv2.imwrite(str(tmp_path / "photo.png"), rng.integers(0, 65536, (4, 5, 3), np.uint16))
    with pytest.raises(cf.InputError, match="blue is 1 for valid flow"):
        cf.read_flow(tmp_path / "photo.png")
