"""Tracking: masks on DAVIS and on panned COCO photographs, points on synthetic clips, time and memory."""

import tempfile
import time
from functools import cache
from itertools import cycle, islice, pairwise
from pathlib import Path

import cv2
import numpy as np
from bench import CACHE, command_cost, data_folder, run_parts
from synthetic_clips import render_clip

import crispflow as cf
from crispflow.io.arrays import write_npy
from crispflow.io.cache import digest
from crispflow.types.labels import VOID

SAM2 = "facebook/sam2.1-hiera-tiny"
# Settings were chosen on every second DAVIS clip, the synthetic clips of the seeds 0 to 3, and COCO train2017.
SPLITS = {"tuning": slice(0, None, 2), "held out": slice(1, None, 2)}
HELD_OUT_SEEDS = range(100, 108)
# So many px a frame, for so many frames, over photographs with so many objects of over so many px.
PAN_STEP, PAN_FRAMES, PAN_OBJECTS, PAN_AREA = 3, 6, 10, 300


@cache
def ced(name="ced"):
    return cf.load_detector(name)


class PreparedClip:
    """A clip with the edges and flows that the default tracker finds in it, which all methods then share."""

    def __init__(self, item, detector):
        self.frames, self.truths = list(item.frames()), [labels > 0 for labels in item.labels()]
        self.edges = [ced(detector)(frame) for frame in self.frames]
        pipeline = cf.FlowPipeline.from_preset("fast", lambda frame: self.edges[self.index(frame)])
        results = pipeline.map(pairwise(self.frames), backward=True)
        self.flows = [(result.flow, result.backward) for result in results]

    def index(self, frame):
        return next(index for index, own in enumerate(self.frames) if np.array_equal(own, frame))

    def flow(self, first, second):
        start, end = self.index(first), self.index(second)
        if abs(start - end) == 1:
            return self.flows[min(start, end)][start > end]
        return cf.FlowPipeline.from_preset("fast", None)(first, second, edges=self.edges[start]).flow


def left_in_place(clip):
    return [clip.truths[0]] * len(clip.frames)


def warped(first_mask, backward_flows):
    scores = [first_mask.astype(np.float32)]
    for backward in backward_flows:
        scores.append(cf.warp(scores[-1], backward))
    return [each > 0.5 for each in scores]


def warped_by_ours(clip):
    return warped(clip.truths[0], (backward for _, backward in clip.flows))


def warped_by_dis(clip):
    dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in clip.frames]
    return warped(clip.truths[0], (dis.calc(second, first, None) for first, second in pairwise(greys)))


def filled_by_colour(clip):
    """Uncovered pixels take the scores of trusted ones of like colour, by OpenCV's fast global smoother."""
    scores = [clip.truths[0].astype(np.float32)]
    for frame, (forward, backward) in zip(clip.frames[1:], clip.flows, strict=True):
        carried, trusted = cf.warp(scores[-1], backward), ~cf.forward_backward_occlusion(backward, forward)
        smooth = cv2.ximgproc.createFastGlobalSmootherFilter(frame, 1000, 5).filter
        filled = smooth(carried * trusted) / np.maximum(smooth(trusted.astype(np.float32)), 1e-12)
        scores.append(np.where(trusted, carried, filled))
    return [each > 0.5 for each in scores]


def tracked(preset, **changes):
    def track(clip):
        pipeline = cf.TrackingPipeline.from_preset(preset, None, flow=clip.flow, **changes)
        return list(pipeline.masks(clip.frames, clip.truths[0], edges=clip.edges))

    return track


def scored(methods, detector="ced"):
    """For each method, J and F on each split, and J on all clips."""
    items, rows = cf.datasets.davis(data_folder() / "DAVIS"), {name: [] for name in methods}
    for item in items:
        clip = PreparedClip(item, detector)
        for name, method in methods.items():
            rows[name].append(cf.eval.tracking(method(clip), clip.truths).summary)
        print(item.name, {name: round(own[-1]["j"], 3) for name, own in rows.items()}, flush=True)
    for name, own in rows.items():
        means = {f"{key.upper()}, {split}": mean(own[part], key) for split, part in SPLITS.items() for key in "jf"}
        yield {"method": name, **means, "J, all": mean(own, "j")}


def mean(rows, key):
    return float(np.mean([row[key] for row in rows]))


def masks():
    """J and F on the DAVIS clips, with nothing downloaded"""
    methods = {
        "the first mask, left in place": left_in_place,
        "warped by fast flow": warped_by_ours,
        "warped by DIS": warped_by_dis,
        "fast flow and a colour filter": filled_by_colour,
        "default": tracked("default"),
    }
    return scored(methods)


def accurate():
    """The same for the preset accurate"""
    return scored({"accurate": tracked("accurate")})


def panned(item):
    """The frames and labels of a camera that pans over a COCO photograph; None if it has too few objects."""
    labels = item.annotation().instances
    windows = [np.s_[:, PAN_STEP * k : labels.shape[1] - PAN_STEP * (PAN_FRAMES - 1 - k)] for k in range(PAN_FRAMES)]
    objects = np.setdiff1d(np.flatnonzero(np.bincount(labels[windows[0]].ravel()) > PAN_AREA), (0, VOID))
    if len(objects) < PAN_OBJECTS:
        return None
    image, labels = item.image(), labels * np.isin(labels, objects)
    return [image[window] for window in windows], [labels[window] for window in windows]


def pan():
    """The objects' mean J in the sixth frame of a pan over the crowded photographs of COCO val2017"""
    tracker, every = cf.TrackingPipeline(ced()), []
    for item in cf.datasets.coco(data_folder() / "coco", "val2017"):
        if clip := panned(item):
            frames, truths = clip
            *_, last = tracker.masks(frames, truths[0])
            # The scorer leaves out the first and the last frame.
            rows = cf.eval.tracking([truths[0], last, last], [truths[0], truths[-1], truths[-1]]).per_image
            every += rows
            print(item.name, len(rows), round(mean(rows, "j"), 3), flush=True)
    return [{"objects": len(every), "J": mean(every, "j"), "lowest J": min(row["j"] for row in every)}]


def crowds():
    """J of moving discs in the fourth frame, and CPU seconds a frame, by their number"""
    rng, (y, x) = np.random.default_rng(0), np.indices((300, 600))
    ground = rng.integers(40, 70, (50, 100, 1), np.uint8).repeat(6, 0).repeat(6, 1).repeat(3, 2)
    colours, places = rng.integers(120, 255, (201, 3), np.uint8), rng.permutation(200) + 1
    grids = [places[y // 30 * 20 + x // 30] * (np.hypot(x % 30 - 11 - 2 * k, y % 30 - 15) < 9) for k in range(4)]
    # The first run warms up.
    for run, count in enumerate((1, 1, 12, 50, 100, 200)):
        truths = [grid * (grid <= count) for grid in grids]
        frames = [np.where(truth[..., None] > 0, colours[truth], ground) for truth in truths]
        masks = cf.TrackingPipeline(ced()).masks(frames, truths[0])
        first, start = next(masks), time.process_time()
        *_, last = masks
        seconds = (time.process_time() - start) / (len(frames) - 1)
        if run:
            score = cf.eval.tracking([first, last, last], [truths[0], truths[-1], truths[-1]])
            yield {"discs": count, "J": score.j, "CPU seconds": seconds}


def sam2():
    """SAM 2.1's video model on the held-out clips"""
    rows = []
    for item in cf.datasets.davis(data_folder() / "DAVIS")[SPLITS["held out"]]:
        frames, truths = list(item.frames()), [labels > 0 for labels in item.labels()]
        # This takes minutes a clip on a CPU and depends on none of our code, so the masks outlive edits.
        stored = CACHE / "sam2" / f"{digest([SAM2, frames, truths[0]])}.npy"
        if not stored.exists():
            write_npy(stored, sam2_masks(frames, truths[0]))
        score = cf.eval.tracking(np.load(stored), truths)
        rows.append({"clip": item.name, "J": score.j, "F": score.f})
        print(rows[-1], flush=True)
    return [*rows, {"clip": "mean", "J": mean(rows, "J"), "F": mean(rows, "F")}]


def sam2_masks(frames, first_mask):
    """The model's own processor needs torchvision, so its resizing and scaling are repeated here."""
    import torch
    from torch.nn.functional import interpolate
    from transformers import Sam2VideoInferenceSession, Sam2VideoModel

    from crispflow.backbones.base import ImageNetScaling

    model, shape = Sam2VideoModel.from_pretrained(SAM2).eval(), first_mask.shape

    def resized(planes):
        return interpolate(planes.float(), [model.config.image_size] * 2, mode="bilinear", antialias=True)

    video = ImageNetScaling()(resized(torch.tensor(np.stack(frames)).permute(0, 3, 1, 2)) / 255)
    session = Sam2VideoInferenceSession(video, *shape, dtype=torch.float32)
    session.add_mask_inputs(session.obj_id_to_idx(1), 0, (resized(torch.tensor(first_mask)[None, None]) >= 0.5).float())
    session.obj_with_new_inputs = [1]
    with torch.inference_mode():
        logits = [model(session, frame_idx=index).pred_masks for index in range(len(frames))]
    return np.stack([interpolate(each, shape, mode="bilinear")[0, 0].numpy() > 0 for each in logits])


def lucas_kanade(clip, window):
    """OpenCV's pyramidal tracker. A point is visible until it is lost, or fails a forward-backward check of 1 px."""
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in clip.frames]
    positions, visible = [clip.tracks[0].astype(np.float32)], [clip.visible[0]]
    for first, second in pairwise(greys):
        ahead, is_found, _ = cv2.calcOpticalFlowPyrLK(first, second, positions[-1], None, winSize=(window, window))
        back = cv2.calcOpticalFlowPyrLK(second, first, ahead, None, winSize=(window, window))[0]
        visible.append(visible[-1] & (is_found[:, 0] == 1) & (np.linalg.norm(back - positions[-1], axis=1) < 1))
        positions.append(ahead)
    return np.array(positions), np.array(visible)


def our_points(clip):
    steps = list(cf.TrackingPipeline(ced()).points(clip.frames, clip.tracks[0]))
    return np.array([step.positions for step in steps]), np.array([step.visible for step in steps])


def points():
    """Points on held-out synthetic clips of 25 frames. Errors are in px, wherever a point is truly visible"""
    photographs = [item.image() for item in cf.datasets.bsds(data_folder() / "BSDS500", "test")[:60]]
    clips = [render_clip(photographs, seed) for seed in HELD_OUT_SEEDS]
    true_tracks = np.concatenate([clip.tracks[1:] for clip in clips], axis=1)
    is_visible = np.concatenate([clip.visible[1:] for clip in clips], axis=1)
    print(f"{is_visible.mean():.1%} of the positions are visible")
    methods = {f"Lucas-Kanade, {side} px": lambda clip, side=side: lucas_kanade(clip, side) for side in (11, 21, 31)}
    for name, method in (methods | {"default": our_points}).items():
        tracks, visible = (np.concatenate(parts, axis=1)[1:] for parts in zip(*map(method, clips), strict=True))
        errors = np.linalg.norm(tracks - true_tracks, axis=2)
        yield {
            "method": name,
            "mean": errors[is_visible].mean(),
            "median": np.median(errors[is_visible]),
            "mean, never hidden": errors[:, is_visible.all(axis=0)].mean(),
            "within 1 px": (errors[is_visible] < 1).mean(),
            "visibility right": (visible == is_visible).mean(),
        }


def speed():
    """Seconds a frame of DAVIS, warm, with the detector's; the streams take turns"""
    item = cf.datasets.davis(data_folder() / "DAVIS")[0]
    frames, tracker = list(islice(item.frames(), 8)), cf.TrackingPipeline(ced())
    # Spread over the frame, so that the window is as large as it gets.
    ten = np.zeros(frames[0].shape[:2], np.uint8)
    for label in range(10):
        ten[20 + label // 5 * 320 :][:120, 20 + label % 5 * 170 :][:, :120] = label + 1
    grid = np.mgrid[20:850:40, 20:480:40].reshape(2, -1).T
    streams = {
        "default flow": cf.FlowPipeline(ced()).stream(frames),
        "1 object": islice(tracker.masks(frames, next(item.labels())), 1, None),
        "10 objects": islice(tracker.masks(frames, ten), 1, None),
        f"{len(grid)} points": islice(tracker.points(frames, grid), 1, None),
    }
    spent = {name: [] for name in streams}
    for _ in frames[1:]:
        for name, stream in streams.items():
            start = time.perf_counter(), time.process_time()
            next(stream)
            spent[name].append((time.perf_counter() - start[0], time.process_time() - start[1]))
    means = {name: np.mean(times[1:], axis=0) for name, times in spent.items()}
    for name, own in means.items():
        ratios = own / means["default flow"]
        yield {
            "job": name,
            "seconds": own[0],
            "of flow's": ratios[0],
            "CPU seconds": own[1],
            "of flow's CPU": ratios[1],
        }


def memory():
    """Peak MB of crispflow track on a 214x120 video, with --picture"""
    item = cf.datasets.davis(data_folder() / "DAVIS")[0]
    frames = [frame[::4, ::4] for frame in item.frames()]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cf.write_labels(folder / "mask.png", next(item.labels())[::4, ::4])
        cf.write_video(folder / "clip.mp4", islice(cycle(frames + frames[-2:0:-1]), 500), fps=25)
        for job, given in (("--mask", folder / "mask.png"), ("--points", "100,70")):
            command = "track", folder / "clip.mp4", job, given, "-o", folder / "out", "--picture", folder / "a.mp4"
            # Compiling takes memory of its own.
            command_cost(*command, "--frames", ":4")
            peaks = {f"{count} frames": command_cost(*command, "--frames", f":{count}")[1] for count in (50, 500)}
            yield {"job": job, **peaks}


if __name__ == "__main__":
    run_parts(__doc__, masks, accurate, pan, crowds, points, speed, memory, sam2)
