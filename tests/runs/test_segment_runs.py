import numpy as np
import pytest

import crispflow as cf
from crispflow.io.labels import VOC_PALETTE


@pytest.fixture
def segment(tmp_path, monkeypatch, toy):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        cf.write_image(f"photos/{name}.png", toy[0])
    pipeline = cf.SegmentationPipeline.from_preset("voting", cf.load_detector("sobel"))
    return lambda output, **options: cf.runs.segment("photos", output, pipeline, **options)


def classes_by_image(path):
    return [[name for _, name, _ in found.objects()] for found in cf.read_annotations(path).values()]


@pytest.mark.parametrize("peak_of_b", [20, 100])
def test_a_faint_map_is_soft_as_its_folder_is(segment, peak_of_b):
    y, x = np.indices((96, 120))
    blob = 1 / (1 + np.exp((np.hypot(x - 60, y - 48) - 29) / 3))
    for name, peak in (("a", 255), ("b", peak_of_b)):
        cf.write_labels(f"maps/{name}.png", np.rint(peak * blob))
    segment("out.json", coarse="maps", format="coco")
    assert classes_by_image("out.json") == [["1"], []]


def test_scores_are_logits_as_their_folder_is(segment, toy, tmp_path):
    (tmp_path / "scores").mkdir()
    np.save("scores/a.npy", np.where(toy[1], 5.0, -5.0)[None])
    np.save("scores/b.npy", np.full((1, 96, 120), 0.3))
    segment("out", coarse="scores")
    assert (cf.read_labels("out/a.png") == toy[1]).mean() > 0.98 and cf.read_labels("out/b.png").all()


@pytest.mark.parametrize("palette", [None, VOC_PALETTE])
def test_void_is_no_annotation_even_where_it_is_alone(segment, toy, palette):
    cf.write_labels("maps/a.png", toy[1] * 2, palette)
    cf.write_labels("maps/b.png", toy[1] * 255, palette)
    segment("out.json", coarse="maps", format="coco", class_names=["cat", "dog"])
    assert classes_by_image("out.json") == [["dog"], []]


def test_black_and_white_masks_are_refined_alike_from_png_and_jpeg(segment, toy, ced):
    blocky = np.uint8(toy[1][2::4, 2::4].repeat(4, 0).repeat(4, 1)) * 255
    for suffix in ("png", "jpg"):
        cf.write_image(f"mask.{suffix}", blocky)
        cf.runs.segment("photos/a.png", f"{suffix}.png", cf.SegmentationPipeline(ced), coarse=f"mask.{suffix}")
    assert np.array_equal(cf.read_labels("png.png"), cf.read_labels("jpg.png"))
    assert np.mean((cf.read_labels("jpg.png") > 0) != toy[1]) < np.mean((blocky > 0) != toy[1])


def test_a_bad_coarse_file_fails_its_own_image_alone(segment, toy, tmp_path):
    cf.write_labels("maps/b.png", toy[1])
    (tmp_path / "maps/a.png").write_text("no picture")
    first, second = segment("out", coarse="maps")
    assert "a.png" in str(first.error) and second.error is None and (tmp_path / "out/b.png").exists()


def test_a_corrected_mask_is_kept_and_nothing_else_is_written(segment, toy, tmp_path):
    segment("out", regions=2)
    segment("out", regions=3)
    cf.write_labels("out/b.png", toy[1])
    with pytest.raises(cf.InputError, match=r"b\.png.*--overwrite"):
        segment("out", regions=4)
    assert cf.read_labels("out/a.png").max() == 2 and (cf.read_labels("out/b.png") == toy[1]).all()
    segment("out", regions=4, overwrite=True)
    assert cf.read_labels("out/b.png").max() == 3
