"""Every job with open weights alone, beside the same job with the restricted defaults."""

import numpy as np
import tracking
from bench import CACHE, ROOT, data_folder, geometric_mean, run_parts
from flow_pairs import HELD_OUT, TUNING, rows
from segmentation import coco_objects, hint_table

import crispflow as cf


def flow():
    """Each pair's AEE over that of version 0.2.0's default, whose weights were all restricted: geometric means"""
    stored = {(row["dataset"], row["pair"]): float(row["aee"]) for row in rows(ROOT / "eval/flow_restricted.tsv")}

    def ratio(pipeline, item):
        return cf.eval.flow(pipeline(*item.frames()).flow, item.flow()).aee / stored[item.dataset, item.name]

    for name in ("ced-open", "ced"):
        pipeline, sets = cf.FlowPipeline(cf.load_detector(name)), {"the 17": HELD_OUT, "the 30": TUNING}
        yield {"edges": name} | {key: geometric_mean([ratio(pipeline, i) for i in own]) for key, own in sets.items()}


def masks():
    """Tracking on the DAVIS clips"""
    return tracking.scored({"ced-open": tracking.tracked("default")}, "ced-open")


def proposals():
    """Ji on COCO_MVal"""
    items = cf.datasets.coco_mval(data_folder() / "COCO_MVal")
    pipeline = cf.ProposalPipeline.from_preset("open", cf.load_detector("ced-open"), cache=CACHE)
    score = cf.eval.proposals([pipeline(i.image()).proposals for i in items], [i.annotation() for i in items])
    yield {f"masks {count or 'all'}": score.at(count)["ji"] for count in (100, 1000, None)}


def hints():
    """COCO_MVal: mean Jaccard / boundary IoU"""
    pipeline = cf.SegmentationPipeline.from_preset("open", cf.load_detector("ced-open"), cache=CACHE)

    def prepared(image):
        session = pipeline.prepare(image)
        return lambda **hint: session(**hint).labels

    return hint_table({"open": prepared}, {"COCO_MVal": coco_objects()})


def blanks():
    """The strongest edge in flat and in noisy pictures of odd sizes"""
    detector, rng = cf.load_detector("ced-open"), np.random.default_rng(0)
    for noise in (0, 4, 16):
        images = [rng.normal(grey, noise, (201, 333, 3)).clip(0, 255).astype(np.uint8) for grey in (0, 60, 128, 255)]
        yield {"noise": noise, "strongest": max(float(detector(image).strength.max()) for image in images)}


if __name__ == "__main__":
    run_parts(__doc__, flow, masks, proposals, hints, blanks)
