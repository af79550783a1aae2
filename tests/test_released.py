"""What a release has offered must keep working. Add to the samples; never change what is in them."""

import inspect
import json
import pkgutil
import shutil
from importlib import import_module
from pathlib import Path

import pytest
import typer

import crispflow as cf
from crispflow.cli import app
from crispflow.io.weights import read_weights
from crispflow.training.engine.checkpoints import Checkpoint

SAMPLES = Path(__file__).parent / "samples"
PACKAGES = [
    "",
    ".eval",
    ".datasets",
    ".viz",
    *(f".pipelines.{n}" for n in ("flow", "hierarchy", "proposals", "segmentation")),
]


def parameters(function):
    """Each one's name, with a star if it is keyword-only and an equals sign if it may be left out."""
    return [
        "*" * (each.kind >= each.KEYWORD_ONLY) + name + "=" * (each.default is not each.empty)
        for name, each in inspect.signature(function).parameters.items()
        if each.kind != each.VAR_KEYWORD
    ]


def functions():
    for package in (import_module(f"crispflow{name}") for name in PACKAGES):
        for name, value in ((name, getattr(package, name)) for name in package.__all__):
            members = vars(value) if inspect.isclass(value) else {}
            if callable(value) and value is not cf.InputError:
                yield f"{package.__name__}.{name}", parameters(value)
            for member in (each for each in members if each == "__call__" or not each.startswith("_")):
                found = getattr(value, member)
                yield (
                    f"{package.__name__}.{name}.{member}",
                    parameters(found) if inspect.isroutine(found) and callable(found) else [],
                )


def flags(command, name="crispflow"):
    yield name, [flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag.startswith("-")]
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{name} {word}")


def surface():
    return {"functions": dict(functions()), "commands": dict(flags(typer.main.get_command(app)))}


def test_released_names_arguments_and_flags_remain():
    released, now = json.loads((SAMPLES / "surface.json").read_text()), surface()
    for name, words in released["commands"].items():
        assert set(words.split()) <= set(now["commands"][name]), name
    for name, words in released["functions"].items():
        old, new = words.split(), now["functions"][name]
        stage = pkgutil.resolve_name(name) if name.split(".")[-1][0].isupper() else None
        for earlier, current in getattr(stage, "aliases", {}).items():
            assert getattr(stage(**{earlier: 3}), current) == getattr(stage(**{current: 3}), earlier) == 3
            new = [f"{earlier}=" if word == f"{current}=" else word for word in new]
        positional = [word for word in old if not word.startswith("*")]
        assert new[: len(positional)] == positional and set(old) <= set(new), name
        assert all(word.endswith("=") for word in set(new) - set(old)), name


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
