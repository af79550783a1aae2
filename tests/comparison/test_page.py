"""The report in a real browser. Skips unless Chromium is on the PATH."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import crispflow as cf

# A frame sets the width, since a headless window cannot be as narrow as a phone.
PROBE = """<iframe width="{width}" srcdoc="{page}"></iframe><script>
onload = () => {{
  const page = frames[0].document, table = page.querySelector(".sortable"), orders = [];
  for (const column of [1, 1, 0]) {{
    table.rows[0].cells[column].querySelector("button").click();
    orders.push([...table.tBodies[0].rows].map(row => row.cells[0].textContent));
  }}
  const root = page.documentElement, pictures = [...page.images].map(image => image.naturalWidth);
  document.body.textContent = JSON.stringify({{orders, pictures, overflow: root.scrollWidth - root.clientWidth}});
}};
</script>"""
QUIET = ["--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_fits_shows_its_pictures_and_sorts(tmp_path, own, width):
    browser = shutil.which("chromium") or pytest.skip("Chromium is not on the PATH")
    report = cf.compare({"sobel": "sobel", "a_long_name" * 9: "canny"}, own=own, tasks=["boundaries", "crispness"])
    (tmp_path / "probe.html").write_text(PROBE.format(width=width, page=html.escape(report.to_html())))
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags = ["--headless", "--disable-gpu", "--disable-quic", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    command = [browser, *flags, *QUIET, *as_root, (tmp_path / "probe.html").as_uri()]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(re.search("<body>(.*)</body>", output, re.DOTALL)[1])

    assert seen["overflow"] == 0 and len(seen["pictures"]) > 4 and min(seen["pictures"]) > 0
    falling, rising = ([report.figure(name, "ods")["value"] for name in order] for order in seen["orders"][:2])
    assert falling == sorted(rising, reverse=True) != rising == sorted(falling)
    assert seen["orders"][2] == sorted(report.detectors, reverse=True)
