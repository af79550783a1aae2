"""Weight initialisation from pretrained files and other detectors."""

from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from typing import Any

import torch

from crispflow.backbones.pretrained import pretrained_tensors
from crispflow.edges.nets.base import EdgeNetwork
from crispflow.edges.registry import weights_file
from crispflow.io.weights import read_weights
from crispflow.types import InputError, naming


def with_start_architecture(recipe: Any, given: Collection[str], resumed: Mapping[str, Any]) -> Any:
    """Fill the keys of the recipe's ``network`` that are not ``given`` from the architecture of ``network.start``.

    A network of another kind, or on another backbone, takes none of the options of those weights. If the
    weights are gone, the keys come from ``resumed``, the checkpoint's ``network``.
    """
    network = getattr(recipe, "network", None)
    if network is None or network.start == "none":
        return recipe
    with naming("network.start takes a .safetensors file or a name"):
        file = weights_file(network.start)
    # It may be the result of a run that is still to come.
    if not file.exists():
        return _with_options(recipe, resumed, {*given, "start", "pretrained"})
    stored = read_weights(file).architecture
    if "backbone" not in stored:
        raise InputError(f"{network.start}: expected the weights of a detector, got those of a {stored['kind']}")
    # Edges by category and plain edges have no kind in common.
    if "kind" not in given and ("classes" in stored) != hasattr(recipe, "classes"):
        return recipe
    contradicted = [key for key in ("kind", "backbone") if key in given and getattr(network, key) != stored[key]]
    return _with_options(recipe, {"backbone": stored["backbone"]} if contradicted else stored, given)


def _with_options(recipe: Any, offered: Mapping[str, Any], given: Collection[str]) -> Any:
    network = recipe.network
    taken = {key.name: offered[key.name] for key in fields(network) if key.name in offered and key.name not in given}
    options = {key: tuple(value) if isinstance(value, list) else value for key, value in taken.items()}
    return replace(recipe, network=replace(network, **options))


def initialise(network: EdgeNetwork, start: str, pretrained: str) -> None:
    """Take every layer that fits from the detector ``start``, or else the backbone's from an ImageNet model."""
    if start != "none":
        weights = read_weights(weights_file(start))
        own, given = network.state_dict(), weights.tensors
        fitting = [name for name in own if name in given and own[name].shape == given[name].shape]
        needed = [f"backbone.{name}" for name in network.backbone.pretrained_names()]
        if not (fitting and set(needed) <= set(fitting)):
            backbone = weights.architecture.get("backbone")
            raise InputError(f"{start}: its backbone is {backbone!r}, which does not fit this recipe's network")
        network.load_state_dict({name: torch.tensor(given[name]) for name in fitting}, strict=False)
    elif pretrained != "none":
        with naming(pretrained):
            network.backbone.load_pretrained(pretrained_tensors(pretrained))


def load_every_layer(network: EdgeNetwork, source: str) -> None:
    """Load all layers strictly, for a frozen network, which could never learn those that ``source`` lacks."""
    own, given = network.state_dict(), read_weights(weights_file(source)).tensors
    if not all(name in given and given[name].shape == tensor.shape for name, tensor in own.items()):
        raise InputError(f"{source}: expected weights with the architecture of ced-tiny")
    network.load_state_dict({name: torch.tensor(given[name]) for name in own})
