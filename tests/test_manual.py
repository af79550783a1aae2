import json
import re
import runpy
import shlex
from pathlib import Path

import pytest

import crispflow as cf

ROOT = Path(__file__).parents[1]
SAMPLE = re.compile(r"```(python|sh|toml)\n(.*?)```", re.DOTALL)
# A sample that starts with a file's name is one that the reader saves.
FILE_NAME = re.compile(r"# (\w+\.(?:py|toml))\n")
WALKTHROUGHS = ROOT / "docs/walkthroughs.md"
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if page != WALKTHROUGHS and re.search("```(python|sh)\n", page.read_text("utf-8"))
]


def follow(page, run):
    names = {}
    for language, code in SAMPLE.findall(page.read_text("utf-8")):
        if file := FILE_NAME.match(code):
            Path(file[1]).write_text(code)
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            result = run(*shlex.split(line)[1:])
            assert result.code == 0, result.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_samples_run(request, tmp_path, monkeypatch, shifted, toy, run, page):
    if page.stem == "classes":
        request.getfixturevalue("dinov2")
    monkeypatch.chdir(tmp_path)
    for name, frame in zip("ab", shifted, strict=True):
        cf.write_image(f"{name}.png", frame)
        cf.write_image(f"photos/{name}.png", frame)
    cf.write_image("mine/images/disc.png", toy[0])
    cf.write_labels("mine/regions/disc.png", toy[1])
    follow(page, run)


def test_the_walkthroughs_give_what_they_promise(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    follow(WALKTHROUGHS, run)
    assert len(cf.read_frames("flow.mp4")) == 3
    assert [int(cf.read_labels(file).max()) for file in sorted(tmp_path.glob("tuned/*.png"))] == [6] * 4
    boundaries, diagnosis = json.loads(Path("report/report.json").read_text())["sections"]
    ced, mine = (row["figures"]["width"]["value"] for row in diagnosis["rows"][:2])
    assert boundaries["rows"][1]["detector"] == "Mine" and mine > 2 * ced


def test_the_api_page_is_that_of_the_docstrings():
    writer = runpy.run_path(ROOT / "docs/write_api.py")
    page = writer["PAGE"].read_text("utf-8")
    assert writer["filled"](page) == page, "run docs/write_api.py"
    assert not {name for name in cf.__all__ if callable(getattr(cf, name)) and f"### `{name}`" not in page}


@pytest.mark.parametrize("script", sorted(ROOT.glob("pipelines/*.py")), ids=lambda script: script.stem)
def test_the_examples_draw_their_pictures(tmp_path, monkeypatch, script):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(script)
    pictures = [cf.read_image(path) for path in tmp_path.glob("out/*.png")]
    assert pictures and all(picture.std() > 10 for picture in pictures)
