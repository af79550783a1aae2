"""Superpixels on BSDS500 test, beside scikit-image's SLIC at the same number of regions."""

import numpy as np
from bench import data_folder, median_seconds, run_parts
from skimage.segmentation import slic

import crispflow as cf
from crispflow.eval.superpixel_scores import superpixels as score

TUNING, TEST = cf.datasets.bsds(data_folder() / "BSDS500", "val")[::10], cf.datasets.bsds(data_folder() / "BSDS500")
COUNTS, COMPACTNESSES = (200, 1000), (5, 10, 15, 20, 30, 40)


def tuned_slic(count):
    """The settings with the best recall less undersegmentation error, among those that give about ``count`` regions."""
    images, truths = [item.image() for item in TUNING], [item.segmentations() for item in TUNING]
    merits = {}
    for compactness in COMPACTNESSES:
        # SLIC absorbs its stray pieces, and so returns fewer regions than it is asked for.
        returned = np.mean([slic(image, count, compactness).max() for image in images])
        settings = round(count * count / returned), compactness
        found = score([slic(image, *settings) for image in images], truths)
        if abs(found.summary["count"] / count - 1) < 0.15:
            merits[settings] = found.boundary_recall - found.undersegmentation_error
    return max(merits, key=merits.get)


def quality():
    """SLIC is tuned on every tenth image of val. On each test image, ours is asked for as many regions as SLIC gave"""
    ced, pipeline = cf.load_detector("ced"), cf.SegmentationPipeline(None)
    settings, rows = {count: tuned_slic(count) for count in COUNTS}, {}
    for item in TEST:
        image, truth = item.image(), item.segmentations()
        maps = {"ours, ced": ced(image), "ours, colour alone": np.zeros(image.shape[:2], np.float32)}
        for count, (asked, compactness) in settings.items():
            theirs = slic(image, asked, compactness)
            labels = {f"SLIC, compactness {compactness}": theirs}
            for name, edges in maps.items():
                labels[name] = pipeline(image, edges=edges, superpixels=len(np.unique(theirs))).labels
            for name, each in labels.items():
                rows.setdefault((count, name), []).append(score([each], [truth]).summary)
    for (_, name), found in rows.items():
        yield {"method": name, **{key: float(np.mean([row[key] for row in found])) for key in found[0]}}


def speed():
    """Seconds for 1,000 superpixels on a 481x321 image, warm"""
    image, pipeline = TEST[0].image(), cf.SegmentationPipeline(cf.load_detector("ced"))
    edges = pipeline.detector(image)
    calls = {
        "SLIC": lambda: slic(image, 1000, 20),
        "ours, edges given": lambda: pipeline(image, edges=edges, superpixels=1000),
        "ours, with ced": lambda: pipeline(image, superpixels=1000),
    }
    return [{"method": name, "seconds": seconds} for name, seconds in median_seconds(calls).items()]


if __name__ == "__main__":
    run_parts(__doc__, quality, speed)
