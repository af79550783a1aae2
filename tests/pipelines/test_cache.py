import numpy as np

from crispflow.edges.classical import Sobel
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
