"""Other tools' proposals, tables and edge maps, and our proposals in pycocotools."""

import json
import warnings

import numpy as np
import pytest

import crispflow as cf
from crispflow.io.proposals import read_proposals_or_boxes

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BOXES = [[10, 20, 50, 60], [30, 55, 1200.5, 90]]


def read_boxes(tmp_path, text):
    (tmp_path / "boxes.csv").write_text(text, encoding="utf-8")
    return read_proposals_or_boxes(tmp_path / "boxes.csv").tolist()


@pytest.mark.parametrize(
    "text",
    [
        ",xmin,ymin,xmax,ymax,confidence\n0,10,20,50,60,0.9\n1,30,55,1200.5,90,0.8\n",
        "ymin,xmin,ymax,xmax\n20,10,60,50\n55,30,90,1200.5\n",
        "label,x,y,w,h,score\ndog,30,55,1170.5,35,0.1\ncat,10,20,40,40,0.7\n",
        "cx,cy,width,height\n30,40,40,40\n615.25,72.5,1170.5,35\n",
        "filename,width,height,xmin,ymin,xmax,ymax\na.jpg,1600,900,10,20,50,60\na.jpg,1600,900,30,55,1200.5,90\n",
        '"left","top","right","bottom"\n"1",10,20,50,60\n"2",30,55,1200.5,90\n',
        "Found boxes\n\nX min (px);Y min (px);X max (px);Y max (px)\n10;20;50;60\n30;55;1 200,5;90\n",
        ",0,1,2,3\n0,10,20,50,60\n1,30,55,1200.5,90\n",
        "cat 10 20 50 60 0.9\ndog 30 55 1200.5 90 0.8\n",
    ],
)
def test_box_tables_follow_their_headers(tmp_path, text):
    assert read_boxes(tmp_path, text) == BOXES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c,d\n10,20,50,60\n30,55,1200.5,90\n", "a, b, c, d are taken for x0 y0 x1 y1"),
        ("name,x0,y0,x1,y1\ncat,10,20,50,60\ndog,30,55,1200.5,90\nTotal,40,75,1250.5,150\n", "line 4 sums up"),
        ("10 20 50 60 17\n30 55 1200.5 90 3\n", "add a header"),
    ],
)
def test_doubtful_box_tables_warn(tmp_path, text, message):
    with pytest.warns(UserWarning, match=message):
        assert read_boxes(tmp_path, text) == BOXES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x0,y0,x1,y1\n#DIV/0!,20,50,60\n", "line 2"),
        ("x0,y0,x1,y1\n,20,50,60\n", "line 2"),
        ("image,x0,y0,x1,y1\na,1,2,3,4\nb,1,2,3,4\n", "one image"),
        ("0,5,5,9,9\n1,5,5,9,9\n2,5,5,9,9\n", "count the rows"),
        ("x0;y0;x1;y1\n10;20;1.200;60\n", "1.200 may be"),
    ],
)
def test_ambiguous_box_tables_are_refused(tmp_path, text, message):
    with pytest.raises(cf.InputError, match=message):
        read_boxes(tmp_path, text)


@pytest.mark.parametrize(
    "text", ["dst_x,dst_y,src_x,src_y\n3,5,1,2\n", "x y dx dy\n1 2 2 3\n", ",x0,y0,x1,y1\n0,1,2,3,5\n"]
)
def test_match_tables_follow_their_headers(tmp_path, text):
    (tmp_path / "m.csv").write_text(text)
    matches = cf.read_matches(tmp_path / "m.csv")
    assert (matches.source.tolist(), matches.target.tolist()) == ([[1, 2]], [[3, 5]])


def test_polygons_and_both_run_length_forms_agree_with_pycocotools(tmp_path):
    codec = pytest.importorskip("pycocotools.mask")
    shapes = [[[5, 4, 25, 4, 25, 14, 5, 14], [30, 20, 38, 20, 38, 28, 30, 28]], [[3.2, 2.5, 36, 6.1, 12.7, 27.4]]]
    encoded = [codec.merge(codec.frPyObjects(polygons, 30, 40)) for polygons in shapes]
    square, triangle = (codec.decode(each) > 0 for each in encoded)
    runs = np.diff(np.flatnonzero(np.diff(triangle.T.ravel(), prepend=False)), prepend=0, append=1200).tolist()
    forms = [*shapes, *({"size": [30, 40], "counts": counts} for counts in (encoded[1]["counts"].decode(), runs))]
    (tmp_path / "a.json").write_text(json.dumps([{"image_id": 1, "segmentation": form} for form in forms]))
    found = cf.read_proposals(tmp_path / "a.json")
    masks = [found.membership(index)[found.superpixels] for index in range(4)]
    assert (masks[0] == square).all() and (masks[2] == triangle).all() and (masks[3] == triangle).all()
    assert (masks[1] != triangle).sum() < 0.03 * triangle.sum()


def test_polygons_take_their_size_from_the_truth(tmp_path, run):
    entry = {"bbox": [2, 2, 8, 8], "segmentation": [[2, 2, 10, 2, 10, 6, 6, 6, 6, 10, 2, 10]]}
    (tmp_path / "a.json").write_text(json.dumps([entry]))
    cf.write_labels(tmp_path / "a.png", np.pad(np.ones((8, 8), int), 2))
    assert json.loads(run("eval", "proposals", tmp_path / "a.json", tmp_path / "a.png", "--json").out)["ji"] == 0.75
    with pytest.raises(cf.InputError, match="shape="):
        cf.read_proposals(tmp_path / "a.json")


@pytest.mark.parametrize("name", ["COCO_val2014_000000000139", "000000000139"])
def test_pycocotools_loads_results_named_as_its_images(tmp_path, name):
    truth = pytest.importorskip("pycocotools.coco").COCO()
    truth.dataset = {"info": {}, "images": [{"id": 139}], "categories": [{"id": 1}], "annotations": []}
    truth.createIndex()
    cf.write_proposals(tmp_path / f"{name}.json", cf.Proposals.from_masks([np.eye(3)]))
    assert truth.loadRes(str(tmp_path / f"{name}.json")).getAnnIds(imgIds=139) == [1]


def test_unit_axes_are_dropped():
    line = np.eye(12, dtype=np.float32)
    for shaped in (line[None], line[None, None], line[..., None]):
        assert (cf.EdgeMap(shaped).strength == line).all()
        assert cf.eval.boundaries(shaped, line, nms=False, thresholds=3).ods == 1
    assert cf.Proposals.from_masks(np.stack([line, line[::-1]])[:, None]).superpixels.shape == (12, 12)
    assert len(cf.Matches.from_rows(np.ones((1, 5, 4)))) == 5
    assert cf.eval.proposals(np.array([[[0, 0, 12, 6]]]), line).ji == 0.5


def test_boxes_in_yolos_units_are_refused():
    with pytest.raises(cf.InputError, match="in pixels"):
        cf.eval.proposals(np.array([[3, 0.5, 0.5, 0.2, 0.2]]), np.eye(9))


@pytest.mark.parametrize(("spoil", "message"), [(lambda a: 1 - a, "inverted"), (lambda a: a / 255, "255 twice")])
def test_every_door_warns_of_a_spoiled_edge_map(tmp_path, run, toy, spoil, message):
    image = toy[0]
    edges = spoil(cf.load_detector("sobel")(image).strength)
    cf.write_image(tmp_path / "own/images/a.png", image)
    cf.write_labels(tmp_path / "own/regions/a.png", toy[1])
    cf.write_edges(tmp_path / "maps/a.npy", edges)
    doors = [
        lambda: cf.SegmentationPipeline(None)(image, edges=edges, regions=2),
        lambda: cf.SegmentationPipeline(lambda _: edges, scales=(1,))(image, regions=2),
        lambda: cf.build_hierarchy(edges),
        lambda: cf.read_edges(tmp_path / "maps/a.npy"),
        lambda: cf.compare({"maps": tmp_path / "maps"}, own=tmp_path / "own", tasks=["boundaries"]),
    ]
    for door in doors:
        with pytest.warns(UserWarning, match=message):
            door()
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        said = run("segment", tmp_path / "own/images/a.png", "--edges", tmp_path / "maps", "-o", tmp_path / "o.png").err
    assert said.count(message) == 1 and "a.npy" in said
