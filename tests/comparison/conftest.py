import numpy as np
import pytest

import crispflow as cf


@pytest.fixture
def own(tmp_path, toy):
    """A user's folder: three frames with regions and objects, of which two have flow."""
    for number in range(3):
        image, mask = (np.roll(array, 3 * number, axis=1) for array in toy)
        cf.write_image(tmp_path / f"own/images/{number}.png", image)
        for kind in ("regions", "objects"):
            cf.write_labels(tmp_path / f"own/{kind}/{number}.png", mask)
        if number < 2:
            cf.write_flow(tmp_path / f"own/flow/{number}.flo", np.broadcast_to([3.0, 0], (*mask.shape, 2)))
    return tmp_path / "own"
