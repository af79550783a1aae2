import json

import numpy as np
import pytest

import crispflow as cf
from crispflow.ops.outlines import label_boundaries

LABELS = np.pad(np.ones((20, 30), np.uint8), 15)


@pytest.fixture
def score(run):
    def score(*arguments):
        result = run("eval", *arguments, "--json")
        assert result.code == 0, result.err
        return json.loads(result.out)

    return score


@pytest.fixture
def maps(tmp_path, tiny_bsds):
    for item in cf.datasets.bsds(tiny_bsds, "val"):
        cf.write_edges(tmp_path / f"maps/{item.name}.png", item.boundaries()[0])
    return tmp_path / "maps"


def test_boundaries_find_their_split_and_write_every_report(maps, tiny_bsds, score, tmp_path):
    out = tmp_path / "out"
    reports = ("--official", out, "--plot", out / "curve.png", "--pictures", out / "pictures")
    for flags in ([], ["--crispness"]):
        result = score("boundaries", maps, tiny_bsds, "--no-nms", "--tolerance", 0.02, "--human", *flags, *reports)
        assert (result["items"], result["ods"], result["human"]["f"], result["format_version"]) == (2, 1, 1, 1)
        assert result["protocol"]["tolerance"] == 0.02
    assert np.loadtxt(out / "eval_bdry_thr.txt").shape == (99, 4) and np.loadtxt(out / "eval_bdry.txt")[3] == 1
    assert (out / "curve.png").exists() and (out / "pictures/2.png").exists()


def test_the_set_is_never_silently_smaller(maps, tiny_bsds, refused, run):
    command = ("eval", "boundaries", maps, tiny_bsds, "--no-nms")
    cf.write_edges(maps / "stray.png", np.zeros((48, 64)))
    assert "stray.png: no ground truth" in refused(*command)
    (maps / "stray.png").unlink()
    (maps / "3.png").unlink()
    assert "no file for 3" in refused(*command)
    assert "scoring 1 of the 2" in run(*command, "--subset").err
    cf.write_edges(maps / "3.png", np.zeros((64, 48)))
    assert "3.png: sizes differ" in refused(*command)


def test_plain_truth_with_several_annotators(tmp_path, score):
    lines = label_boundaries(LABELS)
    for name in ("maps/a.png", "maps/b.npy", "truth/a/one.png", "truth/a/two.png"):
        cf.write_edges(tmp_path / name, lines)
    np.save(tmp_path / "truth/b.npy", [lines, np.roll(lines, (7, 7), (0, 1))])
    rows = score("boundaries", tmp_path / "maps", tmp_path / "truth", "--no-nms")["per_image"]
    assert [round(row["recall"], 1) for row in rows] == [1, 0.5]


def test_two_plain_files_for_each_task(tmp_path, score, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    cf.write_labels("truth.png", LABELS)
    cf.write_labels("binary.png", LABELS * 255)
    cf.write_proposals("found.json", cf.Proposals.from_masks([LABELS]))
    np.save("classes.npy", label_boundaries(LABELS)[None])
    assert score("masks", "binary.png", "truth.png")["jaccard"] == 1
    assert score("regions", "binary.png", "truth.png")["covering_ods"] == 1
    assert score("proposals", "found.json", "binary.png", "--plot", "a.pdf")["ji"] == 1
    assert score("semantic", "classes.npy", "truth.png")["mf"] == 1
    assert "jaccard" in run("eval", "masks", "binary.png", "truth.png", "--per-image").out


def test_flow_folders_pair_by_relative_path(tmp_path, score, refused, run):
    for scene, error in (("a", 1), ("b", 3), ("c", 5)):
        cf.write_flow(tmp_path / f"truth/{scene}/frame.flo", np.zeros((3, 4, 2)))
        cf.write_flow(tmp_path / f"ours/{scene}/frame.npy", np.full((3, 4, 2), (error, 0)))
    folders = (tmp_path / "ours", tmp_path / "truth")
    assert score("flow", *folders)["aee"] == 3
    for scene in "ab":
        (tmp_path / f"ours/{scene}/frame.npy").unlink()
        assert "no file for" in refused("eval", "flow", *folders)
    assert score("flow", *folders, "--subset")["aee"] == 5


def test_voc_scores_itself_perfectly(data, score, tmp_path):
    for item in cf.datasets.voc(data / "VOC2007", "train")[:3]:
        cf.write_labels(tmp_path / f"{item.name}.png", item.labels())
    result = score("masks", tmp_path, data / "VOC2007", "--subset")
    assert result["jaccard"] == 1 and result["per_class"][0]["class"] == "background"
