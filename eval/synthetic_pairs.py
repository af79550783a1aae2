"""Frame pairs with exact flow, for tuning: objects cut from VOC2007 train, moved over its photographs."""

import cv2
import numpy as np

import crispflow as cf

HEIGHT, WIDTH = 384, 640
GRID = np.dstack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))).astype(np.float32)


def synthetic_pair(items, seed):
    """Two frames and their flow. Speeds are 2 to 100 px; half have blur, fog and flicker, a third noise."""
    rng = np.random.default_rng(seed)
    speed = np.exp(rng.uniform(np.log(2), np.log(100)))
    degraded = seed % 2
    frames, flow = np.zeros((2, HEIGHT, WIDTH, 3), np.float32), np.zeros((HEIGHT, WIDTH, 2), np.float32)
    for depth in range(rng.integers(3, 7)):
        texture, to_texture, centre = _layer(items[rng.integers(len(items))], rng, whole=depth == 0)
        motion = _motion(rng, centre, speed * (0.5 if depth == 0 else 1), 500 if depth == 0 else 250)
        if depth == 0 and seed % 4 == 2:
            # A camera moving forward over the ground: flow grows as the square of the distance below the horizon.
            ahead = GRID - (WIDTH / 2, HEIGHT / 3)
            motion -= (min(speed, 40) / 250**2 * ahead[..., 1:].clip(0) * ahead).astype(np.float32)
        shutter = np.linspace(-0.15, 0.15, 7) if degraded else [0]
        haze = rng.uniform(0, 0.8 if depth == 0 else 0.4) * degraded
        for frame, remaining in zip(frames, (1, 0), strict=True):
            # The texture is fixed in the second frame, so any smooth motion gives exact flow.
            views = [_view(texture, to_texture, GRID + (remaining + t) * motion) for t in shutter]
            layer = np.mean(views, axis=0)
            alpha = layer[..., 3:].clip(0, 1)
            frame += alpha * (layer[..., :3] + haze * (0.6 - layer[..., :3]) - frame)
            if remaining:
                flow = np.where(views[len(views) // 2][..., 3:] > 0.5, motion, flow)
    frames[1] *= 1 + degraded * 0.05 * _smooth_field(rng, 1)[..., None]
    if seed % 3 == 0:
        # A camera in poor light: dark, with noise that demosaicing has spread over a few pixels.
        grain = [cv2.GaussianBlur(rng.normal(size=frames.shape[1:]), (0, 0), 0.8) for _ in frames]
        frames = frames * rng.uniform(0.3, 0.8) + rng.uniform(0.01, 0.035) * np.array(grain)
    frames += rng.normal(0, rng.uniform(0, 0.004), frames.shape)
    return *np.rint(frames.clip(0, 1) * 255).astype(np.uint8), flow


def _layer(item, rng, whole):
    image = item.image().astype(np.float32) / 255
    mask = np.ones(image.shape[:2], np.float32)
    centre, zoom = np.array([WIDTH, HEIGHT]) / 2, rng.uniform(1.1, 1.6)
    if not whole:
        instances = item.annotation().instances
        areas = np.bincount(instances.ravel(), minlength=256)[1:255]
        mask = (instances == 1 + areas.argmax()).astype(np.float32)
        centre = rng.uniform(0.1, 0.9, 2) * (WIDTH, HEIGHT)
        zoom = np.clip(rng.uniform(80, 220) / np.sqrt(areas.max()), 0.8, 2)
    anchor = np.argwhere(mask).mean(axis=0)[::-1]
    to_texture = cv2.getRotationMatrix2D(tuple(centre), rng.normal(0, 15), 1 / zoom)
    to_texture[:, 2] += anchor - centre
    return np.dstack([image, mask]), to_texture, centre


def _view(texture, to_texture, points):
    at = cv2.transform(points.astype(np.float32), to_texture)
    view = cv2.remap(texture, at, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    if texture[..., 3].min() == 0:
        view[..., 3] = cv2.remap(texture[..., 3].copy(), at, None, cv2.INTER_LINEAR)
    return view


def _motion(rng, centre, speed, size):
    """A shift, an affine part, and a smooth deformation, as from depth or articulation."""
    linear = rng.normal(0, min(0.4 * speed / size, 0.1), (2, 2))
    bend = rng.uniform(0, 0.15) * min(speed, 30) * _smooth_field(rng, 2)
    return (rng.normal(0, speed * 0.6, 2) + (GRID - centre) @ linear + bend).astype(np.float32)


def _smooth_field(rng, channels):
    coarse = rng.normal(size=(rng.integers(3, 7), rng.integers(4, 10), channels)).astype(np.float32)
    return cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def synthetic_set(data, count):
    """The first ``count`` pairs."""
    items = cf.datasets.voc(data / "VOC2007", "train")
    return [synthetic_pair(items, seed) for seed in range(count)]
