import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest

import crispflow as cf

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
DISCS = ((50, 60, (200, 40, 40)), (150, 60, (40, 60, 200)))


def two_discs(shift=0):
    """A 200x120 picture, and its discs' masks."""
    image, masks = np.full((120, 200, 3), (150, 200, 150), np.uint8), []
    for x, y, colour in DISCS:
        masks.append(cv2.circle(np.zeros((120, 200), np.uint8), (x + shift, y), 26, 1, -1) > 0)
        image[masks[-1]] = colour
    return image + np.roll(np.random.default_rng(0).integers(0, 12, image.shape, np.uint8), shift, axis=1), masks


@pytest.fixture
def photos(tmp_path):
    """Three frames, in which the discs move by 4 px; and each frame's masks."""
    for number in range(3):
        cf.write_image(tmp_path / f"photos/{number}.png", two_discs(4 * number)[0])
    return tmp_path / "photos", [two_discs(4 * number)[1] for number in range(3)]


@pytest.fixture
def serve():
    """Starts ``crispflow label`` in a process of its own, and gives that with its link."""
    pytest.importorskip("uvicorn")
    pytest.importorskip("torch")
    started = []

    def serve(*arguments):
        command = [sys.executable, "-m", "crispflow", "label", *map(str, arguments), "--no-browser"]
        started.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        link = process.stdout.readline().strip()
        assert link.startswith("http://127.0.0.1:")
        return process, link

    yield serve
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="module")
def browser():
    """CI sets CRISPFLOW_CHROMIUM, so that a missing browser fails there."""
    program = os.environ.get("CRISPFLOW_CHROMIUM") or shutil.which("chromium")
    if not program:
        pytest.skip("chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@dataclass
class Tab:
    """The page, driven in the image's own pixels."""

    page: object

    def ready(self):
        self.page.locator("body[data-ready=true]").wait_for(timeout=240_000)
        return self

    def on_screen(self, x, y):
        return self.page.evaluate(
            """async ([x, y]) => {
                const { view } = await import("./main.js"), frame = view.canvas.getBoundingClientRect();
                return [frame.left + view.left + (x + 0.5) * view.zoom, frame.top + view.top + (y + 0.5) * view.zoom];
            }""",
            [x, y],
        )

    def click(self, x, y, button="left"):
        self.page.mouse.click(*self.on_screen(x, y), button=button)

    def drag(self, *points):
        self.page.mouse.move(*self.on_screen(*points[0]))
        self.page.mouse.down()
        for point in points[1:]:
            self.page.mouse.move(*self.on_screen(*point), steps=2)
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def settled(self, count=None, status="Saved"):
        """Waits until all that was asked for is done."""
        self.page.evaluate('async () => (await import("./main.js")).desk.inTurn(() => {})')
        self.page.locator("#saved").get_by_text(status, exact=True).wait_for()
        assert count is None or self.page.locator("#objects button").count() == count


@pytest.fixture
def open_tab(browser):
    contexts, errors = [], []

    def open_tab(link, **options):
        contexts.append(browser.new_context(viewport={"width": 1100, "height": 700}, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(link)
        return Tab(page).ready()

    yield open_tab
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def stored():
    """By file name, the class and mask of each object in a COCO file, as pycocotools reads them."""
    coco = pytest.importorskip("pycocotools.coco")

    def stored(file):
        data = coco.COCO(str(file))
        return {
            Path(image["file_name"]).name: [
                (data.cats[each["category_id"]]["name"], data.annToMask(each) > 0) for each in data.imgToAnns[key]
            ]
            for key, image in data.imgs.items()
        }

    return stored
