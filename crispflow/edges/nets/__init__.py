"""Edge networks, and how they are rebuilt from and turned into weights files."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from crispflow.backbones.catalogue import BACKBONES
from crispflow.edges.nets.base import EdgeNetwork
from crispflow.edges.nets.casenet import CASENet
from crispflow.edges.nets.ced import CED
from crispflow.edges.nets.guided_casenet import GuidedCASENet
from crispflow.edges.nets.hed import HED
from crispflow.edges.nets.original_ced import OriginalCED
from crispflow.io.weights import Weights
from crispflow.types import InputError, choose

NETWORKS: dict[str, Callable[..., EdgeNetwork]] = {
    "ced": CED,
    "original-ced": OriginalCED,
    "hed": HED,
    "casenet": CASENet,
    "guided-casenet": GuidedCASENet,
}


def build_network(kind: str, backbone: str, **options: Any) -> EdgeNetwork:
    """An untrained network. ``options`` are those of its class."""
    network = choose(NETWORKS, kind, "edge network")
    known = inspect.signature(network).parameters
    for name in options.keys() - known:
        raise InputError(f"a network of the kind {kind!r} has no option {name!r}")
    if "classes" in known and "classes" not in options:
        raise InputError(f'a network of the kind {kind!r} needs classes: set task = "semantic-edges"')
    return network(choose(BACKBONES, backbone, "backbone")(), **options)


def network_from_weights(weights: Weights) -> EdgeNetwork:
    """The trained network in float32 and eval mode."""
    choose(NETWORKS, weights.architecture["kind"], "edge network")
    # Initialisation draws random numbers, which must not disturb the caller's seed.
    with torch.random.fork_rng(devices=[]):
        network = build_network(**weights.architecture)
    try:
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.tensors.items()})
    except RuntimeError as error:
        raise InputError(f"the tensors do not fit the architecture {weights.architecture}") from error
    return network.eval()


def weights_from_network(network: EdgeNetwork, architecture: dict[str, Any], card: dict[str, Any]) -> Weights:
    """The network's tensors in fp16."""
    tensors = {
        name: (tensor.half() if tensor.is_floating_point() else tensor).cpu().contiguous().numpy()
        for name, tensor in network.state_dict().items()
    }
    return Weights(architecture, tensors, card)
