"""Every object of a crowded picture: counts, F1 and areas, beside a threshold and SAM 2.1; and time and memory."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
from bench import CACHE, RUNS, command_cost, data_folder, run_parts
from drawn_objects import drawn_objects
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed

import crispflow as cf
from crispflow.backbones.devices import place
from crispflow.ops.outlines import label_boundaries
from crispflow.training.model_labels import ModelLabeller, whole_objects

# The manual's recipe for fine-tuning.
RECIPE = """data = { images = "images", labels = "labels" }
network.start = "ced"
augmentation = { crop = 128, colour = 0.7 }
optimiser = { steps = 1600, batch = 4, learning_rate = 1e-3 }
"""


def nuclei_files(split):
    folder = data_folder() / "nuclei" / split
    return [(image, folder / "labels" / image.name) for image in sorted((folder / "images").iterdir())]


def matches(found, truth):
    """The labels that pair at an IoU above .5, as two arrays; then how many objects were found, and are true."""
    pairs, shared = np.unique(found.astype(np.int64) * (int(truth.max()) + 1) + truth, return_counts=True)
    own, true = np.divmod(pairs, int(truth.max()) + 1)
    areas = np.bincount(found.ravel())[own] + np.bincount(truth.ravel())[true]
    is_match = (own > 0) & (true > 0) & (3 * shared > areas)
    return own[is_match], true[is_match], len(set(own) - {0}), len(set(true) - {0})


def scores(method, files):
    """F1, pooled over the images, of a function from an image and its true labels to labels."""
    totals = np.zeros(3)
    for image, labels in files:
        truth = cf.read_labels(labels)
        own, _, *counts = matches(method(cf.read_image(image), truth), truth)
        totals += (len(own), *counts)
    return {"F1": 2 * totals[0] / totals[1:].sum(), "precision": totals[0] / totals[1], "recall": totals[0] / totals[2]}


def all_but_the_largest(regions):
    return np.where(regions == np.bincount(regions.ravel()).argmax(), 0, regions.astype(np.int32) + 1)


def true_outlines(truth):
    return ndimage.gaussian_filter(label_boundaries(truth).astype(np.float32), 0.6)


def otsu_watershed(image, distance=6):
    """The smaller side of Otsu's threshold, parted between the peaks of its distance transform."""
    grey = ndimage.gaussian_filter(image.mean(axis=2), 1)
    mask = grey > threshold_otsu(grey)
    mask = ndimage.binary_fill_holes(~mask if mask.mean() > 0.5 else mask)
    depth, seeds = ndimage.distance_transform_edt(mask), np.zeros(mask.shape, np.int32)
    smooth = ndimage.gaussian_filter(depth, 1)
    peaks = peak_local_max(smooth, distance, labels=ndimage.label(mask)[0], exclude_border=False)
    seeds[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    labels = watershed(-depth, seeds, mask=mask)
    return np.where(np.bincount(labels.ravel())[labels] >= 10, labels, 0)


def sam_grid(image):
    return whole_objects(ModelLabeller(CACHE, place("auto", "auto"), print).masks(image)) + 1


def coins():
    """scikit-image's 24 coins"""
    image, segment = cf.as_image(skimage.data.coins()), cf.SegmentationPipeline(cf.load_detector("ced"))
    yield {"method": "default segment, with the ground", "found": len(np.unique(segment(image).labels))}
    yield {"method": "objects", "found": len(segment.objects(image))}
    for name, peer in (("Otsu with a watershed", otsu_watershed), ("SAM 2.1 tiny", sam_grid)):
        yield {"method": name, "found": len(np.unique(peer(image))) - 1}


def nuclei():
    """Nuclei val, with no training on them"""
    files, segment = nuclei_files("val"), cf.SegmentationPipeline(cf.load_detector("ced", detail=1))
    plain = cf.SegmentationPipeline(cf.load_detector("ced"))
    methods = {
        "true outlines, default segment": lambda image, truth: all_but_the_largest(
            segment(image, edges=true_outlines(truth)).labels
        ),
        "true outlines, objects": lambda image, truth: segment.objects(image, edges=true_outlines(truth)).labels,
        "ced at detail 1, default segment": lambda image, _: all_but_the_largest(segment(image).labels),
        "ced at detail 1, objects": lambda image, _: segment.objects(image).labels,
        "ced as it is, objects": lambda image, _: plain.objects(image).labels,
        "Otsu with a watershed": lambda image, _: otsu_watershed(image),
    }
    for name, method in methods.items():
        yield {"method": name, **scores(method, files)}


def sam():
    """Every fourth image of nuclei val, beside a grid of 10 x 10 clicks"""
    files, segment = nuclei_files("val")[::4], cf.SegmentationPipeline(cf.load_detector("ced", detail=1))
    yield {"method": "ced at detail 1, objects", **scores(lambda image, _: segment.objects(image).labels, files)}
    yield {"method": "SAM 2.1 tiny", **scores(lambda image, _: sam_grid(image), files)}


def fine_tuned():
    """Nuclei val, after fine-tuning on 20 images of train"""
    folder = RUNS / "nuclei"
    # Evenly from dark to bright, so that every kind of microscopy is among them.
    files = sorted(nuclei_files("train"), key=lambda pair: cf.read_image(pair[0]).mean())
    for index in np.linspace(0, len(files) - 1, 20).astype(int):
        for file in files[index]:
            (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
            (folder / file.parent.name / file.name).write_bytes(file.read_bytes())
    (folder / "nuclei.toml").write_text(RECIPE)
    start = time.process_time()
    segment = cf.SegmentationPipeline(cf.load_detector(weights=cf.train(folder / "nuclei.toml", folder / "run")))
    minutes = (time.process_time() - start) / 60
    yield {"CPU minutes": minutes, **scores(lambda image, _: segment.objects(image).labels, nuclei_files("val"))}


def drawn():
    """Drawn discs and ellipses, a fifth of them in touching pairs"""
    segment = cf.SegmentationPipeline(cf.load_detector("ced"))
    methods = {"objects": lambda image: segment.objects(image).labels, "Otsu": partial(otsu_watershed, distance=9)}
    for count in (1, 12, 200, 2000):
        image, truth = drawn_objects(count, seed=count)
        for name, method in methods.items():
            own, true, found, _ = matches(labels := method(image), truth)
            errors = np.abs(np.bincount(labels.ravel())[own] / np.bincount(truth.ravel())[true] - 1)
            yield {"drawn": count, "method": name, "found": found, "matched": len(own)} | {
                "mean area error": errors.mean(),
                "within 3 %": np.mean(errors <= 0.03),
                "worst": errors.max(),
            }


def large():
    """The whole command, with its table, on large drawn pictures"""
    with tempfile.TemporaryDirectory() as name:
        image, labels, table = (Path(name) / file for file in ("slide.png", "labels.png", "table.csv"))
        for count in (2500, 10000):
            pixels = drawn_objects(count)[0]
            cf.write_image(image, pixels)
            seconds, megabytes = command_cost("segment", image, "--objects", "-o", labels, "--table", table)
            row = {"MP": pixels[..., 0].size / 1e6, "drawn": count, "found": int(cf.read_labels(labels).max())}
            yield row | {"seconds": seconds, "MB": megabytes}


if __name__ == "__main__":
    run_parts(__doc__, coins, nuclei, sam, fine_tuned, drawn, large)
