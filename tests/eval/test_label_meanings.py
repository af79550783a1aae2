"""Labels that are not class numbers give the right score or a message, from Python and the command line alike."""

import json
import warnings

import cv2
import numpy as np
import pytest
from PIL import Image

import crispflow as cf
from crispflow.io.label_colours import VOC_PALETTE
from crispflow.training.semantic_data import SemanticData

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

WHOLE, HALF = np.zeros((2, 40, 50), np.uint8)
WHOLE[10:30, 10:40], HALF[10:30, 10:25] = 1, 1
# The background's and the object's Jaccard, when half of the object is found.
HALF_FOUND = (1400 / 1700 + 1 / 2) / 2
TWO = WHOLE + HALF
STREET = np.arange(4).repeat(10)[None].repeat(12, 0)
LABEL_IDS, TRAIN_IDS = np.uint8([7, 11, 23, 26])[STREET], np.uint8([0, 2, 10, 13])[STREET]
STREET_COLOURS = np.uint8([(128, 64, 128), (70, 70, 70), (70, 130, 180), (0, 0, 142)])[STREET]


def save(path, values, palette=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = Image.fromarray(values)
    if palette is not None:
        picture.putpalette(np.uint8(palette).tobytes())
    picture.save(path)
    return path


def blurred(mask, sigma=1.5):
    return np.rint(cv2.GaussianBlur(np.float32(mask), (0, 0), sigma) * 255).astype(np.uint8)


@pytest.fixture
def scored(run):
    def scored(*arguments, command="masks"):
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            result = run("eval", command, *arguments, "--json")
        assert result.code == 0, result.err
        return json.loads(result.out) | {"err": result.err}

    return scored


SAVED_AS = {
    "ones": lambda path, mask: save(path / "a.png", mask),
    "white": lambda path, mask: save(path / "a.png", mask * 255),
    "one bit": lambda path, mask: save(path / "a.png", mask > 0),
    "16 bits": lambda path, mask: save(path / "a.png", mask * np.uint16(65535)),
    "rgb": lambda path, mask: save(path / "a.png", np.dstack([mask * 255] * 3)),
    "alpha": lambda path, mask: save(path / "a.png", np.dstack([0 * mask] * 3 + [mask * 255])),
    "white first": lambda path, mask: save(path / "a.png", 1 - mask, [255, 255, 255, 0, 0, 0]),
    "gif": lambda path, mask: save(path / "a.gif", mask * 255),
    "jpeg": lambda path, mask: save(path / "a.jpg", mask * 255),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("other", ["ones", "white"])
def test_a_mask_scores_alike_however_it_is_saved(tmp_path, scored, form, other):
    for index, (ours, true) in enumerate([(form, other), (other, form)]):
        files = SAVED_AS[ours](tmp_path / f"p{index}", HALF), SAVED_AS[true](tmp_path / f"t{index}", WHOLE)
        result = scored(*(file.parent for file in files))
        assert (result["jaccard"], result["err"]) == (pytest.approx(HALF_FOUND), "")
        assert cf.eval.masks(*map(cf.read_labels, files)).jaccard == pytest.approx(HALF_FOUND)


@pytest.mark.parametrize("shaped", [np.float32, np.int64, lambda a: a[None, None], lambda a: np.dstack([a] * 3)])
def test_white_is_the_object_in_any_array(shaped):
    assert cf.eval.masks(shaped(HALF * 255), shaped(WHOLE * 255)).jaccard == pytest.approx(HALF_FOUND)


def test_void_is_decided_once_for_a_set(tmp_path, scored):
    for name, truth, found in (("a", WHOLE * 255, 0 * WHOLE), ("b", TWO, TWO)):
        save(tmp_path / f"t/{name}.png", truth), save(tmp_path / f"p/{name}.png", found)
    result = scored(tmp_path / "p", tmp_path / "t")
    assert (result["jaccard"], result["protocol"]["void"]) == (1, 255)
    assert cf.eval.masks([0 * WHOLE, TWO], [WHOLE * 255, TWO]).jaccard == 1


def test_void_follows_the_palette_and_can_be_set(tmp_path, scored):
    found = save(tmp_path / "found.png", HALF)
    grey, voc = save(tmp_path / "grey.png", WHOLE * 255), save(tmp_path / "voc.png", WHOLE * 255, VOC_PALETTE)
    assert scored(found, voc)["jaccard"] == scored(found, grey, "--void", 255)["jaccard"] == 1
    assert scored(found, voc, "--void", -1)["jaccard"] == pytest.approx(HALF_FOUND)
    assert cf.eval.masks(HALF, WHOLE * 255, void=255).jaccard == 1


def test_a_grey_band_needs_to_be_named():
    trimap = np.uint8([0, 128, 255])[TWO]
    with pytest.raises(cf.InputError, match="--void"):
        cf.eval.masks(HALF * 255, trimap)
    assert cf.eval.masks(HALF * 255, trimap, void=128).jaccard == 1
    with pytest.raises(cf.InputError, match="--void -1"):
        cf.eval.masks(trimap, trimap)
    assert len(cf.eval.masks(trimap, trimap, void=None).per_class) == 3


def test_classes_against_a_mask_need_a_threshold():
    with pytest.raises(cf.InputError, match="--threshold"):
        cf.eval.masks(HALF * 15, WHOLE * 255)
    assert cf.eval.masks(HALF * 15, WHOLE * 255, threshold=0).jaccard == pytest.approx(HALF_FOUND)
    assert cf.eval.masks(HALF * 255, WHOLE * 15, threshold=0).jaccard == pytest.approx(HALF_FOUND)


def test_soft_masks_are_cut(tmp_path, scored):
    soft = blurred(HALF)
    expected = cf.eval.masks(soft > 127, WHOLE).jaccard
    files = save(tmp_path / "soft.png", soft), save(tmp_path / "truth.png", WHOLE * 255)
    result = scored(*files)
    assert result["jaccard"] == expected and "--threshold" in result["err"]
    assert scored(*files, "--threshold", 0.9)["jaccard"] == cf.eval.masks(soft > 229, WHOLE).jaccard
    assert cf.eval.masks(soft / 255, WHOLE, threshold=0.5).jaccard == expected
    with pytest.warns(UserWarning, match="truth has soft"):
        assert cf.eval.masks(soft > 127, soft).jaccard == 1
    with pytest.raises(cf.InputError, match="sigmoid"):
        cf.eval.masks(soft / 25 - 5, WHOLE, threshold=0.5)


def test_class_numbers_do_not_survive_jpeg(tmp_path, refused):
    truth = save(tmp_path / "truth.png", TWO)
    for values in (TWO, TWO * 120, VOC_PALETTE[TWO]):
        assert "JPEG" in refused("eval", "masks", save(tmp_path / "found.jpg", values), truth)


def test_colours_follow_their_table(tmp_path, scored, refused):
    colours = np.uint8([(0, 0, 0), (9, 200, 30), (255, 255, 255)])
    for name, labels in (("a", TWO), ("b", WHOLE * 2), ("c", WHOLE)):
        save(tmp_path / f"set/SegmentationClass/{name}.png", colours[labels])
        save(tmp_path / f"numbers/{name}.png", labels), save(tmp_path / f"painted/{name}.png", colours[labels])
    assert "labelmap.txt" in refused("eval", "masks", tmp_path / "numbers", tmp_path / "set")
    with pytest.warns(UserWarning, match="this file only"):
        cf.read_labels(tmp_path / "painted/a.png")
    table = tmp_path / "set/labelmap.txt"
    table.write_text("# label:color_rgb:parts:actions\napple:9,200,30::\nbackground:0,0,0::\nsea snow:255,255,255::\n")
    for found in ("numbers", "painted"):
        rows = scored(tmp_path / found, tmp_path / "set")["per_class"]
        assert [(row["class"], row["jaccard"]) for row in rows] == [("background", 1), ("apple", 1), ("sea snow", 1)]
    assert (cf.read_labels(tmp_path / "set/SegmentationClass/b.png") == WHOLE * 2).all()
    assert SemanticData(voc=tmp_path / "set").classes == ("apple", "sea snow")
    table.write_text("9 200 30 apple\n255 255 255 sea snow\n")
    assert (cf.read_labels(tmp_path / "painted/b.png", colours=table) == WHOLE * 2).all()
    assert scored(tmp_path / "numbers", tmp_path / "painted", "--colours", table)["jaccard"] == 1


def test_a_list_of_names_is_no_colour_table(tmp_path):
    (tmp_path / "labelmap.txt").write_text("person\nbicycle\n")
    assert (cf.read_labels(save(tmp_path / "a.png", VOC_PALETTE[TWO])) == TWO).all()


def test_a_lone_car_in_voc_colours_is_not_the_class_128(tmp_path):
    with pytest.warns(UserWarning, match="VOC"):
        assert (cf.read_labels(save(tmp_path / "a.png", VOC_PALETTE[WHOLE * 7])) == WHOLE * 7).all()


@pytest.mark.parametrize("found", [LABEL_IDS, TRAIN_IDS, STREET_COLOURS])
def test_cityscapes_in_each_of_its_forms(tmp_path, scored, found):
    truth = LABEL_IDS.copy()
    truth[0] = 1
    save(tmp_path / "city/gtFine/val/ulm/ulm_1_gtFine_labelIds.png", truth)
    file = save(tmp_path / "found/ulm_1_leftImg8bit.png", found)
    result = scored(file.parent, tmp_path / "city")
    assert result["jaccard"] == 1 and result["protocol"]["train_ids"] == (found is TRAIN_IDS)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        assert cf.eval.masks(cf.read_labels(file), cf.datasets.cityscapes(tmp_path / "city")[0].labels()).jaccard == 1
    assert len(said) == (found is TRAIN_IDS)


def test_other_numberings_are_pointed_out():
    truth = LABEL_IDS.copy()
    truth[0] = 1
    with pytest.warns(UserWarning, match="0 where the ground truth has 7.*--train-ids"):
        assert cf.eval.masks(TRAIN_IDS, truth).jaccard == 0
    assert cf.eval.masks(TRAIN_IDS, truth, train_ids=True).jaccard == 1
    for found, true in ((STREET, STREET + 1), (1 - WHOLE, WHOLE * 255)):
        with pytest.warns(UserWarning, match="numbered otherwise"):
            cf.eval.masks(found, true)
    with pytest.warns(UserWarning, match="no class in common"):
        cf.eval.masks(HALF, WHOLE * 38)
    with pytest.warns(UserWarning, match="void=-100"):
        cf.eval.masks(STREET, np.where(STREET == 3, -100, STREET))


def test_a_white_mask_is_an_object_to_propose(tmp_path, scored):
    assert cf.eval.proposals(HALF[None], WHOLE * 255).ji == 0.5
    np.save(tmp_path / "a.npy", HALF[None])
    for truth in (tmp_path / "a.png", tmp_path / "voc/SegmentationObject/a.png"):
        save(truth, WHOLE * 255)
    for truth in (tmp_path / "a.png", tmp_path / "voc"):
        assert scored(tmp_path / "a.npy", truth, command="proposals")["ji"] == 0.5
    assert scored(tmp_path / "a.npy", tmp_path / "a.png", "--void", 255, command="proposals")["objects"] == 0


def test_soft_masks_as_proposals_and_as_regions():
    soft = blurred(WHOLE, 1)
    expected = ((soft > 127) & (WHOLE > 0)).sum() / ((soft > 127) | (WHOLE > 0)).sum()
    for stack in (soft[None], soft[None, None] / 255):
        with pytest.warns(UserWarning, match="cut at 0.5"):
            assert cf.eval.proposals(stack, WHOLE).ji == expected
    with pytest.warns(UserWarning, match="two regions"):
        assert cf.eval.regions(soft > 127, soft).summary["covering_ods"] == 1
    with pytest.raises(cf.InputError, match="soft mask or an edge map"):
        cf.eval.regions(soft, WHOLE)


def test_the_255th_object_is_not_void():
    cells = np.arange(300).reshape(15, 20).repeat(3, 0).repeat(3, 1)
    assert cf.eval.proposals(np.zeros((0, 4)), cells).summary["objects"] == 299
    assert cf.eval.proposals(np.zeros((0, 4)), cells, void=255).summary["objects"] == 298


def test_a_white_mask_has_class_edges():
    edges = cv2.Canny(WHOLE * 255, 50, 150)[None]
    assert (
        cf.eval.semantic(edges, WHOLE * 255, thresholds=3).mf == cf.eval.semantic(edges, WHOLE, thresholds=3).mf > 0.9
    )


@pytest.mark.parametrize(
    ("masks", "void", "expected"),
    [
        ({"a.png": WHOLE * 255, "b.png": 0 * WHOLE}, None, WHOLE),
        ({"a.jpg": WHOLE * 255, "b.jpg": HALF * 255}, None, WHOLE),
        ({"a.png": WHOLE * 255, "b.png": TWO}, None, WHOLE * 255),
        ({"a.png": WHOLE * 255, "b.png": HALF}, 255, WHOLE * 255),
        ({"a.png": np.uint8([0, 128, 255])[TWO], "b.png": HALF * 255}, 128, np.uint8([0, 255, 1])[TWO]),
    ],
)
def test_training_labels_are_read_as_scoring_reads_them(tmp_path, masks, void, expected):
    for name, mask in masks.items():
        save(tmp_path / "labels" / name, mask), save(tmp_path / f"images/{name[0]}.png", WHOLE)
    first, _ = SemanticData(images=tmp_path / "images", labels=tmp_path / "labels", void=void).items()
    assert (first.annotation().classes == expected).all()


def test_a_soft_mask_is_refined_as_scores(tmp_path, run, refused, toy):
    image, disc = toy
    soft, edges = blurred(np.roll(disc, 2, 1), 4), blurred(cv2.Canny(np.uint8(disc) * 255, 50, 150) > 0, 1)
    segment = cf.SegmentationPipeline(None)
    expected = segment(image, edges=edges, coarse=soft[None] / 255).labels
    assert (expected == disc).mean() > 0.98
    assert (segment(image, edges=edges, coarse=soft / 255).labels == expected).all()
    command = ["segment", save(tmp_path / "a.png", image), "--edges", save(tmp_path / "e.png", edges)]
    command += ["-o", tmp_path / "out.png", "--coarse"]
    assert run(*command, save(tmp_path / "soft.png", soft)).code == 0
    assert (cf.read_labels(tmp_path / "out.png") == expected).all()
    assert "heat map" in refused(*command, save(tmp_path / "heat.png", cv2.applyColorMap(soft, cv2.COLORMAP_JET)))
    for batched in (disc[None] * 15, np.uint8(disc[..., None] * 15)):
        assert np.unique(segment(image, edges=edges, coarse=batched).labels).tolist() == [0, 15]
