"""A real network's coarse output: a linear head on DINOv2's tokens at their own 14 px, fitted to VOC masks."""

from bench import CACHE

from crispflow.backbones.devices import place
from crispflow.backbones.dinov2 import LAYER_CHANNELS
from crispflow.training.engine.feature_cache import cached_tokens
from crispflow.training.examples import linear_probes

CLASSES = 21


def tokens_of(item):
    return cached_tokens(CACHE, item.image(), 14, place())[..., -2 * LAYER_CHANNELS :]


def fitted(items):
    """A function from an item to ``(21, h, w)`` probabilities."""
    head = linear_probes.fit_head([tokens_of(item) for item in items], [item.labels() for item in items], CLASSES)
    return lambda item: head(tokens_of(item))


def cross_fitted(items):
    """Each item's probabilities from a head that has not seen it."""
    return linear_probes.cross_fitted([tokens_of(item) for item in items], [item.labels() for item in items], CLASSES)
