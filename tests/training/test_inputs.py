"""What a run reads: its recipe, its data, its first weights and its checkpoint."""

import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import crispflow as cf
from crispflow.backbones.devices import place
from crispflow.edges.nets import build_network
from crispflow.edges.registry import weights_file
from crispflow.io.weights import read_weights, write_weights
from crispflow.training.engine.checkpoints import Checkpoint
from crispflow.training.engine.feature_cache import cached_tokens
from crispflow.training.engine.initialisation import initialise, load_every_layer
from crispflow.training.run import read_recipe, train

RECIPE = """
data = { images = "site/images", labels = "site/labels" }
augmentation.crop = 32
optimiser = { steps = 1, batch = 2 }
[network]
"""
SCRATCH = 'backbone = "tiny"\npretrained = "none"'


@pytest.fixture
def recipe(tmp_path, toy):
    """Writes the recipe with these keys of ``network``, beside one photograph and its labels."""
    cf.write_image(tmp_path / "site/images/a.png", toy[0])
    cf.write_labels(tmp_path / "site/labels/a.png", toy[1])

    def write(network=SCRATCH, head=RECIPE):
        (tmp_path / "mine.toml").write_text(head + network)
        return tmp_path / "mine.toml"

    return write


def steps_taken(recipe, folder):
    steps = []
    train(recipe, folder, device="cpu", report=lambda done, *_: steps.append(done))
    return steps


def test_changed_data_is_refused_and_moved_data_is_not(tmp_path, recipe, toy):
    assert steps_taken(recipe(), tmp_path / "run") == [1]
    shutil.copytree(tmp_path / "site", tmp_path / "moved")
    assert steps_taken(recipe(head=RECIPE.replace("site", "moved")), tmp_path / "run") == []

    cf.write_labels(tmp_path / "moved/labels/a.png", ~toy[1])
    with pytest.raises(cf.InputError, match="named in data have changed"):
        train(tmp_path / "mine.toml", tmp_path / "run")
    for kind in ("images", "labels"):
        shutil.copy(tmp_path / f"site/{kind}/a.png", tmp_path / f"site/{kind}/b.png")
    with pytest.raises(cf.InputError, match="named in data have changed"):
        train(recipe(), tmp_path / "run")


def test_a_changed_start_is_refused_and_a_missing_one_is_not_needed_again(tmp_path, recipe):
    path = recipe('start = "first.safetensors"\nbackbone = "tiny"\nwidths = [40, 32, 24, 16, 12]')
    with pytest.raises(cf.InputError, match=r"no such file, which network\.start names"):
        train(path, tmp_path / "run")
    shutil.copy(weights_file("ced-tiny"), tmp_path / "first.safetensors")
    shutil.copy(train(path, tmp_path / "run"), tmp_path / "first.safetensors")
    with pytest.raises(cf.InputError, match=r"named in network\.start have changed"):
        train(path, tmp_path / "run")
    (tmp_path / "first.safetensors").unlink()
    assert steps_taken(path, tmp_path / "run") == []


@pytest.mark.parametrize("key", ["start", "pretrained", "teacher"])
def test_a_run_never_writes_over_weights_that_it_reads(tmp_path, recipe, key):
    shutil.copy(weights_file("ced-tiny"), tmp_path / "mine.safetensors")
    (tmp_path / "link").symlink_to(tmp_path)
    line = "[teacher]\nweights" if key == "teacher" else key
    with pytest.raises(cf.InputError, match=f"write over its own .*{key}"):
        train(recipe(f'{line} = "mine.safetensors"'), tmp_path / "link")
    assert (tmp_path / "mine.safetensors").read_bytes() == weights_file("ced-tiny").read_bytes()


def test_a_checkpoint_from_before_a_key_was_added_resumes_at_its_default(tmp_path, recipe):
    train(recipe(), tmp_path / "run")
    state = torch.load(tmp_path / "run/checkpoint.pt", weights_only=True)
    del state["settings"]["checksums"], state["settings"]["augmentation"]["fog"]
    torch.save(state, tmp_path / "run/checkpoint.pt")
    with pytest.warns(UserWarning, match="does not record its data"):
        assert steps_taken(recipe(), tmp_path / "run") == []
    with pytest.raises(cf.InputError, match=r"augmentation\.fog"):
        train(recipe(head="augmentation.fog = 0.5" + RECIPE), tmp_path / "run")


def test_a_damaged_checkpoint_is_named_and_kept(tmp_path, recipe, refused):
    (tmp_path / "checkpoint.pt").write_bytes(b"")
    assert "checkpoint.pt: damaged" in refused("train", recipe(), "-o", tmp_path)
    assert (tmp_path / "checkpoint.pt").exists()


def test_a_checkpoint_that_cannot_be_written_keeps_the_last(tmp_path):
    resource = pytest.importorskip("resource")
    checkpoint = Checkpoint(tmp_path / "checkpoint.pt", {}, {"network": torch.nn.Linear(300, 300)})
    checkpoint.save([0.5])
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*checkpoint\.pt"):
            checkpoint.save([0.5, 0.25])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert checkpoint.restore() == [0.5] and list(tmp_path.iterdir()) == [checkpoint.path]


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        ('start = "ced-tiny"', {"kind": "ced", "backbone": "tiny", "widths": (40, 32, 24, 16, 12), "mixed": True}),
        ('start = "hed"', {"kind": "hed", "backbone": "shallow"}),
        ('start = "ced-tiny"\nkind = "hed"', {"kind": "hed", "backbone": "tiny"}),
        (
            'start = "ced-tiny"\nwidths = [8, 8, 8, 8, 8]',
            {"kind": "ced", "backbone": "tiny", "widths": (8,) * 5, "mixed": True},
        ),
    ],
)
def test_start_brings_the_architecture_that_the_recipe_leaves_out(recipe, network, expected):
    assert read_recipe(recipe(network)).network.architecture == expected


def test_parts_of_start_that_a_recipe_cannot_name_are_left_out(tmp_path, recipe):
    tiny = read_weights(weights_file("ced-tiny"))
    further = {
        "architecture": tiny.architecture | {"extra": [4]},
        "tensors": {**tiny.tensors, "extra.bias": np.ones(4)},
    }
    write_weights(tmp_path / "more.safetensors", replace(tiny, **further))
    settings = read_recipe(recipe('start = "more.safetensors"')).network
    network = build_network(**settings.architecture)
    initialise(network, settings.start, "none")
    load_every_layer(build_network(**settings.architecture), settings.start)
    assert all(np.array_equal(tensor, tiny.tensors[name]) for name, tensor in network.state_dict().items())


def test_a_frozen_network_needs_all_its_layers():
    with pytest.raises(cf.InputError, match="architecture of ced-tiny"):
        load_every_layer(build_network("ced", "tiny", widths=(40, 32, 24, 16, 12)), "ced")


def test_weights_beyond_fp16_are_not_written(tmp_path, recipe):
    with pytest.raises(cf.InputError, match="too large for fp16"):
        train(recipe(head=RECIPE.replace("steps = 1", "steps = 1, warm_up = 1, learning_rate = 1e9")), tmp_path)
    assert not (tmp_path / "mine.safetensors").exists()


def test_a_run_keeps_the_architecture_that_it_began_with(recipe):
    resumed = {"network": {"kind": "ced", "backbone": "tiny", "widths": None, "start": "ced-tiny"}}
    assert read_recipe(recipe('start = "ced-tiny"\nbackbone = "tiny"'), resumed).network.widths is None


def test_recipes_as_people_type_them(tmp_path, recipe, monkeypatch):
    monkeypatch.setenv("FIRST", str(weights_file("ced-tiny")))
    path = recipe('start = "$FIRST"', RECIPE.replace("steps = 1", "steps = 1e4"))
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    read = read_recipe(path)
    assert repr(read.optimiser.steps) == "10000" and read.network.backbone == "tiny"
    path.write_text(RECIPE, encoding="utf-16")
    with pytest.raises(cf.InputError, match="in UTF-8"):
        read_recipe(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("site/images", r"C:\Users\me", "single quotes"),
        ("site/images", r"site\train", "single quotes"),
        ("site/images", "", r"data\.images is empty"),
        ("steps = 1", "steps = 1.5", r"optimiser\.steps to be int"),
        ("steps = 1", "momentum = nan", r"optimiser\.momentum to be a finite number"),
        ("steps = 1", "learning_rate = inf", "finite"),
        ('"site/images"', '["a", "b"]', "a path in quotes"),
        ("[network]", '[network]\nstart = "run/checkpoint.pt"\n', r"takes a \.safetensors file"),
        ("augmentation.crop = 32", "checksums = {}", "unknown key"),
    ],
)
def test_mistyped_recipes_name_the_cause(recipe, old, new, message):
    with pytest.raises(cf.InputError, match=message):
        read_recipe(recipe(head=RECIPE.replace(old, new)))


def test_a_backbone_that_is_not_downloaded_says_offline(tmp_path, recipe):
    pytest.importorskip("huggingface_hub")
    command = [sys.executable, "-m", "crispflow", "train", recipe(""), "-o", tmp_path / "run"]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    done = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and done.stderr.count("\n") == 1
    assert "offline" in done.stderr and "network.pretrained" in done.stderr


def test_tokens_are_keyed_by_the_backbone_s_weights(tmp_path, monkeypatch, toy):
    transformers = pytest.importorskip("transformers")
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, mlp_ratio=1, image_size=28)
    model, tokens = transformers.Dinov2Model(config), []
    for name in ("first", "copy", "tuned"):
        if name == "tuned":
            model.layernorm.bias.data[0] = 5
        model.save_pretrained(tmp_path / name)
        monkeypatch.setenv("CRISPFLOW_DINOV2", str(tmp_path / name))
        tokens.append(cached_tokens(tmp_path / "cache", toy[0], 48, place("cpu", "fp32")))
    assert len(list((tmp_path / "cache").iterdir())) == 2 and not np.array_equal(tokens[0], tokens[2])
