import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import crispflow as cf
from crispflow.edges.classical import Sobel
from crispflow.io.cache import Cache
from crispflow.pipelines.runner import StageRunner


def test_results_are_keyed_by_options_and_contents(tmp_path, photo, monkeypatch):
    calls, original = [], Sobel._strength
    monkeypatch.setattr(Sobel, "_strength", lambda self, image: calls.append(1) or original(self, image))
    run = StageRunner(tmp_path)
    first, again = run("edges", Sobel(), photo), run("edges", Sobel(), photo.copy())
    np.testing.assert_array_equal(first.strength, again.strength)
    assert len(calls) == 1
    run("edges", Sobel(sigma=2), photo)
    run("edges", Sobel(), photo ^ 1)
    assert len(calls) == 3
    for entry in tmp_path.iterdir():
        entry.write_bytes(b"damaged")
    np.testing.assert_array_equal(run("edges", Sobel(), photo).strength, first.strength)


def test_a_user_s_function_always_runs(tmp_path):
    answers = iter([1, 2])
    assert [StageRunner(tmp_path)("mine", lambda: next(answers)) for _ in range(2)] == [1, 2]


def test_a_user_s_subclass_always_runs(tmp_path, tiny_bsds):
    class Mine(Sobel):
        gain = 1.0

        def _strength(self, image):
            return super()._strength(image) * self.gain

    def ods():
        report = cf.compare({"mine": Mine()}, bsds=tiny_bsds, tasks=["boundaries"], limit=1, output=tmp_path / "out")
        return report.figure("mine", "ods")["value"]

    assert ods() > 0.3
    Mine.gain = 0.0
    assert ods() == 0


DAMAGES = {
    "empty": lambda whole: b"",
    "cut": lambda whole: whole[: len(whole) // 2],
    "a block of zeros": lambda whole: whole[:2000] + bytes(512) + whole[2512:],
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("form", ["json", "values", "mapped"])
def test_a_damaged_entry_is_computed_again(tmp_path, form, damage):
    calls, expected = [], np.arange(1.0, 2000)

    def fetch():
        return np.array(getattr(Cache(tmp_path), form)("key", lambda: calls.append(1) or expected))

    fetch()
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(DAMAGES[damage](entry.read_bytes()))
    os.utime(entry, (1, 1))
    np.testing.assert_array_equal([fetch(), fetch()], [expected, expected])
    assert len(calls) == 2


def test_results_do_not_outlive_a_change_to_the_code(tmp_path):
    ignored = shutil.ignore_patterns("weights", "__pycache__")
    shutil.copytree(Path(cf.__file__).parent, tmp_path / "crispflow", ignore=ignored)

    def answers(fresh):
        script = (
            "from pathlib import Path; from crispflow.io.cache import Cache\n"
            f"print(*(Cache(Path('kept'), code).json(0, lambda: {fresh}) for code in ('', 'backbones')))"
        )
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()

    assert answers(1) == answers(2) == ["1", "1"]
    with (tmp_path / "crispflow/edges/classical.py").open("a") as source:
        source.write("CHANGED = True\n")
    assert answers(3) == ["3", "1"]
