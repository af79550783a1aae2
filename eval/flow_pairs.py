"""The real flow pairs, and the errors that ours are divided by: those of the default preset of version 0.1.1."""

import csv

from bench import ROOT, data_folder

import crispflow as cf
from crispflow.datasets.flow_pairs import FlowItem

DATA = data_folder()


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def _tuning_pair(path):
    dataset, name = path.split("/")
    return FlowItem(name, dataset, *(DATA / "pairs" / path / f"{part}.png" for part in ("first", "second", "flow")))


SINTEL = cf.datasets.sintel(DATA / "sintel", "final")
# Settings are chosen on TUNING, and never on HELD_OUT.
HELD_OUT = [
    *SINTEL,
    *cf.datasets.sintel(DATA / "sintel", "clean"),
    *cf.datasets.middlebury(DATA / "middlebury"),
    *cf.datasets.kitti(DATA / "kitti2015"),
]
_RELEASE, _PEERS = rows(DATA / "flow_release.tsv"), rows(DATA / "flow_peers.tsv")
TUNING = [_tuning_pair(row["pair"]) for row in _RELEASE]
BASELINE = {tuple(row["pair"].split("/")): float(row["default"]) for row in _RELEASE}
BASELINE |= {(row["dataset"], row["pair"]): float(row["aee"]) for row in rows(ROOT / "eval/flow_baseline.tsv")}
RELEASED = {(row["dataset"], row["pair"]): float(row["aee"]) for row in rows(ROOT / "eval/flow_restricted.tsv")}


def baseline_error(item):
    return BASELINE[item.dataset, item.name]


def peer_error(item, method):
    """The stored AEE of ``deepflow`` on any pair, or of ``epicflow-cpm-pidinet`` on a held-out one."""
    if item in TUNING:
        return float(_RELEASE[TUNING.index(item)][method])
    key = item.dataset, item.name.removesuffix("_10"), method
    return next(float(row["aee"]) for row in _PEERS if (row["dataset"], row["pair"], row["method"]) == key)
