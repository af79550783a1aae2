"""Frame pairs with exact flow: textured planes and objects in 3D, seen by a moving camera."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.ops.warping import warp
from crispflow.training.rendering.camera_effects import simulate_camera
from crispflow.training.rendering.random_fields import log_uniform, smooth_noise
from crispflow.training.rendering.surface_textures import Photograph, object_texture, surface_texture

SHAPE = _HEIGHT, _WIDTH = 320, 480
_GRID = np.dstack(np.meshgrid(np.arange(_WIDTH), np.arange(_HEIGHT))).astype(np.float32)
_CENTRE = np.array([_WIDTH, _HEIGHT]) / 2


@dataclass(frozen=True)
class _Surface:
    """A plane, on which an object may bulge. Matrices act on the first frame's pixels ``(x, y, 1)``.

    Attributes:
        texture: ``(h, w, 3)`` float32 RGB that repeats; or RGBA for an object.
        to_texture: a homography.
        plane: gives the inverse depth, which is about 1 for the nearest things.
        own_motion: a homography, applied before the camera's.
        bulge: ``(H, W)`` further inverse depth, or 0.
        bend: ``(H, W, 2)`` further flow, or 0.
        later_texture: what the second frame shows, if the surface has turned to the light or creased.
    """

    texture: np.ndarray
    to_texture: np.ndarray
    plane: np.ndarray
    own_motion: np.ndarray
    bulge: np.ndarray | float = 0.0
    bend: np.ndarray | float = 0.0
    later_texture: np.ndarray | None = None


def render_pair(
    photographs: Sequence[Photograph], rng: np.random.Generator, creatures: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Render two ``(H, W, 3)`` uint8 frames, and the ``(H, W, 2)`` float32 flow of every pixel, occluded ones too.

    With ``creatures``, so many bodies swing their limbs in front of a quieter scene, as in hand-held clips.
    """
    speed = log_uniform(rng, 2.5, 25 if creatures else 120)
    turn, shift = _camera_motion(speed, rng)
    is_rigid = rng.random() < 0.35
    shutter = np.linspace(-1, 1, 5) * rng.uniform(0.05, 0.22) if not is_rigid and rng.random() < 0.5 else np.zeros(1)
    frames, inverse_depths = np.zeros((2, *SHAPE, 3), np.float32), np.full((2, *SHAPE), -1, np.float32)
    flow = np.zeros((*SHAPE, 2), np.float32)
    surfaces = [*_room(photographs, rng)]
    surfaces += islice(_objects(photographs, 0 if is_rigid else speed, rng), 2 if creatures else None)
    surfaces += [part for _ in range(creatures) for part in _creature(photographs, rng)]
    for surface in surfaces:
        homography = (turn + np.outer(shift, surface.plane)) @ surface.own_motion
        back = np.linalg.inv(homography)
        # The texture is fixed in the second frame, so any smooth motion gives exact flow.
        parallax = np.multiply.outer(surface.bulge, shift).astype(np.float32)
        ends = cv2.transform(_GRID, homography) + parallax
        motion = (ends[..., :2] / np.maximum(ends[..., 2:], 0.2) - _GRID + surface.bend).astype(np.float32)
        gain = np.float32(np.exp(rng.normal(0, 0.015)))
        for index, places in enumerate((_GRID + motion, _GRID)):
            origins = cv2.perspectiveTransform(places, back)
            inverse_depth = cv2.transform(origins, surface.plane[None])
            texture = surface.texture if surface.later_texture is None or not index else surface.later_texture
            views = [_view(texture, surface.to_texture @ back, places + np.float32(t) * motion) for t in shutter]
            layer = sum(views[1:], views[0]) / len(views)
            in_front = inverse_depth > inverse_depths[index]
            mid_exposure = views[len(views) // 2]
            alpha, middle = (in_front * (each[..., 3] if each.shape[2] == 4 else 1) for each in (layer, mid_exposure))
            opacity = alpha.astype(np.float32).clip(0, 1)[..., None]
            frames[index] += opacity * (layer[..., :3] * gain**index - frames[index])
            np.copyto(inverse_depths[index], inverse_depth, where=middle > 0.5)
            if index == 0:
                np.copyto(flow, motion, where=(middle > 0.5)[..., None])
    first, second = simulate_camera(frames.clip(0, 1), inverse_depths.clip(0, 1), rng)
    return first, second, flow


def _view(texture: np.ndarray, to_texture: np.ndarray, places: np.ndarray) -> np.ndarray:
    border = cv2.BORDER_CONSTANT if texture.shape[2] == 4 else cv2.BORDER_REFLECT
    at = cv2.perspectiveTransform(places, to_texture).clip(-5000, 5000)
    return cv2.remap(texture, at, None, cv2.INTER_LINEAR, borderMode=border)


def _camera_motion(speed: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random camera motion: pixel ``p`` of inverse depth ``d`` goes to ``turn @ p + shift * d``."""
    focal, kind = rng.uniform(350, 700), rng.choice(3, p=(0.35, 0.25, 0.4))
    camera = np.array([[focal, 0, _CENTRE[0]], [0, focal, _CENTRE[1]], [0, 0, 1]])
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else rng.integers(4) * np.pi / 2
    sideways = np.array([np.cos(angle), np.sin(angle), 0]) * speed / focal
    ahead = np.array([0, 0, min(speed / 250, 0.3) * (-1 if rng.random() < 0.75 else 1)])
    mix = ((1, 0), (rng.normal(0, 0.15), 1), rng.normal(0, 0.4, 2))[kind]
    rotation = rng.normal(0, (0.02, 0.1, 0.4)[kind] * speed / focal, 3)
    zoom = np.exp(rng.normal(0, speed / 900) * (kind == 2 and rng.random() < 0.4))
    lens = camera @ np.diag([zoom, zoom, 1])
    return lens @ cv2.Rodrigues(rotation)[0] @ np.linalg.inv(camera), lens @ (mix[0] * sideways + mix[1] * ahead)


def _plane(point: np.ndarray, inverse_depth: float, slope: np.ndarray) -> np.ndarray:
    return np.array([*slope, inverse_depth - slope @ point])


def _similarity(pivot: np.ndarray, degrees: float, scale: float, target: np.ndarray) -> np.ndarray:
    """The similarity transform that rotates and scales about ``pivot``, and moves it to ``target``."""
    matrix = np.vstack([cv2.getRotationMatrix2D(tuple(pivot), degrees, scale), [0, 0, 1]])
    matrix[:2, 2] += target - pivot
    return matrix


def _room(photographs: Sequence[Photograph], rng: np.random.Generator) -> Iterator[_Surface]:
    """A far wall, and perhaps the ground and side walls, which meet it."""
    far = rng.uniform(0.03, 0.5)
    planes = [_plane(_CENTRE, far, rng.uniform(-1, 1, 2) * far / 500)]
    for towards, share in (((0, 1), 0.65), ((1, 0), 0.3), ((-1, 0), 0.3)):
        if rng.random() < share:
            reach = _CENTRE @ np.abs(towards)
            start = rng.uniform(-0.1, 0.6) * reach
            slope = (towards + rng.normal(0, 0.08, 2)) * (rng.uniform(0.6, 1.1) - far) / (reach - start)
            planes.append(_plane(_CENTRE + start * np.array(towards), far, slope))
    for plane in planes:
        texture = surface_texture(photographs, rng)
        # Less than true perspective, which would alias near the horizon.
        foreshortening = np.vstack([np.eye(3)[:2], (plane + np.array([0, 0, 2.5])) / (2.5 + far)])
        middle = np.array(texture.shape[1::-1]) / 2
        to_texture = _similarity(_CENTRE, rng.normal(0, 5), rng.uniform(0.7, 1.2), middle) @ foreshortening
        yield _Surface(texture, to_texture, plane, np.eye(3), bulge=rng.uniform(0, 0.03) * smooth_noise(SHAPE, 70, rng))


def _objects(photographs: Sequence[Photograph], speed: float, rng: np.random.Generator) -> Iterator[_Surface]:
    """Random objects, far to near. With a ``speed``, some move on their own, deform, and have an articulated limb."""
    moving_share = rng.uniform(0.3, 1)
    for inverse_depth in np.sort(rng.uniform(0.3, 1.1, round(log_uniform(rng, 4, 18)))):
        place, texture = rng.uniform(0.03, 0.97, 2) * (_WIDTH, _HEIGHT), object_texture(photographs, rng)
        middle = np.array(texture.shape[1::-1]) / 2
        zoom = rng.uniform(0.4, 0.7) if rng.random() < 0.15 else rng.uniform(0.8, 1.2)
        to_texture = _similarity(place, rng.normal(0, 15), zoom, middle)
        plane = _plane(place, inverse_depth, rng.normal(0, 5e-4, 2))
        body = cv2.warpAffine(texture[..., 3], to_texture[:2], SHAPE[::-1], flags=cv2.WARP_INVERSE_MAP)
        bulge = rng.uniform(0, 0.15) * (blur(body, 7) - 0.5) + rng.uniform(0, 0.03) * smooth_noise(SHAPE, 40, rng)
        if not speed or rng.random() > moving_share:
            yield _Surface(texture, to_texture, plane, np.eye(3), bulge)
            continue
        own = speed * log_uniform(rng, 0.15, 1.2)
        spin = min(own, 40) / 5
        motion = _similarity(
            place, rng.normal(0, spin), np.exp(rng.normal(0, spin / 100)), place + rng.normal(0, 0.7 * own, 2)
        )
        bend = rng.uniform(0, 0.2) * min(own, 40) * np.dstack([smooth_noise(SHAPE, 60, rng) for _ in range(2)])
        yield _Surface(texture, to_texture, plane, motion, bulge, bend)
        if rng.random() < 0.4:
            limb, joint = _limb(texture, rng), place + rng.uniform(-0.4, 0.4, 2) * middle
            to_limb = _similarity(joint, rng.uniform(0, 360), 1, np.array([0, len(limb) / 2]))
            swing = _similarity(joint, rng.normal(0, 2 * spin), 1, joint)
            yield _Surface(limb, to_limb, plane + np.array([0, 0, 0.01]), motion @ swing, bend=bend)


def _creature(photographs: Sequence[Photograph], rng: np.random.Generator) -> Iterator[_Surface]:
    """A body with limbs of two segments. Between frames two apart, a runner's turn by up to 60 degrees."""
    place, body = rng.uniform(0.2, 0.8, 2) * (_WIDTH, _HEIGHT), object_texture(photographs, rng)
    size, vigour = log_uniform(rng, 50, 170), log_uniform(rng, 0.4, 1.4)
    plane, middle = _plane(place, rng.uniform(0.7, 1.2), np.zeros(2)), np.array(body.shape[1::-1]) / 2
    motion = _similarity(place, rng.normal(0, 6 * vigour), 1, place + rng.normal(0, 24 * vigour, 2))
    bend = rng.uniform(1, 7) * vigour * np.dstack([smooth_noise(SHAPE, 40, rng) for _ in range(2)])

    def part(texture: np.ndarray, to_texture: np.ndarray, own_motion: np.ndarray) -> _Surface:
        depth = plane + np.array([0, 0, rng.uniform(-0.01, 0.02)])
        return _Surface(texture, to_texture, depth, own_motion, bend=bend, later_texture=_creased(texture, rng))

    yield part(body, _similarity(place, rng.uniform(0, 360), 2 * middle.max() / size, middle), motion)
    for _ in range(rng.integers(2, 5)):
        heading, own_motion = rng.uniform(0, 2 * np.pi), motion
        joint = place + 0.2 * size * np.array([np.cos(heading), np.sin(heading)])
        skin = body if rng.random() < 0.5 else object_texture(photographs, rng)
        for _ in range(2):
            length = size * rng.uniform(0.35, 0.7)
            limb = _tapered_limb(skin, length, length * log_uniform(rng, 0.09, 0.45), rng)
            own_motion = own_motion @ _similarity(joint, rng.normal(0, 22 * vigour), rng.uniform(0.85, 1.15), joint)
            yield part(limb, _similarity(joint, np.degrees(heading), 1, np.full(2, len(limb) / 2)), own_motion)
            joint = joint + length * np.array([np.cos(heading), np.sin(heading)])
            heading += rng.normal(0, 0.7)


def _tapered_limb(skin: np.ndarray, length: float, thickness: float, rng: np.random.Generator) -> np.ndarray:
    """An RGBA limb that points right from half its height, in a small patch of the ``skin``, and shaded round."""
    height = round(thickness) + 4
    y, x = np.mgrid[:height, : round(length) + height] - np.float32(height / 2)
    radii = thickness / 2 * (1 - rng.uniform(0, 0.4) * x / length)
    from_axis = np.hypot(x - x.clip(0, length), y)
    centre = np.array(skin.shape[1::-1]) * rng.uniform(0.35, 0.65, 2)
    patch = cv2.getRectSubPix(np.ascontiguousarray(skin[..., :3]), rng.integers(3, 30, 2).tolist(), centre.tolist())
    colours = cv2.resize(patch, x.shape[::-1]) * (1 + rng.normal(0, 0.15) * y / thickness * 2)[..., None]
    return np.dstack([colours, (radii - from_axis + 0.5).clip(0, 1)]).astype(np.float32)


def _creased(texture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An RGBA texture with other shading, and its details slid about as on cloth or fur."""
    shape = texture.shape[:2]
    slide = rng.uniform(0, 5) * np.dstack([smooth_noise(shape, 8, rng) for _ in range(2)])
    gain = np.exp(rng.normal(0, 0.08) + rng.uniform(0, 0.2) * smooth_noise(shape, 14, rng))
    return np.dstack([warp(texture[..., :3], slide) * gain[..., None], texture[..., 3]]).astype(np.float32)


def _limb(body: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An RGBA bar in the colours of its body."""
    length, thickness = int(rng.integers(50, 150)), round(log_uniform(rng, 4, 30))
    mask = np.zeros((40, length + 20), np.uint8)
    cv2.line(mask, (thickness // 2 + 1, 20), (length, 20), 255, thickness, cv2.LINE_AA)
    strip = body[len(body) // 3 : 2 * len(body) // 3 + 1, :, :3]
    return np.dstack([cv2.resize(strip, mask.shape[::-1]), mask / np.float32(255)])
