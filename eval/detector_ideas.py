"""Changes to the training of `ced` and `ced-tiny`, tried in short runs on BSDS500 train and scored on val.

Runs go to runs/ideas, and resume. The teacher, `ced-large`, has seen val, which may flatter its pupils a little.
"""

from functools import partial, reduce

from bench import CACHE, ROOT, RUNS, data_folder, paired_crispness, run_parts, with_setting

import crispflow as cf
from crispflow.backbones.catalogue import BACKBONES
from crispflow.backbones.devices import place
from crispflow.backbones.resnet import ResNet
from crispflow.io.weights import write_weights
from crispflow.training.edge_training import train_edges
from crispflow.training.processes import join
from crispflow.training.run import read_recipe

DATA = data_folder()
VAL = cf.datasets.bsds(DATA / "BSDS500", "val")
BACKBONES["tiny-pretrained"] = partial(ResNet, (1, 1, 1, 1), (64, 128, 32, 32), pretrained_stages=2)
BACKBONES["tiny-deep"] = partial(ResNet, (1, 2, 3, 3), (64, 40, 40, 40), pretrained_stages=1)
BACKBONES["compact-pretrained"] = partial(ResNet, (2, 2, 2, 1), (64, 128, 256, 512), stem=True)

SHORT = {"optimiser.steps": 1000, "optimiser.average": 0.99, "augmentation.crop": 160, "cache": CACHE}
TAUGHT = {"teacher.weights": "ced-large", "teacher.scales": (0.5, 1.0), "data.voc": DATA / "VOC2007"}
MILD = {"augmentation.rotation": 0.1, "augmentation.zoom": 1.2, "augmentation.colour": 0.12}
TINY = {"network.backbone": "tiny", "network.widths": (40, 32, 24, 16, 12), "optimiser.learning_rate": 2e-3}
TINY_PRETRAINED = {"network.backbone": "tiny-pretrained", "network.widths": (24, 24, 24, 16, 12)}
TINY_MUON = {"optimiser.kind": "muon", "optimiser.learning_rate": 6e-3}


def trained(name, changes):
    """The detector that ced-held-out.toml gives after some changes."""
    recipe, folder = read_recipe(ROOT / "edges/ced-held-out.toml"), RUNS / "ideas" / name
    recipe = reduce(lambda changed, setting: with_setting(changed, *setting), changes.items(), recipe)
    with join(place()) as team:
        write_weights(folder / "result.safetensors", train_edges(recipe, folder, team, lambda *progress: None))
    return cf.load_detector(weights=folder / "result.safetensors")


def trials(model, base, ideas):
    baseline, truths = None, [item.boundaries() for item in VAL]
    for idea, changes in {"no change": {}, **ideas}.items():
        detector = trained(f"{model} {idea}".replace(" ", "-"), SHORT | base | changes)
        maps = cf.eval.Lazy(lambda item, d=detector: d(item.image()), VAL)
        score = cf.eval.crispness(maps, truths, thresholds=33)
        baseline = baseline or score
        yield {"idea": idea, **paired_crispness(score, baseline)}


def tiny():
    """ced-tiny; differences with 95 % intervals over images"""
    ideas = {
        "one more pretrained stage": TINY_PRETRAINED,
        "a deeper encoder": {"network.backbone": "tiny-deep"},
        "Muon": TINY_MUON,
        "milder augmentation": MILD,
        "more weight on confidence": {"loss.confidence": 5.0, "loss.balanced": 2.0},
        "teacher and VOC": TAUGHT,
    }
    return trials("tiny", TINY, ideas)


def tiny_long():
    """The two changes that help ced-tiny, at the shipped recipe's number of steps"""
    base = TINY | {"optimiser.steps": 7000, "optimiser.average": 0.998}
    return trials("tiny long", base, {"one more pretrained stage and Muon": TINY_PRETRAINED | TINY_MUON})


def ced():
    """ced; differences with 95 % intervals over images"""
    ideas = {
        "one more pretrained stage": {
            "network.backbone": "compact-pretrained",
            "network.widths": (64, 64, 48, 32, 16, 16),
        },
        "Muon": {"optimiser.kind": "muon", "optimiser.learning_rate": 2e-3},
        "larger crops": {"augmentation.crop": 256},
        "teacher and VOC": TAUGHT,
        "the teacher alone": TAUGHT | {"teacher.share": 1.0},
    }
    return trials("ced", {}, ideas)


if __name__ == "__main__":
    run_parts(__doc__, tiny, tiny_long, ced)
