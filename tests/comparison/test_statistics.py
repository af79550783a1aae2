import numpy as np
import pytest

from crispflow.comparison.statistics import UNDECIDED, Sample, calibrate
from crispflow.comparison.tasks import Flow
from crispflow.comparison.tasks.boundaries import ods
from crispflow.eval.curves import Curve

AEE = Flow.metrics["aee"]


def sums(values):
    return np.stack([values, np.ones(len(values))], axis=1)[:, None]


@pytest.mark.parametrize(("groups", "frames"), [(5, 1), (8, 6), (40, 1)])
def test_intervals_cover_the_true_difference(rng, groups, frames):
    names, covered = np.repeat(np.arange(groups), frames), []
    for _ in range(300):
        difficulty = rng.lognormal(size=len(names))
        change = 0.3 + rng.normal(size=groups)[names] + 0.3 * rng.normal(size=len(names))
        found = Sample(AEE, sums(difficulty + change), names).against(Sample(AEE, sums(difficulty), names))
        covered.append(found["low"] <= 0.3 <= found["high"])
    assert 0.92 <= np.mean(covered) <= 0.98


def test_pairing_finds_a_small_steady_gain_among_very_different_items(rng):
    errors, names = rng.lognormal(0, 2, 20), range(20)
    base, better = (Sample(AEE, sums(e), names) for e in (errors + rng.uniform(0.01, 0.02, 20), errors))
    assert [better.against(base)[key] for key in ("verdict", "wins", "losses")] == ["better", 20, 0]
    assert base.against(better)["verdict"] == "worse" and base.against(base)["verdict"] == UNDECIDED


def test_a_steady_ratio_is_found_however_the_items_differ(rng):
    logs, geometric = rng.normal(0, 2, 10), Flow.metrics["aee_geometric"]
    base, better = (Sample(geometric, sums(each), range(10)) for each in (logs, logs + np.log(0.9)))
    found = better.against(base)
    assert found["verdict"] == "better" and [found["low"], found["high"]] == pytest.approx([-0.1 * base.value] * 2)


def test_one_sequence_decides_nothing():
    assert Sample(AEE, sums([1, 1]), ["a", "a"]).against(Sample(AEE, sums([5, 6]), ["a", "a"]))["verdict"] == UNDECIDED


def test_no_sequence_chooses_its_own_scale():
    chosen, advice = calibrate(AEE, [sums([1, 1, 9]), sums([2, 2, 1])], ["a", "a", "b"])
    assert chosen.tolist() == [1, 1, 0] and advice == 1


def test_ods_is_the_benchmarks(rng):
    predicted = np.sort(rng.integers(1, 3000, 99))[::-1]
    matched = (1000 * (1 - np.exp(-predicted / 1100))).astype(int)
    counts = np.column_stack([matched, np.full(99, 1000), matched, predicted])
    assert ods(counts.ravel()) == pytest.approx(Curve(counts[None]).best.f, abs=1e-9)
