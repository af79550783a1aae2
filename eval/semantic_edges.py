"""The bundled casenet on VOC2007 val, the CASENet paper's ablation, and what casenet adds downstream.

The part ``ablation`` needs the runs of the recipes in edges/casenet-ablation.
"""

import numpy as np
from bench import RUNS, cached_edges, data_folder, median_seconds, paired, run_parts, with_cached_tokens

import crispflow as cf
from crispflow.comparison.tasks import Proposals, Semantic
from crispflow.eval.proposal_scores import mask_overlaps, true_objects

DATA = data_folder()
VAL = cf.datasets.voc(DATA / "VOC2007", "val")
TRUTHS = cf.eval.Lazy(lambda item: item.annotation(), VAL)


def load(**options):
    return with_cached_tokens(cf.load_detector("casenet", **options))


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
    run_parts(__doc__, accuracy, segmentation, ablation, proposals, speed)
