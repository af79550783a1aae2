"""From a recipe file to a weights file."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.backbones.devices import place
from crispflow.io.files import PathLike
from crispflow.io.outputs import claiming, require_folder
from crispflow.io.weights import Weights, write_weights
from crispflow.training.detail_training import DetailRecipe, train_detail
from crispflow.training.edge_recipe import EdgeRecipe
from crispflow.training.edge_training import train_edges
from crispflow.training.engine.checkpoints import CHECKPOINT_NAME, changed_keys, require_same_settings, stored_settings
from crispflow.training.engine.initialisation import with_start_architecture
from crispflow.training.engine.inputs import input_checksums, require_inputs_kept, require_start
from crispflow.training.engine.processes import World, join
from crispflow.training.engine.recipe_files import from_table, read_table
from crispflow.training.engine.reporting import Report
from crispflow.training.flow_training import FlowRecipe, train_flow
from crispflow.training.picker_training import PickerRecipe, train_picker
from crispflow.training.ranker_training import RankerRecipe, train_ranker
from crispflow.training.recipes import NetworkRecipe, Recipe, with_defaults
from crispflow.training.recovery_training import RecoveryRecipe, train_recovery
from crispflow.training.refiner_training import RefinerRecipe, train_refiner
from crispflow.training.semantic_recipe import SemanticRecipe
from crispflow.training.semantic_training import train_semantic_edges
from crispflow.training.snapper_training import SnapperRecipe, train_snapper
from crispflow.types import InputError, choose, naming

TASKS: dict[str, tuple[type, Callable[[Any, Path, World, Report], Weights]]] = {
    "edges": (EdgeRecipe, train_edges),
    "detail": (DetailRecipe, train_detail),
    "semantic-edges": (SemanticRecipe, train_semantic_edges),
    "flow": (FlowRecipe, train_flow),
    "picker": (PickerRecipe, train_picker),
    "ranker": (RankerRecipe, train_ranker),
    "recovery": (RecoveryRecipe, train_recovery),
    "refiner": (RefinerRecipe, train_refiner),
    "snapper": (SnapperRecipe, train_snapper),
}


def read_recipe(path: PathLike, resumed: dict[str, Any] | None = None) -> Any:
    """The checked settings of a recipe file, of the type that its key ``task`` names.

    ``resumed`` are the settings of the checkpoint that the run goes on from, if there is one.
    """
    with naming(path):
        table = read_table(path)
        kind = choose(TASKS, str(table.get("task", "edges")), "task")[0]
        recipe: Recipe = from_table(kind, table, Path(path).parent)
        # Earlier releases took no architecture from ``start``, and their runs keep the one that they have.
        if resumed and not changed_keys(resumed.get("network", {}), recipe.settings.get("network", {})):
            return recipe
        return with_start_architecture(recipe, table.get("network", {}), (resumed or {}).get("network", {}))


def train(
    recipe_path: PathLike,
    folder: PathLike | None = None,
    *,
    overwrite: bool = False,
    device: str = "auto",
    precision: str = "auto",
    report: Report = lambda done, total, remark: None,
) -> Path:
    """Run a recipe, and return the path of the weights: ``folder/RECIPE_STEM.safetensors``.

    The same call resumes a run that was killed.

    Args:
        recipe_path: a TOML file.
        folder: the run's; by default ``runs/RECIPE_STEM``.
        overwrite: replace files in it that crispflow did not write.
        device: as for `load_detector`, as is ``precision``.
        report: gets the steps done, the steps in all and a remark.
    """
    name = Path(recipe_path).stem
    folder = Path("runs", name) if folder is None else Path(folder)
    output, checkpoint = folder / f"{name}.safetensors", folder / CHECKPOINT_NAME
    require_folder(folder)
    resumed = stored_settings(checkpoint)
    recipe, placement = read_recipe(recipe_path, resumed), place(device, precision)
    require_inputs_kept(recipe, [output, checkpoint])
    if not resumed:
        require_start(recipe)
    if isinstance(recipe, NetworkRecipe):
        recipe = _with_checksums(recipe, resumed, checkpoint)
    # A checkpoint that fits the recipe shows that the files beside it are this run's.
    with claiming([output, folder / "curves.png"], overwrite=overwrite or bool(resumed)), join(placement) as world:
        weights = TASKS[recipe.task][1](recipe, folder, world, report)
        # The loop checks each loss, which says nothing of the last step or of the conversion to fp16.
        if not all(np.isfinite(tensor).all() for tensor in weights.tensors.values()):
            raise InputError("the weights became NaN or too large for fp16; try a lower learning_rate")
        if world.rank == 0:
            write_weights(output, weights)
    return output


def _with_checksums(recipe: NetworkRecipe, resumed: dict[str, Any], checkpoint: Path) -> NetworkRecipe:
    """The recipe with the checksums of its inputs. Before any work, a checkpoint made from others is refused."""
    # Weights that gave only the first state may be gone by the time that a run resumes.
    recipe = replace(recipe, checksums=resumed.get("checksums", {}) | input_checksums(recipe))
    if resumed:
        with naming(checkpoint):
            require_same_settings(with_defaults(resumed, recipe), recipe.settings)
        if not resumed.get("checksums"):
            warnings.warn(f"{checkpoint} does not record its data; delete it if the data has changed", stacklevel=3)
    return recipe
