"""Draw the manual's pictures, from scikit-image's sample photographs."""

import cv2
import numpy as np
import rough_masks
from bench import PICTURES
from skimage import data

import crispflow as cf


def save(name, *pictures, height=260):
    """Side by side, at one height."""
    tiles = [cf.types.as_image(picture) for picture in pictures]
    tiles = [cv2.resize(t, (t.shape[1] * height // len(t), height), interpolation=cv2.INTER_AREA) for t in tiles]
    cf.write_image(
        PICTURES / f"{name}.jpg", np.hstack([np.pad(t, [(0, 0), (0, 4), (0, 0)], constant_values=255) for t in tiles])
    )


ced = cf.load_detector("ced")
(left, right, _), cup, person = data.stereo_motorcycle(), data.coffee(), data.astronaut()
moved, segment = cf.FlowPipeline(ced)(left, right, backward=True), cf.SegmentationPipeline(ced)
save(
    "overview",
    left,
    1 - moved.edges.strength,
    cf.viz.flow_colours(moved.flow),
    cf.viz.label_picture(left, segment(left, regions=40).labels),
)
save("flow", left, cf.viz.flow_colours(moved.flow), ~moved.occlusion)
save("detectors", person, *(1 - cf.load_detector(n)(person).strength for n in ("ced-large", "ced", "ced-tiny", "hed")))
save("proposals", cf.viz.contact_sheet(person, cf.ProposalPipeline(ced)(person).proposals, 8), height=440)

boxed = segment(cup, box=(170, 15, 412, 310)).labels
coarse = boxed[12::24, 12::24]
masks = (
    boxed,
    cv2.resize(coarse, cup.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT),
    segment(cup, coarse=coarse).labels,
)
tinted = (cf.viz.label_picture(cup, mask, tinted=True) for mask in masks)
save("segmentation", cf.viz.label_picture(cup, segment(cup, regions=12).labels), *tinted)

tray = cv2.resize(data.coins()[158:232, 75:305], None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
coins = segment.objects(tray).labels
rough = [rough_masks.displaced(coins == number, np.random.default_rng(number)) for number in range(1, coins.max() + 1)]
save(
    "snapping",
    *(
        cf.viz.label_picture(tray, np.uint8(np.any(list(own), axis=0)), tinted=True)
        for own in (rough, segment.snap(tray, rough))
    ),
    height=148,
)
save("objects", data.coins(), cf.viz.objects_picture(data.coins(), segment.objects(data.coins())), height=303)

small = cv2.resize(left, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA)
labelled = cf.SegmentationPipeline(cf.load_detector("casenet"))(small)
save(
    "classes",
    small,
    cf.viz.class_picture(labelled.edges),
    cf.viz.label_picture(small, labelled.labels, tinted=True),
    height=350,
)

pair = [small, cv2.resize(right, small.shape[1::-1], interpolation=cv2.INTER_AREA)]
tracker, places = cf.TrackingPipeline(ced), [(140, 217), (231, 147), (294, 133), (413, 245), (448, 63)]
masks = tracker.masks(pair, np.uint8(labelled.labels == labelled.labels[200, 260]))
frames = [cf.viz.label_picture(frame, own, tinted=True) for frame, own in zip(pair, masks, strict=True)]
for frame, step in zip(frames, tracker.points(pair, places), strict=True):
    for x, y in step.positions.round().astype(int).tolist():
        cv2.circle(frame, (x, y), 6, (255, 220, 0), -1, cv2.LINE_AA)
save("tracking", *frames, height=350)
