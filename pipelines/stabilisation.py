"""Steady a shaky clip: track a grid of points, and move each frame so that they stay where they began."""

import cv2
import numpy as np
from skimage import data

import crispflow as cf

# A stand-in for cf.read_frames("shaky.mp4").
scene, shakes = data.coffee()[::2, ::2], np.random.default_rng(0).integers(0, 16, (6, 2))
frames = [scene[y : y + 180, x : x + 280] for x, y in shakes]

height, width = frames[0].shape[:2]
grid = np.mgrid[10:width:20, 10:height:20].reshape(2, -1).T.astype(np.float32)
tracker = cf.TrackingPipeline(cf.load_detector("ced-tiny"))
for number, (frame, step) in enumerate(zip(frames, tracker.points(frames, grid), strict=True)):
    # RANSAC leaves out the points on things that move by themselves.
    to_first, _ = cv2.estimateAffinePartial2D(step.positions[step.visible], grid[step.visible])
    cf.write_image(f"out/steady_{number}.png", cv2.warpAffine(np.array(frame), to_first, (width, height)))
