import numpy as np
import pytest
from skimage import data as samples


@pytest.fixture(scope="module")
def sliding():
    """A square that moves 10 px to the right over still ground: both frames, and the true flow."""
    ground, square = np.dstack([samples.gravel()[:120, :160]] * 3), samples.coffee()[200:250, 300:350]
    first, second, flow = ground.copy(), ground.copy(), np.zeros((120, 160, 2), np.float32)
    first[30:80, 40:90], second[30:80, 50:100], flow[30:80, 40:90, 0] = square, square, 10
    return first, second, flow
