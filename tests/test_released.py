"""What a release has offered must keep working. Add to the samples; never change what is in them."""

import inspect
import json
import pkgutil
import shutil
from pathlib import Path

import pytest
import typer

import crispflow as cf
from crispflow.cli import app
from crispflow.io.weights import read_weights
from crispflow.training.engine.checkpoints import Checkpoint

SAMPLES = Path(__file__).parent / "samples"
# The names, arguments and flags that the manual of the last release shows.
MANUAL = json.loads((SAMPLES / "manual.json").read_text())
# Each has its upgrade step in the changelog.
REMOVED = {"crispflow.viz.flow_colours": "longest"}


def parameters(function):
    """Each one's name, with a star if it is keyword-only and an equals sign if it may be left out."""
    return [
        "*" * (each.kind >= each.KEYWORD_ONLY) + name + "=" * (each.default is not each.empty)
        for name, each in inspect.signature(function).parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and not name.startswith("_")
    ]


def flags(command, name="crispflow"):
    yield name, [flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag.startswith("-")]
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{name} {word}")


def test_the_manuals_flags_remain():
    now = dict(flags(typer.main.get_command(app)))
    for name, words in MANUAL["commands"].items():
        assert set(words.split()) <= set(now[name]), name


@pytest.mark.parametrize("name", MANUAL["functions"])
def test_the_manuals_names_and_arguments_remain(name):
    found = pkgutil.resolve_name(name)
    old = [word for word in MANUAL["functions"][name].split() if word.strip("*=") != REMOVED.get(name)]
    new = parameters(found) if old else []
    positional = [word.rstrip("=") for word in old if not word.startswith("*")]
    assert [word.rstrip("=") for word in new[: len(positional)]] == positional
    names, required = {word.strip("*=") for word in new}, {word.lstrip("*") for word in new if not word.endswith("=")}
    assert {word.strip("*=") for word in old} <= names and required <= {word.lstrip("*") for word in old}


def test_stored_proposals_and_hierarchies_open():
    proposals, tree = cf.read_proposals(SAMPLES / "proposals-1.npz"), cf.read_hierarchy(SAMPLES / "hierarchy-1.npz")
    assert proposals.mask(1).tolist() == [[False, True, True]] and proposals.scores.tolist() == [0.75, 0.5]
    assert [proposals.class_names[number] for number in proposals.classes] == ["dog", "cat"]
    assert tree.cut(level=0.3).tolist() == [[1, 1, 0]]


def test_stored_weights_and_checkpoints_open(tmp_path):
    import torch

    assert read_weights(SAMPLES / "weights-1.safetensors").tensors["weight"].tolist() == [[1.5, -2]]
    layer, copy = torch.nn.Linear(2, 1, bias=False), shutil.copy(SAMPLES / "checkpoint-1.pt", tmp_path)
    assert Checkpoint(Path(copy), {"seed": 0}, {"network": layer}).restore() == [0.5, 0.25]
    assert layer.weight.tolist() == [[1.5, -2]]


def keys(value, path=""):
    """Every way into a JSON value."""
    if isinstance(value, list):
        return {key for entry in value for key in keys(entry, path)}
    return (
        {key for name, entry in value.items() for key in keys(entry, f"{path}/{name}")}
        if isinstance(value, dict)
        else {path}
    )


@pytest.mark.parametrize("name", ["score", "report"])
def test_json_results_keep_their_keys(tiny_bsds, name):
    if name == "score":
        result = cf.eval.flow([[[[0, 0]]]], [[[[3, 4]]]])
    else:
        result = cf.compare(["sobel"], bsds=tiny_bsds, tasks=["crispness"])
    assert keys(json.loads((SAMPLES / f"{name}-1.json").read_text())) <= keys(json.loads(json.dumps(result.to_dict())))
