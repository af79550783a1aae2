"""From a recipe file to a weights file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from crispflow.backbones.devices import place
from crispflow.io.files import PathLike
from crispflow.io.weights import Weights, write_weights
from crispflow.training.edge_recipe import EdgeRecipe
from crispflow.training.edge_training import train_edges
from crispflow.training.processes import Team, join
from crispflow.training.ranker_training import RankerRecipe, train_ranker
from crispflow.training.recipe_files import from_table, read_table
from crispflow.training.reporting import Report
from crispflow.training.semantic_recipe import SemanticRecipe
from crispflow.training.semantic_training import train_semantic_edges
from crispflow.types import choose, naming

TASKS: dict[str, tuple[type, Callable[[Any, Path, Team, Report], Weights]]] = {
    "edges": (EdgeRecipe, train_edges),
    "semantic-edges": (SemanticRecipe, train_semantic_edges),
    "ranker": (RankerRecipe, train_ranker),
}


def read_recipe(path: PathLike) -> Any:
    """The checked settings of a recipe file, of the type that its key ``task`` names."""
    with naming(path):
        table = read_table(path)
        return from_table(choose(TASKS, str(table.get("task", "edges")), "task")[0], table, Path(path).parent)


def train(
    recipe_path: PathLike,
    folder: PathLike,
    *,
    device: str = "auto",
    precision: str = "auto",
    report: Report = lambda done, total, remark: None,
) -> Path:
    """Run a recipe, and return the path of the weights: ``folder/RECIPE_STEM.safetensors``.

    ``report`` gets the steps done, the steps in all and a remark.
    """
    recipe = read_recipe(recipe_path)
    output = Path(folder) / f"{Path(recipe_path).stem}.safetensors"
    with join(place(device, precision)) as team:
        weights = TASKS[recipe.task][1](recipe, Path(folder), team, report)
        if team.rank == 0:
            write_weights(output, weights)
    return output
