import numpy as np
import pytest
from skimage import data

import crispflow as cf


def test_the_version_is_shown(run):
    result = run("--version")
    assert (result.code, result.out) == (0, f"crispflow {cf.__version__}\n")


@pytest.mark.parametrize(
    ("picture", "options", "is_suggested"),
    [("gravel", [], True), ("gravel", ["--detail", "0"], False), ("coins", [], False), ("blank", [], False)],
)
def test_an_almost_empty_map_suggests_more_detail(tmp_path, run, picture, options, is_suggested):
    image = np.zeros((64, 64), np.uint8) if picture == "blank" else getattr(data, picture)()[:256, :256]
    cf.write_image(tmp_path / "a.png", image)
    result = run("edges", tmp_path / "a.png", "-o", tmp_path / "edges.png", *options)
    assert result.code == 0 and ("--detail 1" in result.err) == is_suggested
