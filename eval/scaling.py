"""Each command at its usual size and at ten times the pixels: the whole process; and what compiling adds."""

import os
import tempfile
from pathlib import Path

import cv2
import numpy as np
from bench import command_cost, data_folder, run_parts
from skimage import data

import crispflow as cf

DATA = data_folder()


def mosaic():
    """A VOC photograph, and ten of them side by side, so that detail grows with the pixels."""
    images = [cv2.resize(item.image(), (500, 375)) for item in cf.datasets.voc(DATA / "VOC2007", "val")[:10]]
    return images[0], np.vstack([np.hstack(images[:5]), np.hstack(images[5:])])


def start_up(folder):
    cf.write_image(folder / "dot.png", np.zeros((8, 8), np.uint8))
    return command_cost("edges", folder / "dot.png", "-o", folder / "out")[0]


def images():
    """Seconds and peak megabytes at 500x375 and at 2500x750"""
    with tempfile.TemporaryDirectory() as name:
        folder, files = Path(name), [Path(name) / "usual.png", Path(name) / "large.png"]
        for path, image in zip(files, mosaic(), strict=True):
            cf.write_image(path, image)
        cf.write_labels(folder / "rough.png", np.arange(64).reshape(8, 8) % 5)
        commands = {
            "edges": ["edges"],
            "propose": ["propose"],
            "propose --preset scg": ["propose", "--preset", "scg"],
            "segment": ["segment"],
            "segment --coarse": ["segment", "--coarse", folder / "rough.png"],
            "segment --box": ["segment", "--box", "50,50,400,300"],
        }
        for title, command in commands.items():
            costs = [command_cost(*command, path, "-o", folder / "out") for path in (files[0], *files)][1:]
            yield {
                "command": title,
                "s": costs[0][0],
                "MB": costs[0][1],
                "s at 10x": costs[1][0],
                "MB at 10x": costs[1][1],
            }
        yield {"command": "start-up alone", "s": start_up(folder), **dict.fromkeys(("MB", "s at 10x", "MB at 10x"))}


def flow():
    """`crispflow flow` on a Sintel pair, enlarged"""
    frames = next(item for item in cf.datasets.sintel(DATA / "sintel") if "market" in item.name).frames()
    for size in ((1024, 436), (1920, 1080), (3840, 2160)):
        with tempfile.TemporaryDirectory() as name:
            paths = [Path(name) / f"{number}.bmp" for number in range(2)]
            for path, frame in zip(paths, frames, strict=True):
                cf.write_image(path, cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC))
            seconds, peak = command_cost("flow", *paths, "-o", name)
        yield {"size": f"{size[0]}x{size[1]}", "s": seconds, "MB": peak}


def video():
    """`crispflow flow --preset fast` on a folder of 320x240 frames"""
    large = mosaic()[1]
    for count in (10, 100):
        with tempfile.TemporaryDirectory() as name:
            for number in range(count):
                cf.write_image(Path(name) / f"in/{number}.bmp", large[200:440, 5 * number :][:, :320])
            seconds, peak = command_cost("flow", Path(name) / "in", "-o", Path(name) / "out.mp4", "--preset", "fast")
        yield {"frames": count, "s": seconds, "MB": peak}


def first_run():
    """CPU seconds of demo, a track and a click together: from an empty kernel cache, and again"""
    with tempfile.TemporaryDirectory() as name:
        clip, seconds = Path(name, "clip"), {}
        for number in range(3):
            cf.write_image(clip / f"{number}.png", data.coffee()[:, 4 * number :][:, :500])
        for run in ("first", "second"):
            before = sum(os.times()[2:4])
            for command in (
                ("demo", "-o", Path(name, run, "demo")),
                ("track", clip, "--box", "170,15,412,310", "-o", Path(name, run, "masks")),
                ("segment", clip / "0.png", "--click", "290,150", "-o", Path(name, run, "cup.png")),
            ):
                command_cost(*command, NUMBA_CACHE_DIR=str(Path(name, "kernels")))
            seconds[run] = sum(os.times()[2:4]) - before
    yield {**seconds, "ratio": seconds["first"] / seconds["second"]}


if __name__ == "__main__":
    run_parts(__doc__, images, flow, video, first_run)
