import numpy as np

import crispflow as cf


def test_each_image_gives_results_and_errors_in_order(tmp_path):
    for name, width in (("1", 3), ("3", 1), ("deeper/10", 5)):
        cf.write_image(tmp_path / f"{name}.png", np.zeros((2, width, 3), np.uint8))
    (tmp_path / "2.png").write_text("no picture")

    def width(image):
        if image.shape[1] < 2:
            raise cf.InputError("too narrow")
        return image.shape[1]

    outcomes = list(cf.runs.each_image(width, tmp_path))
    assert [(each.name, each.result) for each in outcomes] == [("1", 3), ("2", None), ("3", None), ("deeper/10", 5)]
    assert [each.error is None for each in outcomes] == [True, False, False, True]
    assert str(outcomes[2].error) == f"{tmp_path / '3.png'}: too narrow"
