"""Refining a network's output, and objects from clicks or a box, beside other programs.

DenseCRF joins if `pip install pydensecrf2` succeeds; it needs a compiler. The parts on SAM 2 need the hub extra.
"""

import tempfile
from functools import cache, partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import rough_masks
import segmentation_peers as peers
from bench import CACHE, cached_edges, command_cost, data_folder, median_seconds, run_parts
from linear_head import cross_fitted, fitted

import crispflow as cf
from crispflow.eval.proposal_scores import true_objects
from crispflow.io.cache import Cache
from crispflow.ops.outlines import nearest_known
from crispflow.pipelines.segmentation import Sam2Picker
from crispflow.training.examples.simulated_hints import box_round, next_click
from crispflow.types.labels import CITYSCAPES_CLASSES, VOID

DATA = data_folder()
TRAIN, VAL = (cf.datasets.voc(DATA / "VOC2007", split) for split in ("train", "val"))
CED = cf.load_detector("ced")
# Each peer's settings, from the part `peer_settings`.
PEERS = {"guided filter": partial(peers.guided_filter, 10, 10)}
if peers.DenseCRF2D:
    PEERS["DenseCRF"] = partial(peers.dense_crf, 30, 5, 5)


def refiners():
    """``(image, coarse) -> labels`` by name."""
    methods = {"enlarged": peers.enlarged, **PEERS}
    for preset in ("voting", "default"):
        pipeline = cf.SegmentationPipeline.from_preset(preset, partial(cached_edges, CED))
        methods[preset] = lambda image, coarse, segment=pipeline: (
            segment(image, coarse=coarse, framing="stretched").labels
        )
    return methods


def score_of(method, cases):
    """Cases are an image, a coarse result and the ground truth."""
    found = [method(image, coarse) for image, coarse, _ in cases]
    return cf.eval.masks(found, [truth for *_, truth in cases], void=VOID, train_ids=False)


def peer_settings():
    """The peers' settings, tried on every sixth image of VOC2007 train"""
    cases = [(item.image(), rough, item.labels()) for item, rough in zip(TRAIN, cross_fitted(TRAIN), strict=True)][::6]
    grids = {peers.guided_filter: ((10, 20), (10, 100, 1000)), peers.dense_crf: ((30, 70), (5, 13), (2, 5))}
    for peer, grid in list(grids.items())[: len(PEERS)]:
        for settings in product(*grid):
            score = score_of(partial(peer, *settings), cases)
            yield {"peer": f"{peer.__name__} {settings}", "Jaccard": score.jaccard, "boundary IoU": score.boundary_iou}


def refinement():
    """A linear head on DINOv2, refined, on VOC2007 val"""
    head = fitted(TRAIN)
    cases = [(item.image(), head(item), item.labels()) for item in VAL]
    for name, method in refiners().items():
        score = score_of(method, cases)
        yield {"method": name, "Jaccard": score.jaccard, "boundary IoU": score.boundary_iou}


def street_scenes(size=(1024, 512)):
    """Each frame, and its train ids."""
    for item in cf.datasets.cityscapes(DATA / "cityscapes", "train"):
        classes = item.annotation().classes
        labels = np.where(np.isin(classes, (0, VOID)), VOID, classes - 1).astype(np.uint8)
        yield (
            cv2.resize(item.image(), size, interpolation=cv2.INTER_AREA),
            cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT),
        )


def shares(labels, stride):
    """``(19, h, w)``: each class's share of each cell. Void takes the nearest class."""
    filled, size = labels[nearest_known(labels == VOID)], [side // stride for side in labels.shape[::-1]]
    planes = (np.float32(filled == index) for index in range(len(CITYSCAPES_CLASSES)))
    return np.stack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes])


def noisy_logits(labels, stride):
    """A made-up network's output: 8 times the shares, plus noise with a deviation of 0.5."""
    exact = shares(labels, stride)
    return np.float32(8 * exact + np.random.default_rng(0).normal(0, 0.5, exact.shape))


def streets():
    """Cityscapes' ground truth at 1024x512, averaged over cells: mean Jaccard, and our worst class's change"""
    scenes = list(street_scenes())
    inputs = {
        "shares": shares,
        "labels": lambda labels, stride: shares(labels, stride).argmax(axis=0),
        "noisy logits": noisy_logits,
    }
    for stride, kind in (*product((8, 4, 16), inputs), (1, "labels")):
        cases = [(image, inputs[kind](labels, stride), labels) for image, labels in scenes]
        scores = {name: score_of(method, cases) for name, method in refiners().items()}
        before, after = (
            {row["class"]: row["jaccard"] for row in scores[key].per_class} for key in ("enlarged", "default")
        )
        yield {
            "input": f"{kind} at stride {stride}",
            **{name: score.jaccard for name, score in scores.items()},
            "worst class": min(after.get(name, 0) - jaccard for name, jaccard in before.items()),
        }


def largest_objects(items):
    """From each item: its image, its largest object's mask, and the pixels that count."""
    for item in items:
        objects = true_objects(item.annotation())[0]
        yield item.image(), objects == np.bincount(objects[objects >= 0]).argmax(), objects != -2


@cache
def coco_objects():
    return list(largest_objects(cf.datasets.coco_mval(DATA / "COCO_MVal")))


def object_scores(found, mask, known):
    """One object's Jaccard and boundary IoU."""
    score = cf.eval.masks([np.uint8(found)], [np.where(known, np.uint8(mask), VOID)], void=VOID)
    return score.per_class[-1]["jaccard"], score.per_class[-1]["boundary_iou"]


def true_masks():
    """True masks at full size, refined: the mean and the least Jaccard with themselves"""
    method = refiners()["default"]
    for name, cases in (("COCO_MVal", coco_objects()), ("VOC2007 val", largest_objects(VAL[::6]))):
        kept = [object_scores(method(image, mask) > 0, mask, True)[0] for image, mask, _ in cases]
        yield {"objects": name, "mean": np.mean(kept), "least": min(kept)}


def rough_cases():
    """The frames 0, 12 and 24 of each DAVIS clip, and the COCO objects: each set's images and masks."""
    clips = cf.datasets.davis(DATA / "DAVIS")
    frames = [(clip.frame_paths[number], clip.truth_paths[number]) for clip in clips for number in (0, 12, 24)]
    davis = [(cf.read_image(image), cf.read_labels(mask) > 0) for image, mask in frames]
    return {"DAVIS": davis, "COCO_MVal": [(image, mask) for image, mask, _ in coco_objects()]}


def rough_rows(methods, spoilers, step=1):
    for (name, cases), (kind, spoil) in product(rough_cases().items(), spoilers.items()):
        masks = [(image, spoil(mask, np.random.default_rng(n)), mask) for n, (image, mask) in enumerate(cases)][::step]
        score = rough_masks.iou if kind == "true, IoU" else rough_masks.boundary_iou
        means = {
            title: 100 * np.mean([score(method(image, rough) > 0, mask) for image, rough, mask in masks])
            for title, method in ({"input": lambda _, rough: rough} | methods).items()
        }
        yield {"objects": name, "masks": kind, **means}


def rough():
    """Full-size masks that are a few pixels off: boundary IoU in a band of 5 px"""
    methods = {name: method for name, method in refiners().items() if name != "enlarged"}
    return rough_rows(methods, rough_masks.SPOILERS | {"true, IoU": lambda mask, _: mask})


def rough_peers():
    """Every third of the displaced masks, beside the slow peers"""
    model = Sam2Picker().model

    def sam(image, mask):
        logits = cv2.resize(np.where(mask, np.float32(10), np.float32(-10)), (256, 256), interpolation=cv2.INTER_AREA)
        box = box_round(mask) / np.tile(mask.shape[::-1], 2)
        return cv2.resize(model.decode(sam_features(image), [], [], box, logits)[0][0], mask.shape[::-1])

    methods = {"default": refiners()["default"], "GrabCut": peers.grab_cut_of_mask, "SAM 2.1 tiny": sam}
    return rough_rows(methods, {"displaced": rough_masks.displaced}, step=3)


def rough_speed():
    """Seconds for a displaced DAVIS object whose edges are known; and the command at 12 MP"""
    segment, cases = cf.SegmentationPipeline(None), rough_cases()["DAVIS"][::3]
    calls = {
        number: partial(segment, image, edges=CED(image), coarse=rough_masks.displaced(mask, np.random.default_rng(0)))
        for number, (image, mask) in enumerate(cases)
    }
    seconds = list(median_seconds(calls, 2).values())
    with tempfile.TemporaryDirectory() as name:
        image, mask, output = (Path(name) / file for file in ("image.jpg", "mask.png", "out.png"))
        cf.write_image(image, cv2.resize(cases[0][0], (4000, 3000), interpolation=cv2.INTER_CUBIC))
        cf.write_labels(mask, cv2.resize(np.uint8(rough_masks.polygon(cases[0][1], None)), (4000, 3000)))
        peak = command_cost("segment", image, "--coarse", mask, "-o", output)[1]
    yield {"mean seconds": np.mean(seconds), "most": max(seconds), "MB at 12 MP": peak}


def sam_features(image):
    model = Sam2Picker().model
    return Cache(CACHE, code="backbones").values([model.checksum, image], lambda: model.encode(image))


class CachedSam2(Sam2Picker):
    def prepare(self, image, strength, candidates):
        return partial(self.predict, image, strength, sam_features(image))


def sam_logits():
    """SAM 2.1's 256x256 logits for the box of each COCO_MVal object, refined"""
    cases, model = coco_objects(), Sam2Picker().model
    boxes = [box_round(mask) / np.tile(mask.shape[::-1], 2) for _, mask, _ in cases]
    logits = [model.decode(sam_features(case[0]), [], [], box)[0] for case, box in zip(cases, boxes, strict=True)]
    own_way = {"enlarged": lambda image, coarse: cv2.resize(coarse[0], image.shape[1::-1])}
    for name, method in (refiners() | own_way).items():
        scores = [
            object_scores(method(image, own) > 0, *truth) for (image, *truth), own in zip(cases, logits, strict=True)
        ]
        yield dict(zip(("method", "Jaccard", "boundary IoU"), (name, *np.mean(scores, axis=0)), strict=True))


def hint_scores(method, mask, known):
    """Scores after one click, after three and from the box, of a function from hints to a mask.

    Each click is at the innermost point of the largest region that is still wrong.
    """
    clicks, answers = [], [np.zeros_like(mask)]
    for _ in range(3):
        click = next_click(mask, answers[-1], known)
        clicks += [click] if click else []
        answers.append(method(clicks=clicks) > 0 if click else answers[-1])
    boxed = method(box=box_round(mask).astype(int)) > 0
    return [object_scores(found, mask, known) for found in (answers[1], answers[3], boxed)]


def prepared(pipeline, image):
    session = pipeline.prepare(image, edges=cached_edges(CED, image))
    return lambda **hint: session(**hint).labels


def hint_table(methods, data_sets):
    for (data, cases), (name, prepare) in product(data_sets.items(), methods.items()):
        means = np.mean([hint_scores(prepare(image), *truth) for image, *truth in cases], axis=0)
        columns = zip(("one click", "three clicks", "box"), means, strict=True)
        yield {"objects": data, "method": name, **{kind: "{:.3f} / {:.3f}".format(*pair) for kind, pair in columns}}


def both_data_sets():
    return {"COCO_MVal": coco_objects(), "VOC2007 val": list(largest_objects(VAL[::3]))}


def hints():
    """COCO_MVal, and the largest object of every third image of VOC2007 val: mean Jaccard / boundary IoU"""
    presets = {name: cf.SegmentationPipeline.from_preset(name, None, cache=CACHE) for name in ("default", "voting")}
    return hint_table({name: partial(prepared, pipeline) for name, pipeline in presets.items()}, both_data_sets())


def sam_hints():
    """The same on COCO_MVal, by SAM 2.1 as it is and by the preset sam2"""
    pickers = {"SAM 2.1": CachedSam2(refine=None), "sam2": CachedSam2()}
    methods = {name: partial(prepared, cf.SegmentationPipeline(None, pick=pick)) for name, pick in pickers.items()}
    return hint_table(methods, {"COCO_MVal": coco_objects()})


def grab_cut_hints():
    """The same by GrabCut"""
    return hint_table({"GrabCut": lambda image: partial(peers.grab_cut, image)}, both_data_sets())


def hint_speed():
    """Seconds to prepare an image, edges included, and then for a click, warm: the mean over the images"""
    voc = [(image, next_click(mask, mask & False, known)[:2]) for image, mask, known in largest_objects(VAL[:5])]
    large = [(cv2.resize(image, None, fx=8, fy=8), np.multiply(click, 8)) for image, click in voc[:2]]
    default, sam2 = (cf.SegmentationPipeline.from_preset(name, CED) for name in ("default", "sam2"))
    for name, segment, cases in (
        ("default", default, voc),
        ("default, 12 MP", default, large),
        ("sam2", sam2, voc[:1]),
    ):
        sessions = [(segment.prepare(image), click) for image, click in cases]
        preparing = median_seconds({0: lambda s=segment, c=cases: [s.prepare(image) for image, _ in c]}, 1)[0]
        clicking = median_seconds({0: lambda c=sessions: [session(clicks=[click]) for session, click in c]})[0]
        yield {"method": name, "prepare": preparing / len(cases), "click": clicking / len(cases)}
    clicking = median_seconds({0: lambda: [peers.grab_cut(image, [(*click, 1)]) for image, click in voc[:3]]}, 1)[0]
    yield {"method": "GrabCut", "prepare": 0.0, "click": clicking / 3}


def speed():
    """Seconds to refine an image beyond the edges, warm, and the command's peak memory"""
    head = fitted(TRAIN)
    inputs = {"VOC2007 val, 21 classes": [(item.image(), head(item)) for item in VAL[:10]]}
    for size in ((1024, 512), (2048, 1024)):
        inputs["a street at {}x{}".format(*size)] = [(image, shares(truth, 8)) for image, truth in street_scenes(size)]
    segment = cf.SegmentationPipeline(None)
    for name, pairs in inputs.items():
        cases = [(image, coarse, CED(image)) for image, coarse in pairs]
        calls = {
            "refine": lambda c=cases: [segment(image, coarse=coarse, edges=edges) for image, coarse, edges in c],
            "ced": lambda c=cases: [CED(image) for image, *_ in c],
        }
        seconds = {key: total / len(cases) for key, total in median_seconds(calls, 2).items()}
        with tempfile.TemporaryDirectory() as folder:
            image, coarse, output = (Path(folder) / file for file in ("image.png", "coarse.npy", "refined.png"))
            cf.write_image(image, cases[0][0])
            np.save(coarse, cases[0][1])
            peak = command_cost("segment", image, "--coarse", coarse, "-o", output)[1]
        yield {"input": name, **seconds, "ratio": seconds["refine"] / seconds["ced"], "MB": peak}


if __name__ == "__main__":
    refining = (streets, refinement, sam_logits, true_masks, rough, rough_peers, rough_speed, peer_settings, speed)
    run_parts(__doc__, *refining, hints, sam_hints, grab_cut_hints, hint_speed)
