import json

import numpy as np
import pytest

import crispflow as cf


def shift(columns):
    return np.full((2, 10, 2), (columns, 0), np.float32)


def bar(start, label=1):
    mask = np.zeros((2, 10), np.uint8)
    mask[:, start : start + 4] = label
    return mask


def test_shares_by_hand():
    score = cf.eval.flow([shift(2), shift(1), shift(1.6)], masks=[(bar(1), bar(3))] * 3)
    assert [(row["stray"], row["intruding"]) for row in score.per_image] == [(0, 0), (1 / 4, 1 / 6), (0, 0)]
    assert score.stray == pytest.approx(1 / 12)


def test_an_object_must_end_on_itself_and_a_pair_with_none_does_not_count():
    two = bar(0) + bar(5, 7)
    score = cf.eval.flow([shift(5), shift(0)], masks=[(two, two), (0 * two, 0 * two)])
    assert score.stray == 1 and np.isnan(score.per_image[1]["stray"])


def test_files_are_paired_by_their_first_frame(tmp_path, run, refused):
    for number in range(4):
        cf.write_labels(tmp_path / f"masks/{number}.png", bar(number, 255))
    for number in range(2):
        cf.write_flow(tmp_path / f"flows/{number}.flo", shift(2 - number))
    result = run("eval", "flow", tmp_path / "flows", tmp_path / "masks", "--masks", "--step", 2, "--json")
    assert [row["stray"] for row in json.loads(result.out)["per_image"]] == [0, 0.25]
    assert "no file for 2" in refused("eval", "flow", tmp_path / "flows", tmp_path / "masks", "--masks")


def test_it_needs_one_kind_of_ground_truth():
    with pytest.raises(cf.InputError, match="either true flows, or masks"):
        cf.eval.flow(shift(0))
    with pytest.raises(cf.InputError, match="sizes differ"):
        cf.eval.flow(shift(0), masks=(bar(0), bar(0)[:1]))
