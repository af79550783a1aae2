"""New candidates from good ones: holes filled, a neighbouring region added, or a part removed."""

import numpy as np

from crispflow.ops.kernels import kernel
from crispflow.pipelines.proposals.bitsets import ONE, area_table, intersects, lowest_bit, pack, set_areas, shared_area
from crispflow.pipelines.proposals.scene import Scene

# Smaller changes give near-duplicates.
_MIN_CHANGE = 0.04


def filled(scene: Scene, sets: np.ndarray) -> np.ndarray:
    """Fill each set's holes: add all superpixels that cannot be reached from the image's border."""
    on_frame = np.zeros((1, len(scene.neighbours)), bool)
    for side in (scene.superpixels[[0, -1]], scene.superpixels[:, [0, -1]]):
        on_frame[0, side] = True
    free_frame = pack(on_frame) & ~sets
    outside = _flood_fill(sets, free_frame.copy(), np.zeros_like(sets), scene.neighbours)
    result = ~outside & pack(np.ones_like(on_frame))
    # A set that covers the whole border would be filled to the whole image, so it stays as it is.
    return np.where(free_frame.any(axis=1, keepdims=True), result, sets)


def edited(scene: Scene, sets: np.ndarray, each: int) -> np.ndarray:
    """Add or remove one region: up to ``each`` edits per set and tree, by its coarsest regions that are no larger."""
    table = area_table(scene.graph.areas)
    areas, outside = set_areas(table, sets), ~sets
    edits = [_edits(sets, outside, areas, *tree, set_areas(table, tree[0]), table, each) for tree in scene.regions]
    return np.vstack(edits)


@kernel
def _flood_fill(blocked: np.ndarray, reached: np.ndarray, done: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    for row in range(len(blocked)):
        word = 0
        while word < blocked.shape[1]:
            waiting = reached[row, word] & ~done[row, word]
            if not waiting:
                word += 1
                continue
            done[row, word] |= waiting
            while waiting:
                member = 64 * word + lowest_bit(waiting)
                waiting &= waiting - ONE
                for other in range(blocked.shape[1]):
                    reached[row, other] |= neighbours[member, other] & ~blocked[row, other]
            word = 0
    return reached


@kernel
def _edits(
    sets: np.ndarray,
    outside: np.ndarray,
    areas: np.ndarray,
    regions: np.ndarray,
    touched: np.ndarray,
    region_areas: np.ndarray,
    table: np.ndarray,
    each: int,
) -> np.ndarray:
    results, count = np.empty((len(sets) * each, sets.shape[1]), np.uint64), 0
    for row in range(len(sets)):
        least, stop = _MIN_CHANGE * areas[row], count + each
        for region in range(len(regions)):
            size = region_areas[region]
            if not (least <= size <= areas[row] and intersects(sets, row, touched, region)):
                continue
            shared = shared_area(table, sets, row, regions, region)
            if size - shared >= least and count < stop:
                for word in range(sets.shape[1]):
                    results[count, word] = sets[row, word] | regions[region, word]
                count += 1
            if least <= shared <= areas[row] / 2 and count < stop and intersects(outside, row, touched, region):
                for word in range(sets.shape[1]):
                    results[count, word] = sets[row, word] & ~regions[region, word]
                count += 1
            if count == stop:
                break
    return results[:count]
