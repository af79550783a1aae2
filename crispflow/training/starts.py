"""The weights that a run starts from."""

import torch

from crispflow.backbones.pretrained import pretrained_tensors
from crispflow.edges.nets.base import EdgeNetwork
from crispflow.edges.registry import weights_file
from crispflow.io.weights import read_weights
from crispflow.types import InputError, naming


def initialise(network: EdgeNetwork, start: str, pretrained: str) -> None:
    """Take every layer that fits from the detector ``start``, or else the backbone's from an ImageNet model."""
    if start != "none":
        own, given = network.state_dict(), read_weights(weights_file(start)).tensors
        fitting = [name for name in own if name in given and own[name].shape == given[name].shape]
        needed = [f"backbone.{name}" for name in network.backbone.pretrained_names()]
        if not set(needed) <= set(fitting):
            raise InputError(f"{start}: its backbone is not this recipe's; set network.backbone to match")
        network.load_state_dict({name: torch.tensor(given[name]) for name in fitting}, strict=False)
    elif pretrained != "none":
        with naming(pretrained):
            network.backbone.load_pretrained(pretrained_tensors(pretrained))
