"""The bundled CASENets, their objects, the CASENet paper's ablation, and what casenet adds downstream.

The part ``ablation`` needs the runs of the recipes in edges/casenet-ablation.
"""

import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from bench import RUNS, cached_edges, command_cost, data_folder, median_seconds, paired, run_parts, with_cached_tokens
from skimage.measure import label

import crispflow as cf
from crispflow.comparison.tasks import Proposals, Semantic
from crispflow.eval.curves import Curve
from crispflow.eval.proposal_scores import mask_overlaps, true_objects
from crispflow.eval.semantic_rules import PRESETS
from crispflow.eval.semantic_scores import class_counts
from crispflow.pipelines.segmentation.objects.by_class import object_scores

DATA = data_folder()
VAL = cf.datasets.voc(DATA / "VOC2007", "val")
TRUTHS = cf.eval.Lazy(lambda item: item.annotation(), VAL)


def load(name="casenet", **options):
    return with_cached_tokens(cf.load_detector(name, **options))


def scored(detector, preset):
    return cf.eval.semantic(cf.eval.Lazy(lambda item: detector(item.image()), VAL), TRUTHS, preset=preset)


def accuracy():
    """MF in per cent: the original SBD rules at 0.02, and SEAL's at 0.0075"""
    casenet = load()
    loose, strict = scored(casenet, "voc"), scored(casenet, "voc-seal")
    for one, other in zip(loose.per_class, strict.per_class, strict=True):
        yield {"class": one["class"], "images": one["images"], "SBD": 100 * one["mf"], "SEAL": 100 * other["mf"]}
    yield {"class": "mean", "images": len(VAL), "SBD": 100 * loose.mf, "SEAL": 100 * strict.mf}


def segmentation():
    """`crispflow segment -d casenet`, and the head's scores before the edges refine them"""
    casenet, pipeline, labels = load(), cf.SegmentationPipeline(None), {"head": [], "refined": []}
    for item in VAL:
        edges = casenet(item.image())
        labels["head"].append(edges.class_scores.argmax(axis=0).astype(np.uint8))
        labels["refined"].append(pipeline(item.image(), edges=edges).labels)
    for name, found in labels.items():
        score = cf.eval.masks(found, TRUTHS)
        yield {"labels": name, "Jaccard": score.jaccard, "boundary IoU": score.boundary_iou}


def by_class(detector, cases, fill_void=False):
    """MF in per cent of each class that occurs, and their mean, on pairs of an image and its annotation.

    The paper's rules here count objects' interiors. SEAL's also count the images that lack the class.
    """
    rules = {"paper": replace(PRESETS["sbd"], ignore_interiors=False), "SEAL": PRESETS["voc-seal"]}
    counts = {name: [] for name in rules}
    for image, truth in cases:
        edges = detector(image)
        for name, own in rules.items():
            counts[name].append(class_counts(edges.classes, truth, None, replace(own, fill_void=fill_void), 49)[0])
    rows = []
    for index, title in enumerate(detector.class_names):
        curves = {name: Curve(np.stack(own)[:, index]) for name, own in counts.items()}
        if images := int((curves["paper"].counts[:, 0, 1] > 0).sum()):
            rows.append({"class": title, "images": images, **{name: 100 * own.best.f for name, own in curves.items()}})
    return [
        *rows,
        {
            "class": "mean",
            "images": len(counts["paper"]),
            **{name: np.mean([row[name] for row in rows]) for name in rules},
        },
    ]


def camvid_frames(split):
    for file in sorted((DATA / "camvid" / split).iterdir()):
        labels = cf.read_labels(DATA / f"camvid/{split}annot" / file.name)
        yield cf.read_image(file), cf.Annotation(np.where(labels == 11, 255, labels + 1).astype(np.uint8))


def cityscapes_frames():
    """At 1024x512 and without the bonnet, in CamVid's classes. One of 200 px or fewer in a frame is void there."""
    ids = {1: [23], 2: [11], 3: [17], 4: [7], 5: [8], 6: [21], 7: [19, 20], 9: [26, 27, 28], 10: [24]}
    for item in cf.datasets.cityscapes(DATA / "cityscapes", "train"):
        given = cv2.resize(cf.read_labels(item.class_path), (1024, 512), interpolation=cv2.INTER_NEAREST_EXACT)[8:400]
        classes = np.zeros(given.shape, np.uint8)
        for number, own in ids.items():
            classes[np.isin(given, own)] = number if np.isin(given, own).sum() > 200 else 255
        yield cv2.resize(item.image(), (1024, 512), interpolation=cv2.INTER_AREA)[8:400], cf.Annotation(classes)


def camvid():
    """casenet-streets on CamVid test"""
    return by_class(load(name="casenet-streets"), camvid_frames("test"))


def cityscapes():
    """casenet-streets on the Cityscapes frames"""
    return by_class(load(name="casenet-streets"), cityscapes_frames())


def coco():
    """casenet-coco on val2017"""
    items = cf.datasets.coco(DATA / "coco", "val2017")
    return by_class(load(name="casenet-coco"), ((item.image(), item.annotation()) for item in items))


def average_precision(found):
    """VOC's mask AP at an IoU of .5, from each image's labels, classes from 1, scores and annotation."""
    hits, totals = defaultdict(list), Counter()
    for labels, classes, scores, truth in found:
        objects, true_classes = true_objects(truth)
        totals.update(true_classes.tolist())
        shared = np.zeros((len(classes) + 1, len(true_classes) + 2))
        np.add.at(shared, (labels, objects + 2), 1)
        ious = shared[1:, 2:] / (shared[1:, 1:].sum(1, keepdims=True) + shared[:, 2:].sum(0) - shared[1:, 2:])
        # Objects do not overlap, so at most one matches a true one by more than half.
        for kind, score, own in zip(classes, scores, ious, strict=True):
            hits[kind].append((score, ((own > 0.5) & (true_classes == kind)).any()))
    precisions = []
    for kind, total in totals.items():
        is_hit = np.array([hit for _, hit in sorted(hits[kind], key=lambda pair: -pair[0])], bool)
        precision = is_hit.cumsum() / np.arange(1, len(is_hit) + 1)
        precisions.append(np.maximum.accumulate(precision[::-1])[::-1][is_hit].sum() / total)
    return 100 * np.mean(precisions)


def objects():
    """Mask AP on VOC2007 val, beside the connected parts of the same labels, with the same score for each"""
    casenet, pipeline, found = load(), cf.SegmentationPipeline(None), defaultdict(list)
    for item, truth in zip(VAL, TRUTHS, strict=True):
        image = item.image()
        own = pipeline.objects(image, edges=(edges := casenet(image)))
        kinds = np.array([0, *(edges.class_names.index(name) + 1 for name in own.classes)])
        found["objects"].append((own.labels, kinds[1:], own.scores, truth))
        parts, count = label(classes := kinds[own.labels], return_num=True)
        likelihood = np.take_along_axis(edges.class_scores, classes[None], 0)[0]
        areas, sums, class_sums = (
            np.bincount(parts.ravel(), each, count + 1)[1:] for each in (None, likelihood.ravel(), classes.ravel())
        )
        part_kinds, scores = np.rint(class_sums / areas), np.zeros(count)
        for is_own in (part_kinds == kind for kind in np.unique(part_kinds)):
            scores[is_own] = object_scores(sums[is_own], areas[is_own], parts.size)
        found["connected parts"].append((parts, part_kinds, scores, truth))
        found["connected parts, scored by their mean"].append((parts, part_kinds, sums / areas, truth))
    return ({"method": name, "AP at .5": average_precision(own)} for name, own in found.items())


def large():
    """casenet-coco at 12 MP beside 0.3 MP: warm seconds, and the command's megabytes"""
    detector, photograph = cf.load_detector("casenet-coco"), cf.read_image(min((DATA / "coco/val2017").iterdir()))
    images = {size: cv2.resize(photograph, size, interpolation=cv2.INTER_CUBIC) for size in ((640, 480), (4000, 3000))}
    small, full = median_seconds({size: partial(detector, image) for size, image in images.items()}, 2).values()
    with tempfile.TemporaryDirectory() as folder:
        cf.write_image(file := Path(folder, "large.jpg"), images[4000, 3000])
        commands = {"edges": [], "segment": ["--objects"]}
        peaks = {
            f"MB, {name}": command_cost(name, file, "-d", "casenet-coco", "-o", Path(folder, f"{name}.png"), *own)[1]
            for name, own in commands.items()
        }
    yield {"0.3 MP": small, "12 MP": full, "ratio": full / small, **peaks}


def ablation():
    """Mean MF by the SBD rules on one backbone at equal budgets; differences from Basic with 95 % intervals"""
    sums = {}
    for name in ("softmax", "basic", "dsn", "no-side-loss", "casenet"):
        score = scored(load(weights=RUNS / f"head-{name}/head-{name}.safetensors"), "voc")
        sums[name] = np.stack([curve.counts.reshape(len(VAL), -1) for curve in score.curves.values()], axis=1)
    for name, own in sums.items():
        yield {"head": name, "MF": paired(Semantic.metrics["mf"], own, sums["basic"])}


def proposals():
    """The preset scg on each detector's edges; and the class of each object's best proposal among 100"""
    ced, casenet = cf.load_detector("ced"), load()
    pipeline, found, right = (
        cf.ProposalPipeline.from_preset("scg", None),
        {"ced": [], "casenet": [], "ced+casenet": []},
        [],
    )
    for item in VAL:
        image, semantic, truth = item.image(), casenet(item.image()), item.annotation()
        plain = cached_edges(ced, image).strength
        both = cf.EdgeMap((plain + semantic.strength) / 2, semantic.classes)
        for name, edges in zip(found, (plain, semantic.strength, both), strict=True):
            found[name].append(pipeline(image, edges=edges).proposals)
        objects, classes = true_objects(truth)
        top = found["ced+casenet"][-1][:100]
        shared, areas, true_areas = mask_overlaps(top, objects, len(classes))
        ious = shared / (areas + true_areas[:, None] - shared)
        right += list((top.classes[ious.argmax(axis=1)] + 1 == classes)[ious.max(axis=1) > 0.5])
    sums = {
        name: {n: np.array([[[np.divide(*r.best(n)).sum(), len(r.classes)]] for r in records]) for n in (100, None)}
        for name, records in ((name, cf.eval.proposals(each, TRUTHS).records) for name, each in found.items())
    }
    for name, own in sums.items():
        cells = {f"Ji at {n or 'all'}": paired(Proposals.metrics["jc"], own[n], sums["ced"][n]) for n in own}
        yield {"edges": name, **cells, "right class": np.mean(right) if name == "ced+casenet" else np.nan}


def speed():
    """Seconds for a VOC image, warm, beside the bare backbone's forward pass at the same size"""
    casenet, image = cf.load_detector("casenet"), VAL[0].image()
    seconds = median_seconds(
        {"casenet": lambda: casenet(image), "DINOv2": lambda: casenet.tokens(casenet.pixels(image))}
    )
    yield {**seconds, "ratio": seconds["casenet"] / seconds["DINOv2"]}


if __name__ == "__main__":
    run_parts(__doc__, accuracy, segmentation, camvid, cityscapes, coco, objects, large, ablation, proposals, speed)
