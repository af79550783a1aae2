"""Steady a shaky clip: follow the camera's path, smooth it, and crop to what every frame still shows."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from skimage import data

import crispflow as cf

# A stand-in for cf.read_frames("shaky.mp4"): a pan with a tremor.
scene, shakes = data.coffee()[::2, ::2], np.random.default_rng(0).integers(0, 8, (8, 2))
frames = [scene[y : y + 180, x + 5 * number :][:, :250] for number, (x, y) in enumerate(shakes)]

height, width = frames[0].shape[:2]
grid = np.mgrid[10:width:20, 10:height:20].reshape(2, -1).T
path = [np.eye(3)]
for result in cf.FlowPipeline.from_preset("fast", cf.load_detector("ced-tiny")).stream(frames):
    # RANSAC leaves out the points on things that move by themselves.
    step, _ = cv2.estimateAffinePartial2D(grid + result.flow[grid[:, 1], grid[:, 0]], grid.astype(np.float64))
    path.append(path[-1] @ np.vstack([step, [0, 0, 1]]))

# Mirrored through its ends, the path keeps its speed there.
extended = np.pad(path, ((20, 20), (0, 0), (0, 0)), "reflect", reflect_type="odd")
to_shaky = np.linalg.inv(path) @ gaussian_filter1d(extended, 5, axis=0)[20:-20]

corners = np.array([[0, width - 1, 0, width - 1], [0, 0, height - 1, height - 1], [1, 1, 1, 1]])
for share in np.arange(1, 0.5, -0.01):
    crop = np.vstack([cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 0, share), [0, 0, 1]])
    seen = (to_shaky @ crop @ corners)[:, :2]
    if (seen >= 0).all() and (seen <= corners[:2, 3:]).all():
        break

for number, (frame, matrix) in enumerate(zip(frames, to_shaky @ crop, strict=True)):
    steady = cv2.warpAffine(frame, matrix[:2], (width, height), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
    cf.write_image(f"out/steady_{number}.png", steady)
