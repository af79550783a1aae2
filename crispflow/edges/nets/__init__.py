"""Edge networks, and how they are rebuilt from and turned into weights files."""

from typing import Any

import torch

from crispflow.backbones.compact import CompactEncoder
from crispflow.edges.nets.ced import CED
from crispflow.io.weights import Weights
from crispflow.types import InputError, choose

BACKBONES = {"compact": CompactEncoder}
NETWORKS = {"ced": CED}


def build_network(kind: str, backbone: str, widths: tuple[int, ...]) -> CED:
    """An untrained network."""
    return choose(NETWORKS, kind, "edge network")(choose(BACKBONES, backbone, "backbone")(), widths)


def network_from_weights(weights: Weights) -> CED:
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


def weights_from_network(network: CED, architecture: dict[str, Any], card: dict[str, Any]) -> Weights:
    """The network's tensors in fp16."""
    tensors = {
        name: (tensor.half() if tensor.is_floating_point() else tensor).cpu().contiguous().numpy()
        for name, tensor in network.state_dict().items()
    }
    return Weights(architecture, tensors, card)
