from dataclasses import replace

import numpy as np

from crispflow.training.augmentation import Augmentation

NEUTRAL = Augmentation(colour=0, noise=0)


def test_with_everything_off_a_crop_is_unchanged(photo, rng):
    np.testing.assert_allclose(NEUTRAL.photograph(photo, rng), photo / 255, atol=1e-6)


def test_fog_takes_up_to_three_quarters_of_the_contrast_unevenly():
    def fogged(level, seed):
        return replace(NEUTRAL, fog=1).photograph(np.full((32, 32, 3), level, np.uint8), np.random.default_rng(seed))

    for seed in range(10):
        black, white = fogged(0, seed), fogged(255, seed)
        transmission = white - black
        assert transmission.min() > 0.249 and transmission.max() < 0.701 and np.ptp(transmission) > 0.05
        # What is lost is made up by one grey, the colour of the fog.
        airlight = black / (1 - transmission)
        assert np.ptp(airlight) < 1e-4 and 0.3 <= airlight.mean() <= 0.9


def test_jpeg_adds_blocks_of_eight_and_keeps_the_colours(photo, rng):
    for _ in range(5):
        compressed = replace(NEUTRAL, jpeg=1).photograph(photo, rng)
        error = compressed - photo / 255
        assert 0.005 < np.abs(error).mean() < 0.05 and np.abs(error.mean(axis=(0, 1))).max() < 0.01
        # The steps between columns grow most where two blocks meet.
        steps, before = (np.abs(np.diff(each[:, :249], axis=1)).mean(axis=(0, 2)) for each in (compressed, photo / 255))
        assert (steps - before).reshape(-1, 8).mean(axis=0).argmax() == 7


def test_fog_and_jpeg_change_their_share_of_the_crops(photo, rng):
    crop = photo[:16, :16]
    for name in ("fog", "jpeg"):
        augmentation = replace(NEUTRAL, **{name: 0.25})
        changed = [np.abs(augmentation.photograph(crop, rng) - crop / 255).max() > 1e-3 for _ in range(400)]
        assert 0.18 < np.mean(changed) < 0.32
