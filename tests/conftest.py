import os
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.io import savemat
from skimage import data as samples

import crispflow as cf
from crispflow.cli import main
from crispflow.ops.outlines import label_boundaries


class WithoutTorch:
    """An import hook that skips whatever test imports torch."""

    @staticmethod
    def find_spec(name, *_):
        if name == "torch":
            pytest.skip("torch is not installed", allow_module_level=True)


if find_spec("torch") is None:
    sys.meta_path.append(WithoutTorch)


@pytest.fixture(scope="session")
def data():
    if "CRISPFLOW_DATA" not in os.environ:
        pytest.skip("CRISPFLOW_DATA is not set")
    return Path(os.environ["CRISPFLOW_DATA"]).resolve()


@pytest.fixture(scope="session")
def ced():
    return cf.load_detector("ced", device="cpu", precision="fp32")


@pytest.fixture(scope="session")
def dinov2():
    """Skips unless the hub extra and the backbone's weights are at hand."""
    pytest.importorskip("transformers")
    from crispflow.backbones.dinov2 import DINOV2

    try:
        DINOV2.folder(os.environ.get(DINOV2.variable))
    except cf.InputError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def toy():
    """A 120x96 picture of a disc, red on the left and orange on the right, on green; and its mask."""
    y, x = np.indices((96, 120))
    mask = np.hypot(x - 60, y - 48) < 29
    colours = np.array([[130, 210, 150], [200, 30, 40], [230, 80, 30]])[mask * (1 + (x >= 60))]
    return (colours + np.random.default_rng(0).integers(0, 12, colours.shape)).astype(np.uint8), mask


@pytest.fixture(scope="session")
def photo():
    return np.ascontiguousarray(samples.astronaut()[::2, ::2])


@pytest.fixture(scope="session")
def shifted(photo):
    """Two frames whose flow is (5, -3) everywhere."""
    return photo[20:140, 30:190].copy(), photo[23:143, 25:185].copy()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def run(capsys):
    """Runs a command in this process, and gives its exit code and output."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run


@pytest.fixture
def refused(run):
    """Checks that a command gives one line of error and exit 2, and returns the line."""

    def refused(*arguments):
        result = run(*arguments)
        assert result.code == 2
        assert result.err.startswith("error: ") and result.err.count("\n") == 1
        return result.err

    return refused


@pytest.fixture
def tiny_bsds(tmp_path, rng):
    """Made-up rectangles in the layout of the BSDS500 archive: two images a split, two annotators each."""
    root = tmp_path / "BSR/BSDS500/data"
    for number, split in enumerate(("train", "train", "val", "val", "test", "test")):
        labels = np.ones((48, 64), np.uint16)
        labels[10 + number : 34, 14 : 44 + number] = 2
        image = np.array([[0, 0, 0], [200, 60, 40], [30, 90, 220]])[labels] + rng.integers(0, 20, (48, 64, 3))
        cf.write_image(root / f"images/{split}/{number}.jpg", image.astype(np.uint8))
        cells = np.empty((1, 2), object)
        for index, drawn in enumerate((labels, np.roll(labels, 1, axis=1))):
            cells[0, index] = {"Segmentation": drawn, "Boundaries": label_boundaries(drawn).astype(np.uint8)}
        (root / "groundTruth" / split).mkdir(parents=True, exist_ok=True)
        savemat(root / f"groundTruth/{split}/{number}.mat", {"groundTruth": cells})
    return root


@pytest.fixture
def tiny_voc(tmp_path, toy):
    """The disc, as the first class, at three places in the layout of PASCAL VOC. Both splits hold all three."""
    root = tmp_path / "VOC"
    for number in range(3):
        image, mask = (np.roll(array, 9 * number - 9, axis=1) for array in toy)
        cf.write_image(root / f"JPEGImages/{number}.jpg", image)
        for kind in ("Class", "Object"):
            cf.write_labels(root / f"Segmentation{kind}/{number}.png", mask)
    (root / "ImageSets/Segmentation").mkdir(parents=True)
    for split in ("train", "val"):
        (root / f"ImageSets/Segmentation/{split}.txt").write_text("0\n1\n2\n")
    return root
