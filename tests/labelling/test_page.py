import io
import json

import numpy as np
import pytest
from PIL import Image, ImageOps

import crispflow as cf


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_labels_outlast_a_reload_and_a_killed_server(tmp_path, photos, serve, open_tab, stored):
    (folder, masks), file = photos, tmp_path / "labels/annotations.json"
    server, link = serve(folder, "-o", file.parent, "--class", "red", "--class", "<b>blå</b>")
    tab = open_tab(link)
    assert not file.exists()
    tab.click(50, 60)
    tab.press("Enter", "2")
    tab.drag((122, 32), (178, 88))
    tab.settled(2)
    assert tab.page.locator("#objects .name").all_inner_texts() == ["red", "<b>blå</b>"]
    assert tab.page.locator("#objects b, #classes b").count() == 0
    whole = stored(file)["0.png"]
    assert all(iou(mask, truth) > 0.9 for (_, mask), truth in zip(whole, masks[0], strict=True))

    tab.press("e")
    tab.drag((150, 30), (150, 90))
    tab.settled(2)
    erased = stored(file)["0.png"][1][1]
    assert not erased[:, 150].any() and erased[60, 135]
    assert tab.page.locator("#objects .note").nth(1).inner_text() == f"{erased.sum():,} px"
    tab.press("Control+z")
    tab.settled(2)
    assert (stored(file)["0.png"][1][1] == whole[1][1]).all()
    tab.press("Control+Shift+Z", "d")
    tab.settled()
    tab.press("k")
    tab.settled()
    tab.press("a", "a")
    tab.page.reload()
    tab.ready().settled(2)
    assert tab.page.locator("#strip .done").count() == 2

    server.kill()
    server.wait()
    tab.press("b")
    tab.drag((100, 10), (100, 20))
    tab.settled(3, "Not saved")
    assert "server has stopped" in tab.page.locator("#trouble").inner_text()
    found = stored(file)
    assert [name for name, _ in found["0.png"]] == ["red", "<b>blå</b>"] and found["1.png"] == []
    assert (found["0.png"][1][1] == erased).all()


def test_finding_splitting_joining_and_tracking(tmp_path, photos, serve, open_tab, stored):
    (folder, masks), file = photos, tmp_path / "labels.json"
    link = serve(folder, "-o", file)[1]
    tab = open_tab(link)
    tab.press("f")
    tab.settled(2)
    first = stored(file)["0.png"][0][1]
    tab.press("x")
    tab.drag((50, 20), (50, 100))
    tab.settled(3)
    halves = [mask for _, mask in stored(file)["0.png"][:2]]
    assert ((halves[0] ^ halves[1]) == first).all() and halves[0][60, 40] != halves[0][60, 60]
    tab.press("j")
    tab.click(40, 60)
    tab.click(60, 60)
    tab.press("r")
    tab.drag((110, 10), (195, 110))
    tab.settled(1)
    assert (stored(file)["0.png"][0][1] == first).all()

    tab.press("o")
    tab.drag(*[(150 + 29 * np.cos(angle), 61 + 29 * np.sin(angle)) for angle in np.linspace(0, 6, 14)])
    tab.settled(2)
    assert iou(stored(file)["0.png"][1][1], masks[0][1]) > 0.93
    tab.press("t")
    tab.page.get_by_text("Tracked through 2 frames.").wait_for()
    tab.settled(2)
    assert all(iou(stored(file)[f"{n}.png"][0][1], masks[n][1]) > 0.85 for n in (1, 2))

    # A corrected frame stays when the object is tracked again.
    tab.press("d", "d", "b")
    tab.settled(1)
    tab.page.locator("#objects button").click()
    tab.drag((158, 60), (158, 112))
    tab.press("a", "a")
    tab.settled(2)
    tab.page.locator("#objects button").nth(1).click()
    tab.press("t")
    tab.page.get_by_text("Tracked through 1 frame.").wait_for()
    tab.settled(2)
    assert [len(objects) for objects in stored(file).values()] == [2, 1, 1] and stored(file)["2.png"][0][1][110, 158]

    other = open_tab(link + "#1")
    for each in (tab, other):
        each.page.locator("#objects button").first.click()
        each.press("b")
        each.settled(2)
    for each, row in ((tab, 5), (other, 115)):
        each.drag((50, 60), (50, row))
        each.settled()
    assert sorted((mask[5, 50], mask[115, 50]) for _, mask in stored(file)["0.png"]) == [(0, 0), (0, 1), (1, 0)]
    assert len({each["id"] for each in json.loads(file.read_text())["annotations"]}) == 5


def test_a_failed_save_is_shown_and_made_up_for(tmp_path, photos, serve, open_tab, stored):
    (photos[0] / "1.png").write_bytes(b"no picture")
    tab = open_tab(serve(photos[0], "-o", tmp_path / "out/labels")[1])
    (tmp_path / "out").write_text("a file where the folder should be")
    tab.press("b")
    tab.drag((20, 10), (40, 10))
    tab.press("Enter")
    tab.drag((20, 110), (40, 110))
    tab.settled(2, "Not saved")
    assert "Could not save 2 changes" in tab.page.locator("#trouble").inner_text()
    tab.press("d")
    assert "1.png" in tab.page.locator("#notice:visible").inner_text()
    tab.press("d")
    (tmp_path / "out").unlink()
    tab.ready().settled(0)
    assert len(stored(tmp_path / "out/labels/annotations.json")["0.png"]) == 2


def test_a_click_lands_on_its_pixel(tmp_path, serve, open_tab, stored):
    """The pixel is found by its colour in a screenshot, so the page's own mapping is no part of the expectation."""
    pixels, turn = np.full((40, 64, 3), 128, np.uint8), Image.Exif()
    marked = {(0, 0): (255, 0, 255), (63, 39): (0, 255, 0), (30, 17): (0, 0, 255)}
    for (x, y), colour in marked.items():
        pixels[y, x] = colour
    turn[0x0112] = 6
    (tmp_path / "photos").mkdir()
    Image.fromarray(pixels).save(tmp_path / "photos/turned.png", exif=turn)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "photos/turned.png")))
    link = serve(tmp_path / "photos", "-o", tmp_path / "labels.json")[1]
    for ratio, wheel in ((1, 0), (1.5, -500), (2, 300)):
        tab = open_tab(link, device_scale_factor=ratio)
        tab.page.evaluate('document.getElementById("hint").hidden = true')
        tab.page.locator("#brush").fill("1")
        tab.page.locator("canvas").focus()
        tab.press("b")
        for colour in marked.values():
            ((y, x),) = np.argwhere((upright == colour).all(axis=2)).tolist()
            tab.press("0")
            tab.page.mouse.move(*tab.on_screen(x + (3 if x < 20 else -3), y + (3 if y < 30 else -3)))
            tab.page.mouse.wheel(0, wheel)
            tab.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
            tab.page.evaluate('async ([x, y]) => (await import("./main.js")).view.reveal([x + 0.5, y + 0.5])', [x, y])
            shot = np.asarray(Image.open(io.BytesIO(tab.page.screenshot())).convert("RGB"))
            shown = np.argwhere((shot == colour).all(axis=2))
            # Just inside the pixel's top left corner, and its bottom right one.
            for row, column in (shown.min(axis=0) + 2 * ratio, shown.max(axis=0) - ratio):
                tab.page.mouse.click(column / ratio, row / ratio)
                tab.settled(1)
                assert np.argwhere(stored(tmp_path / "labels.json")["turned.png"][0][1]).tolist() == [[y, x]]
                tab.press("Delete")
                tab.settled(0)


@pytest.mark.parametrize("format", ["labelme", "yolo"])
def test_it_adds_to_a_set_in_its_own_format(tmp_path, photos, serve, open_tab, format):
    folder, masks = photos
    cf.write_annotations(tmp_path / "set", {folder / "0.png": cf.Instances(masks[0][:1], "red")}, format)
    tab = open_tab(serve(folder, "-o", tmp_path / "set")[1] + "#1")
    tab.page.get_by_label("New class").fill("blue")
    tab.page.get_by_label("New class").press("Enter")
    tab.click(150, 60)
    tab.press("d")
    tab.ready().settled(0)
    # The keyboard alone: the pointer goes on from where it was.
    tab.press("ArrowRight", "Space")
    tab.settled(1)
    first, second = cf.read_annotations(tmp_path / "set").values()
    assert (first.classes, second.classes) == (("red", "blue"), ("blue",))
    assert iou(first.masks[1], masks[0][1]) > 0.9 and iou(second.masks[0], masks[1][1]) > 0.9
