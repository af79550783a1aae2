"""Slow a clip down four times, with three new frames between each two."""

from skimage import data

import crispflow as cf

# A stand-in for cf.read_frames("clip.mp4").
frames = [view[::3, ::3] for view in data.stereo_motorcycle()[:2]]

pipeline = cf.FlowPipeline(cf.load_detector("ced"))
for pair, result in enumerate(pipeline.stream(frames, backward=True)):
    for quarter in range(4):
        between = cf.interpolate_frame(*result.frames, result.flow, result.backward, time=quarter / 4)
        cf.write_image(f"out/slow_{4 * pair + quarter:04d}.png", between)
