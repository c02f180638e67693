import numpy as np
from PIL import Image

from facejury_build.training.blend import create_self_blend
from support.helpers import create_face_crop


def test_a_self_blend_changes_the_face_and_not_the_corner():
    square = Image.fromarray(create_face_crop(150))
    for seed in range(30):
        real, fake = create_self_blend(square, np.random.default_rng(seed))
        is_changed = (np.asarray(real) != np.asarray(fake)).any(axis=2)
        assert 0.05 < is_changed.mean() < 0.95
        assert not is_changed[:3, :3].any()
