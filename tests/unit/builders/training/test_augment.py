import numpy as np
import pytest
from PIL import Image

from facejury.verdict import Box
from facejury_build.training.augment import apply_paired_augmentation, sample_square_crop
from support.helpers import create_face_crop


@pytest.fixture(scope="module")
def pairs():
    square = Image.fromarray(create_face_crop(100))
    return [apply_paired_augmentation([square, square.copy()], 64, np.random.default_rng(seed)) for seed in range(100)]


def test_both_faces_of_a_pair_get_the_same_augmentation(pairs):
    assert all(np.array_equal(*pair) for pair in pairs)


def test_each_seed_gives_another_augmentation(pairs):
    assert len({first.tobytes() for first, _ in pairs}) > 80


def test_a_rotated_crop_has_no_constant_fill_at_the_image_border():
    image, face = Image.new("RGB", (80, 80), "white"), Box(0, 0, 80, 80)
    crops = (sample_square_crop(image, face, np.random.default_rng(seed)) for seed in range(50))
    assert all(np.asarray(crop).min() == 255 for crop in crops)
