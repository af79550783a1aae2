import re
import runpy
import shlex
from pathlib import Path

import pytest

import crispflow as cf

ROOT = Path(__file__).parents[1]
SAMPLE = re.compile(r"```(python|sh)\n(.*?)```", re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if SAMPLE.search(page.read_text("utf-8"))
]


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
    names = {}
    for language, code in SAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            result = run(*shlex.split(line)[1:])
            assert result.code == 0, result.err


@pytest.mark.parametrize("script", sorted(ROOT.glob("pipelines/*.py")), ids=lambda script: script.stem)
def test_the_examples_draw_their_pictures(tmp_path, monkeypatch, script):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(script)
    pictures = [cf.read_image(path) for path in tmp_path.glob("out/*.png")]
    assert pictures and all(picture.std() > 10 for picture in pictures)
