"""Clips with exact tracks and masks: cut-outs that move, turn and bend before a photograph, under a moving camera."""

from dataclasses import dataclass

import cv2
import numpy as np

SHAPE = HEIGHT, WIDTH = 240, 360
GRID = np.dstack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))).astype(np.float32)


@dataclass(frozen=True)
class Layer:
    """An RGBA texture. Its path has, for each frame, the x and y of its centre, an angle and the log of a scale."""

    texture: np.ndarray
    path: np.ndarray
    bend: float

    def to_texture(self, places, frame):
        x, y, angle, log_scale = self.path[frame]
        turned = (places - (x, y)) @ rotation(angle) / np.exp(log_scale)
        return turned + self._bending(turned, frame) + np.array(self.texture.shape[1::-1]) / 2

    def to_frame(self, places, frame):
        x, y, angle, log_scale = self.path[frame]
        turned = bent = places - np.array(self.texture.shape[1::-1]) / 2
        for _ in range(20):
            turned = bent - self._bending(turned, frame)
        return turned * np.exp(log_scale) @ rotation(-angle) + (x, y)

    def view(self, frame):
        places = self.to_texture(GRID, frame).astype(np.float32)
        colours = cv2.remap(self.texture[..., :3], places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        return colours, cv2.remap(self.texture[..., 3], places, None, cv2.INTER_LINEAR)

    def _bending(self, places, frame):
        return self.bend * np.sin(places[..., ::-1] / 25 + frame / 4)


@dataclass(frozen=True)
class Clip:
    """``(T, H, W, 3)`` frames, ``(T, H, W)`` labels, ``(T, N, 2)`` tracks and ``(T, N)`` visibility."""

    frames: np.ndarray
    labels: np.ndarray
    tracks: np.ndarray
    visible: np.ndarray


def render_clip(photographs, seed, length=25, objects=3, points=300):
    """Points are drawn uniformly, so some lie on blank surfaces and on outlines, get hidden, or leave the frame."""
    rng = np.random.default_rng(seed)
    chosen = [photographs[index].astype(np.float32) for index in rng.choice(len(photographs), objects + 1, False)]
    layers = [background(chosen[0], length, rng), *(cut_out(photograph, length, rng) for photograph in chosen[1:])]
    frames, labels = np.zeros((length, *SHAPE, 3), np.uint8), np.zeros((length, *SHAPE), np.uint8)
    gains, noise = np.exp(rng.normal(0, 0.01, length).cumsum()), rng.uniform(1, 4)
    for frame in range(length):
        picture = layers[0].view(frame)[0]
        for label, layer in enumerate(layers[1:], 1):
            colours, alpha = layer.view(frame)
            picture += alpha[..., None] * (colours - picture)
            labels[frame, alpha > 0.5] = label
        noisy = (picture * gains[frame] + rng.normal(0, noise, picture.shape)).clip(0, 255).astype(np.uint8)
        frames[frame] = cv2.imdecode(cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 90])[1], cv2.IMREAD_COLOR)

    starts = rng.integers(0, (WIDTH, HEIGHT), (points, 2))
    owners, tracks = labels[0, starts[:, 1], starts[:, 0]], np.zeros((length, points, 2))
    for label, layer in enumerate(layers):
        on_texture = layer.to_texture(starts[owners == label], 0)
        tracks[:, owners == label] = [layer.to_frame(on_texture, frame) for frame in range(length)]
    x, y = np.rint(tracks).astype(int).transpose(2, 0, 1)
    inside = (x >= 0) & (x < WIDTH) & (y >= 0) & (y < HEIGHT)
    shown = labels[np.arange(length)[:, None], y.clip(0, HEIGHT - 1), x.clip(0, WIDTH - 1)]
    # A point on its own layer's outline is not hidden by the layers behind it.
    return Clip(frames, labels, tracks, inside & (shown <= owners))


def background(photograph, length, rng):
    texture = np.dstack([photograph, np.ones(photograph.shape[:2], np.float32)])
    return Layer(texture, path((WIDTH / 2, HEIGHT / 2, 0, 0.1), (1.5, 1, 0.004, 0.004), length, rng), 0.0)


def cut_out(photograph, length, rng):
    radius, side = rng.uniform(30, 55), 160
    angles = np.linspace(0, 2 * np.pi, 90)
    radii = radius * (1 + sum(rng.uniform(0, 0.13) * np.sin(k * angles + rng.uniform(0, 7)) for k in (2, 3, 5)))
    outline = side / 2 + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    alpha = cv2.fillPoly(np.zeros((side, side), np.uint8), [np.rint(outline).astype(np.int32)], 255, cv2.LINE_AA)
    top, left = (rng.integers(size - side) for size in photograph.shape[:2])
    texture = np.dstack([photograph[top : top + side, left : left + side], alpha / np.float32(255)])
    start = rng.uniform(0.15, 0.85, 2) * (WIDTH, HEIGHT)
    course = path((*start, 0, 0), (2, 1.5, 0.015, 0.008), length, rng)
    # Heading for the middle makes the objects cross.
    course[:, :2] += np.linspace(0, rng.uniform(0.8, 1.8), length)[:, None] * ((WIDTH / 2, HEIGHT / 2) - start)
    return Layer(texture, course, rng.uniform(0, 3))


def path(start, speeds, length, rng):
    """``(T, 4)``, with velocities of about ``speeds`` that wander."""
    velocities = (rng.normal(0, 1, 4) + rng.normal(0, 0.2, (length, 4)).cumsum(axis=0)) * speeds
    return start + velocities.cumsum(axis=0) - velocities[0]


def rotation(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
