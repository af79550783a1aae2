from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from skimage import data as samples

import crispflow as cf
from crispflow.edges.nets import network_from_weights
from crispflow.edges.registry import DETECTORS
from crispflow.io.weights import read_weights, write_weights

CED_FILE = DETECTORS["ced"].source


@pytest.fixture(scope="module", params=DETECTORS)
def detector(request):
    if request.param.startswith(("ced-large", "casenet")):
        request.getfixturevalue("dinov2")
    return cf.load_detector(request.param, device="cpu", precision="fp32")


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 3), (33, 65)])
def test_any_size_gives_a_map_of_that_size(detector, photo, shape):
    strength = detector(photo[: shape[0], : shape[1]]).strength
    assert strength.shape == shape and strength.dtype == np.float32 and 0 <= strength.min() <= strength.max() <= 1


@pytest.mark.parametrize("last", [30, 37])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_step_is_found_on_the_pixel_before_it(detector, rng, last, axis):
    if getattr(detector, "class_names", ()):
        pytest.skip("a step is no object of any class")
    image = rng.integers(40, 50, (71, 71, 3), np.uint8)
    image[:, last + 1 :] += np.uint8([170, 140, 60])
    profile = detector(image if axis else image.transpose(1, 0, 2)).strength.mean(axis=1 - axis)
    if detector is DETECTORS["none"].source:
        assert not profile.any()
        return
    assert profile[last] > max(0.99 * profile.max(), 3 * np.median(profile))
    # The crest of a line as thick as hed's is flat to within a hundredth.
    assert profile.argmax() == last or detector.identity["name"] == "hed"


def test_a_batch_equals_single_images(detector, photo):
    images = np.stack([photo[:45, :67], photo[100:145, 60:127]])
    maps = detector.batch(torch.from_numpy(images).permute(0, 3, 1, 2) / 255)
    np.testing.assert_allclose(maps[:, 0], [detector(image).strength for image in images], atol=1e-4)


def test_tiles_are_close_to_the_whole(request, detector, monkeypatch):
    if not hasattr(detector, "tile"):
        pytest.skip("only networks are tiled")
    if detector.card["name"] == "casenet-streets":
        reason = "its thin lines step by chance in a tenth of all columns; at its working size it is never tiled"
        request.applymarker(pytest.mark.xfail(strict=True, reason=reason))
    image = samples.astronaut()[40:200]
    whole = detector(image).strength
    monkeypatch.setattr(detector, "tile", 280)
    difference = detector(image).strength - whole
    # Attention sees less in a tile, so networks on DINOv2 differ more.
    assert 0 < np.abs(difference).mean() < (0.03 if detector.tokens else 0.002)
    # Tiles meet and end on multiples of 32. There, the difference steps no more than in the columns to either side.
    steps = np.abs(np.diff(difference, axis=1)).mean(axis=0)
    for seam in range(31, len(steps), 32):
        beside = np.r_[steps[seam - 4 : seam], steps[seam + 1 : seam + 5]].mean()
        assert steps[seam] < 1.25 * beside + 0.0005


def test_shipped_weights_give_their_stored_output(detector, photo):
    if not hasattr(detector, "card"):
        pytest.skip("it has no weights")
    stored = cf.read_edges(Path(__file__).parents[1] / f"samples/{detector.card['name']}.png").strength
    np.testing.assert_allclose(detector(photo[:96, 64:160]).strength, stored, atol=0.005)


@pytest.mark.parametrize(
    ("name", "most"), [("ced", 7e6), ("ced-open", 7e6), ("ced-tiny", 5e5), ("ced-large", 7e6), ("hed", 3e6)]
)
def test_shipped_networks_are_small(name, most):
    assert sum(tensor.size for tensor in read_weights(DETECTORS[name].source).tensors.values()) <= most


def test_folding_batch_norm_changes_nothing(ced, photo):
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in ced.network.modules())
    with torch.no_grad():
        plain = network_from_weights(read_weights(CED_FILE))(torch.tensor(photo).permute(2, 0, 1)[None] / 255)
    np.testing.assert_allclose(ced(photo).strength, plain[0, 0], atol=1e-3)


def test_bf16_is_close_to_fp32(ced, photo):
    rough = cf.load_detector("ced", device="cpu", precision="bf16")(photo[:64, :64])
    assert np.abs(rough.strength - ced(photo[:64, :64]).strength).mean() < 0.01


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_is_close_to_the_cpu_and_batches_stay_there(ced, photo):
    on_gpu = cf.load_detector("ced", device="cuda")
    assert np.abs(on_gpu(photo).strength - ced(photo).strength).mean() < 0.01
    assert on_gpu.batch(torch.rand(2, 3, 20, 20, device="cuda")).is_cuda


def test_bad_weights_say_what_is_wrong(tmp_path):
    whole = CED_FILE.read_bytes()
    (tmp_path / "cut").write_bytes(whole[:100_000])
    (tmp_path / "altered").write_bytes(whole[:-2] + b"\x01\x02")
    save_file({"a": np.zeros(1)}, tmp_path / "foreign")
    weights = read_weights(CED_FILE)
    write_weights(tmp_path / "other", replace(weights, architecture={"kind": "hed", "backbone": "tiny"}))
    causes = {
        "other": "do not fit the architecture",
        "cut": "cannot be read",
        "altered": "checksum",
        "foreign": "not written by",
        "gone": "no such file",
    }
    for name, cause in causes.items():
        with pytest.raises(cf.InputError, match=f"{name}: .*{cause}"):
            cf.load_detector("ced", weights=tmp_path / name)


def test_bad_options_list_the_choices():
    with pytest.raises(cf.InputError, match="did you mean 'sobel'"):
        cf.load_detector("sobol")
    with pytest.raises(cf.InputError, match="GPUs"):
        cf.load_detector("ced", device="cuda:99")
