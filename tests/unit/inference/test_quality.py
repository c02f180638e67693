import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data

import samples
from facejury import Box
from facejury.audit.edits import EDITS
from facejury.inference.image import DecodedImage
from facejury.inference.preprocessing import extract_face, preprocess_crop, preprocess_decoded_image
from facejury.inference.quality import find_defect
from facejury.release import generate_probes
from support.helpers import create_face_crop

IMAGE = samples.load_astronaut().crop((145, 40, 305, 200))
FACE = Box(35, 22, 91, 115)
DEFECTS_BY_EDIT = {
    "Dark, at 15%": "too_dark",
    "Overexposed, at 200%": "too_bright",
    "Washed out, to 35% contrast": "low_contrast",
    "Blur of 3 px": "too_blurry",
    "Noise of 20 grey levels": "too_noisy",
    "Masked": "face_covered",
    "Sunglasses": "face_covered",
}
FACELESS_IMAGES = {
    "stars": lambda: Image.fromarray(data.hubble_deep_field()).reduce(2),
    "coins": lambda: Image.fromarray(data.coins()).convert("RGB"),
    "gradient": lambda: Image.linear_gradient("L").convert("RGB"),
}


@pytest.fixture(scope="module")
def preprocess(face_detector):
    return lambda image, size=128: preprocess_decoded_image(lambda: DecodedImage(image), None, face_detector, size)[0]


@pytest.fixture(scope="module")
def check_crop(face_detector):
    return lambda crop: preprocess_crop(np.asarray(crop), lambda: face_detector)


@pytest.mark.parametrize(("edit", "expected"), DEFECTS_BY_EDIT.items())
def test_defect_has_its_reason(preprocess, edit, expected):
    result = preprocess(EDITS[edit](IMAGE, FACE))
    assert (result.is_scorable, result.face, result.reasons) == (False, None, (expected,))


@pytest.mark.parametrize("size", [(160, 320), (400, 160)], ids=["narrow", "wide"])
def test_squeezed_face_is_distorted(preprocess, size):
    assert preprocess(IMAGE.resize(size)).reasons == ("face_distorted",)


@pytest.mark.parametrize("corners", [(0, 0, 160, 100), (0, 0, 100, 160)], ids=["bottom", "side"])
def test_face_at_the_border_is_cut_off(preprocess, corners):
    assert preprocess(IMAGE.crop(corners)).reasons == ("face_cut_off",)


@pytest.mark.parametrize("edit", ["Dark, at 15%", "Overexposed, at 200%", "Blur of 3 px", "Masked"])
def test_defect_of_a_crop_has_its_reason(check_crop, edit):
    result = check_crop(EDITS[edit](Image.fromarray(create_face_crop()), Box(14, 0, 100, 128)))
    assert (result.is_scorable, result.reasons) == (False, (DEFECTS_BY_EDIT[edit],))


@pytest.mark.parametrize("edit", ["Grey", "Dim light, at 40%", "Noise of 5 grey levels", "JPEG at quality 60"])
def test_mild_edit_is_scorable(preprocess, edit):
    assert preprocess(EDITS[edit](IMAGE, FACE)).is_scorable


@pytest.mark.parametrize("face_size", [64, 128, 224])
def test_face_with_glasses_and_a_cap_is_scorable_at_any_size(preprocess, face_size):
    assert preprocess(samples.load_admiral(), face_size).is_scorable


def test_dark_background_does_not_count_as_underexposure(preprocess):
    ImageDraw.Draw(oval := Image.new("L", IMAGE.size)).ellipse(FACE.corners, 255)
    assert preprocess(Image.composite(IMAGE, Image.new("RGB", IMAGE.size), oval)).is_scorable


def test_undetectable_dark_face_is_too_dark(preprocess):
    assert preprocess(IMAGE.point(lambda level: level // 60)).reasons == ("too_dark",)


@pytest.mark.parametrize(("changes", "expected"), [({"yaw": 2}, "face_not_frontal"), ({"noise": np.nan}, "too_noisy")])
def test_out_of_range_measure_is_a_defect(face_detector, changes, expected):
    *_, quality = extract_face(DecodedImage(IMAGE), face_detector, 128)
    assert find_defect(quality._replace(**changes)) == expected


def test_smoothed_skin_is_marked(preprocess):
    assert preprocess(EDITS["Skin smoothed"](IMAGE, FACE)).has_smooth_skin


@pytest.mark.parametrize("face_size", [64, 128])
def test_natural_skin_is_not_marked(preprocess, face_size):
    assert not preprocess(IMAGE, face_size).has_smooth_skin


@pytest.mark.parametrize("name", FACELESS_IMAGES)
def test_texture_is_no_face(preprocess, check_crop, name):
    image = FACELESS_IMAGES[name]()
    assert preprocess(image).reasons == check_crop(image.resize((128, 128))).reasons == ("no_face",)


def test_probe_is_scorable_without_face_detection():
    result = preprocess_crop(generate_probes(64)[3], lambda: pytest.fail("the face detector was loaded"))
    assert (result.is_scorable, result.reasons) == (True, ("probe",))


def test_modified_probe_is_no_face(check_crop):
    (crop := generate_probes(128)[0].copy())[0, 0, 0] ^= 1
    assert check_crop(crop).reasons == ("no_face",)
