import numpy as np
from PIL import Image

import crispflow as cf


def test_a_range_gives_deep_data_the_regions_of_its_8_bit_form(tmp_path, run, refused, toy):
    grey = toy[0][..., 1]
    Image.fromarray(grey).save(tmp_path / "plain.png")
    Image.fromarray(grey.astype(np.uint16) * 16 + 30000).save(tmp_path / "deep.png")
    options = ("-d", "sobel", "--preset", "fast", "--regions", 5, "-o")
    run("segment", tmp_path / "plain.png", *options, tmp_path / "a.png")
    result = run("segment", tmp_path / "deep.png", "--range", "30000,34080", *options, tmp_path / "b.png")
    assert (result.code, result.err) == (0, "")
    assert (cf.read_labels(tmp_path / "a.png") == cf.read_labels(tmp_path / "b.png")).all()
    assert "--range" in refused("segment", tmp_path / "deep.png", "--range", "9,1", *options, tmp_path / "c.png")
