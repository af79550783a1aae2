"""The labelling page in headless Chromium, which must be on the PATH. It needs the extra test."""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from bench import PICTURES, median_seconds, run_parts
from playwright.sync_api import sync_playwright
from skimage import data

import crispflow as cf

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
ON_SCREEN = """async ([x, y]) => {
    const { view } = await import("./main.js"), frame = view.canvas.getBoundingClientRect();
    return [frame.left + view.left + (x + 0.5) * view.zoom, frame.top + view.top + (y + 0.5) * view.zoom];
}"""
# Milliseconds from the button's release until a mask is drawn that was not there before.
STOPWATCH = """async () => {
    const { view, desk } = await import("./main.js"), known = new Set(desk.objects.map((object) => object.mask));
    let start;
    addEventListener("pointerup", () => (start = performance.now()), { once: true, capture: true });
    window.elapsed = new Promise((resolve) => view.canvas.addEventListener("drawn", ({ detail }) => {
        if (detail.some(({ mask }) => !known.has(mask))) resolve(performance.now() - start);
    }));
}"""
CLICKS = [(210, 330), (290, 140), (120, 250), (360, 280), (480, 270), (520, 60), (60, 60), (280, 220), (400, 350)]


@contextmanager
def opened(folder, *options):
    """The page for a folder's images, once its first image is ready for clicks."""
    command = [sys.executable, "-m", "crispflow", "label", folder, "-o", folder.parent / "labels", "--no-browser"]
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True) as server, sync_playwright() as tool:
        try:
            browser = tool.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
            page = browser.new_page(viewport={"width": 1200, "height": 720})
            page.goto(server.stdout.readline().strip())
            wait_until_ready(page)
            yield page
        finally:
            server.kill()


@contextmanager
def folder_of(images):
    with tempfile.TemporaryDirectory() as root:
        for number, image in enumerate(images):
            cf.write_image(Path(root, f"photos/{number:05d}.jpg"), image)
        yield Path(root, "photos")


def wait_until_ready(page):
    page.locator("body[data-ready=true]").wait_for(timeout=240_000)


def settle(page):
    page.evaluate('async () => (await import("./main.js")).desk.inTurn(() => {})')
    page.locator("#saved").get_by_text("Saved", exact=True).wait_for()


def click_milliseconds(page, points):
    """The median, each on a new object that is then undone. The first click is not counted."""
    times = []
    for point in points:
        page.evaluate(STOPWATCH)
        page.mouse.click(*page.evaluate(ON_SCREEN, list(map(int, point))))
        times.append(page.evaluate("window.elapsed"))
        page.keyboard.press("z")
        settle(page)
    return np.median(times[1:])


def next_image_milliseconds(page):
    """Until the next image takes clicks, after the time that it takes to label one."""
    page.wait_for_timeout(4000)
    start = time.perf_counter()
    page.keyboard.press("d")
    wait_until_ready(page)
    return 1000 * (time.perf_counter() - start)


def clicks():
    """Milliseconds from a click to its drawn mask, beside the library's own; and until the next image is ready"""
    pipeline = cf.SegmentationPipeline(cf.load_detector("ced"))
    for name, zoom in (("0.24 MP", 1), ("12 MP", 7.1)):
        image = cv2.resize(data.coffee(), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        session, points = pipeline.prepare(image), np.rint(np.multiply(CLICKS, zoom))
        calls = {n: lambda point=point, own=session: own(clicks=[point]).labels for n, point in enumerate(points[1:])}
        own = 1000 * np.median(list(median_seconds(calls, 3).values()))
        with folder_of([image, image[:, ::-1]]) as folder, opened(folder) as page:
            following, drawn = next_image_milliseconds(page), click_milliseconds(page, points)
        yield {"image": name, "library": own, "page": drawn, "allowed": 2 * own + 30, "next image": following}


def many():
    """The same in a folder of 10,000 images, and on an image with 500 objects"""
    with folder_of([data.coffee()]) as folder:
        for number in range(1, 10_000):
            (folder / f"{number:05d}.jpg").hardlink_to(folder / "00000.jpg")
        start = time.perf_counter()
        with opened(folder) as page:
            figures = {"seconds to start": time.perf_counter() - start, "next image": next_image_milliseconds(page)}
            yield {"case": "10,000 images", **figures, "click": click_milliseconds(page, CLICKS)}
    discs = np.zeros((400, 600), np.int32)
    for number, (row, column) in enumerate(np.ndindex(20, 25), 1):
        cv2.circle(discs, (24 * column + 12, 20 * row + 10), 6, number, -1)
    with folder_of([data.coffee()] * 2) as folder:
        for file in sorted(folder.iterdir()):
            cf.write_annotations(folder.parent / "labels", {file: cf.Instances(discs)}, format="coco")
        start = time.perf_counter()
        with opened(folder) as page:
            figures = {"seconds to start": time.perf_counter() - start, "next image": next_image_milliseconds(page)}
            between = [(x // 24 * 24, y // 20 * 20) for x, y in CLICKS]
            yield {"case": "500 objects", **figures, "click": click_milliseconds(page, between)}


def picture():
    """The manual's picture of the page"""
    images = [data.coins(), data.coffee(), data.chelsea(), data.astronaut(), data.rocket()]
    with folder_of(images) as folder, opened(folder, "--class", "coin", "--class", "medal") as page:
        page.keyboard.press("f")
        settle(page)
        page.mouse.click(*page.evaluate(ON_SCREEN, (335, 43)))
        page.keyboard.press("2")
        settle(page)
        page.screenshot(path=PICTURES / "labelling.jpg", quality=80)
        yield {"objects": page.locator("#objects button").count()}


if __name__ == "__main__":
    run_parts(__doc__, clicks, many, picture)
