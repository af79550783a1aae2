"""Edges by category for just the classes that an image holds, so that time and memory follow the scene."""

from collections.abc import Sequence

import torch

from crispflow.edges.nets.base import enlarge
from crispflow.edges.nets.guided_casenet import GuidedCASENet
from crispflow.types import EdgeMap


def present_edges(network: GuidedCASENet, image: torch.Tensor, tokens: torch.Tensor, wanted: Sequence[int]) -> EdgeMap:
    """What the network's ``forward`` gives for one ``(1, 3, H, W)`` image, for the ``wanted`` classes in that order."""
    pixels, padded_tokens = network.padded(image, tokens)
    outputs, size = network.activations(pixels, padded_tokens, needed=()), image.shape[2:]
    assert outputs.regions is not None and outputs.classes is not None
    edges = network.without_flat_areas(network.without_margin(outputs.fused, size).sigmoid(), image)[0].cpu().numpy()
    logits = enlarge(outputs.regions[:, [0, *(number + 1 for number in outputs.classes)]], 8, pixels.shape[2:])
    scores = network.without_margin(logits, size).softmax(dim=1)[0].cpu().numpy()
    rows = {wanted.index(number): row for row, number in enumerate(outputs.classes) if number in wanted}
    # The areas of all other classes count as background.
    background = scores[[0, *(row + 1 for row in range(len(edges)) if row not in rows.values())]].sum(axis=0)
    found = EdgeMap.of_few_classes(size, [network.class_names[number] for number in wanted], sorted(rows), True)
    assert found.classes is not None and found.class_scores is not None
    found.class_scores[0] = background.clip(0, 1)
    for index, row in rows.items():
        found.classes[index], found.class_scores[index + 1] = edges[row], scores[row + 1]
    found.strength[:] = edges[list(rows.values())].max(axis=0, initial=0)
    return found
