"""The features of superpixels and of their borders, which the ranker sums over each candidate."""

import cv2
import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from crispflow.pipelines.proposals.pooling import Pool
from crispflow.pipelines.proposals.scene import Scene

_LEVELS = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.85])
# Cosines and sines along the axes of an icosahedron in Lab. Their means act as a smooth colour histogram.
_GOLDEN = (1 + 5**0.5) / 2
_VERTICES = np.array([np.roll([0, 1, sign * _GOLDEN], turn) for turn in range(3) for sign in (1, -1)])
_AXES = _VERTICES / np.hypot(1, _GOLDEN)
_FREQUENCIES = np.vstack([_AXES / 18, _AXES / 7]).T * [[0.6], [1], [1]]


def cue_pool(scene: Scene, descriptors: np.ndarray | None = None) -> Pool:
    """A scene's features, ready for pooling. Areas are divided by the image's area, and lengths by its root.

    ``(S, K)`` descriptors mean the same in every image. They also stand in for the scene's embedding if it has none.
    """
    graph, (height, width) = scene.graph, scene.superpixels.shape
    count, unit = len(graph.areas), (height * width) ** 0.5
    area, length = graph.areas / unit**2, graph.lengths / unit
    sides = (graph.superpixels[:, 0], graph.superpixels[0], graph.superpixels[:, -1], graph.superpixels[-1])
    frame = np.column_stack([np.bincount(side, minlength=count) for side in sides]) / unit
    y, x = (graph.region_means(axis + 0.5) / unit for axis in np.indices((height, width)))

    lab = cv2.cvtColor(scene.image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    colour = np.column_stack([graph.region_means(plane) for plane in cv2.split(lab)])
    phases = colour @ _FREQUENCIES
    appearance = {"colour": np.hstack([np.cos(phases), np.sin(phases)]) / _FREQUENCIES.shape[1] ** 0.5}
    if scene.embedding is not None:
        appearance["embedding"] = scene.embedding
    elif descriptors is not None:
        appearance["embedding"] = descriptors - descriptors.mean(axis=0)
    differences = {
        name: np.linalg.norm(np.subtract(*values[graph.pairs.T]), axis=1) for name, values in appearance.items()
    }

    heights = np.column_stack([tree.merge_heights(*graph.pairs.T) for tree in scene.trees])
    strength = graph.arc_means(graph.on_cracks(scene.strength))
    above_levels = (1 + (heights[:, :1] - _LEVELS) / 0.1).clip(0, 2) / 2
    contour = np.column_stack(
        [strength, heights[:, 0], heights.min(axis=1), heights.max(axis=1), *differences.values()]
    )
    contour = np.hstack([contour, above_levels])

    on_frame = np.flatnonzero(frame.any(axis=1))
    # Objectness cues: the geodesic distance to the image's border, and the contrast with the whole and the border.
    arc_costs = [strength**2, *(difference**2 for difference in differences.values())]
    border_distances = [
        np.sqrt(dijkstra(graph.matrix(arc_cost + 1e-6), indices=on_frame, min_only=True)) for arc_cost in arc_costs
    ]
    contrasts = [
        cdist(values, [np.average(values, 0, weights) for weights in (area, frame.sum(axis=1))])
        for values in appearance.values()
    ]
    detail = np.log1p(graph.region_means(np.abs(cv2.Laplacian(lab[..., 0].copy(), -1))))
    chroma = np.hypot(colour[:, 1], colour[:, 2])
    traits = np.column_stack(
        [*border_distances, *contrasts, detail, graph.region_means(scene.strength), colour / 50, chroma / 50]
    )

    normal = graph.normals()
    near, far = graph.pairs.T.ravel(), graph.pairs[:, ::-1].T.ravel()
    normal, contour, length = np.vstack([normal, -normal]), np.tile(contour, (2, 1)), np.tile(length, 2)
    facing = np.column_stack([normal[:, 1].clip(0), (-normal[:, 1]).clip(0), np.abs(normal[:, 0])])

    outline = {
        "length": np.ones(len(length)),
        "chord": np.hypot(*normal.T),
        "contour": contour,
        "facing": facing,
        "facing height": facing * contour[:, 1:2],
        "near traits": traits[near],
        "far traits": traits[far],
        **{name: values[far] for name, values in appearance.items()},
    }
    inside = {
        "area": np.ones(count),
        "moments": np.column_stack([x, y, x * x + area / 12, y * y + area / 12, x * y]),
        "traits": traits,
        "squared traits": traits**2,
        **appearance,
        **{f"squared {name}": (values**2).sum(axis=1) for name, values in appearance.items()},
    }
    if descriptors is not None:
        inside["descriptors"] = descriptors
    inside = {name: (values.T * area).T for name, values in inside.items()}
    outline = {name: (values.T * length).T for name, values in outline.items()}
    for name in ("length", "contour"):
        inside[name] = np.zeros((count, *outline[name].shape[1:]))
        np.add.at(inside[name], near, outline[name])
    return Pool(graph, {**inside, "frame": frame}, outline)
