"""From a recipe file to a weights file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from crispflow.backbones.devices import place
from crispflow.backbones.pretrained import WEIGHTS_SUFFIXES
from crispflow.io.files import PathLike
from crispflow.io.weights import write_weights
from crispflow.training.edge_recipe import EdgeRecipe
from crispflow.training.edge_training import train_edges
from crispflow.training.recipes import from_table, read_table
from crispflow.types import naming


def train(
    recipe_path: PathLike,
    folder: PathLike,
    *,
    device: str = "auto",
    precision: str = "auto",
    report: Callable[[int, int, str], None] = lambda done, total, remark: None,
) -> Path:
    """Run a recipe, and return the path of the weights: ``folder/RECIPE_STEM.safetensors``."""
    path = Path(recipe_path)
    placement = place(device, precision)
    with naming(path):
        recipe = from_table(EdgeRecipe, read_table(path), path.parent)
    if recipe.network.pretrained.endswith(WEIGHTS_SUFFIXES):
        local = str(path.parent / recipe.network.pretrained)
        recipe = replace(recipe, network=replace(recipe.network, pretrained=local))
    output = Path(folder) / f"{path.stem}.safetensors"
    write_weights(output, train_edges(recipe, Path(folder), placement, report))
    return output
