import numpy as np

import crispflow as cf


def test_a_map_that_we_inverted_reads_as_the_plain_one(tmp_path, run, toy):
    cf.write_image(tmp_path / "a.png", toy[0])
    for name, *flags in (["plain.png"], ["dark.png", "--invert"]):
        assert run("edges", tmp_path / "a.png", "-d", "sobel", "-o", tmp_path / name, *flags).code == 0
    plain, dark = (cf.read_edges(tmp_path / name).strength for name in ("plain.png", "dark.png"))
    assert cf.read_image(tmp_path / "dark.png").mean() > 200
    np.testing.assert_allclose(dark, plain, atol=0.004)
