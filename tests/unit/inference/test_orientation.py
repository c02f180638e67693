import numpy as np
import pytest
from PIL import Image

import samples
from facejury import Box
from facejury.inference.cropping import crop_face
from facejury.inference.face_search import find_faces
from facejury.inference.image import DecodedImage
from facejury.inference.orientation import find_upright_faces
from facejury.inference.preprocessing import preprocess_crop, preprocess_decoded_image
from gateway import crop_scored_face
from support.helpers import create_face_crop

IMAGE = samples.load_astronaut().crop((120, 10, 340, 290))


@pytest.fixture(scope="module")
def preprocess(face_detector):
    return lambda image: preprocess_decoded_image(lambda: DecodedImage(image), None, face_detector, 128)


def rotate_image(angle):
    return IMAGE.rotate(angle, Image.Resampling.BICUBIC, expand=True)


def compute_correlation(first, second):
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


def count_detections(search, image, face_detector):
    inputs = []
    search(DecodedImage(image), lambda rgb: inputs.append(rgb) or face_detector(rgb))
    return len(inputs)


def test_upright_face_needs_no_extra_detection(face_detector):
    expected_count = count_detections(find_faces, IMAGE, face_detector)
    assert count_detections(find_upright_faces, IMAGE, face_detector) == expected_count


def test_faceless_photo_is_searched_at_high_resolution_once(face_detector):
    sides = []
    image = DecodedImage(Image.new("RGB", (1200, 300)))
    find_upright_faces(image, lambda rgb: sides.append(max(rgb.shape)) or face_detector(rgb))
    assert sum(side > 320 for side in sides) == 1


def test_small_roll_is_not_leveled(preprocess):
    result, _ = preprocess(rotate_image(8))
    assert (result.is_scorable, result.rotation) == (True, 0)


@pytest.mark.parametrize("angle", [90, 180, 270])
def test_quarter_turn_gives_the_upright_crop(preprocess, angle):
    result, crop = preprocess(rotate_image(angle))
    assert result.rotation == 360 - angle
    assert compute_correlation(crop, preprocess(IMAGE)[1]) > 0.95


@pytest.mark.parametrize("angle", [35, 60, 140, 215, 325])
def test_tilted_face_is_leveled(preprocess, angle):
    result, _ = preprocess(rotate_image(angle))
    assert result.is_scorable
    assert abs((result.rotation + angle + 180) % 360 - 180) <= 12


@pytest.mark.parametrize("angle", [0, 35, 90, 180, 215])
def test_gateway_crops_the_face_that_was_scored(preprocess, angle):
    result, crop = preprocess(image := rotate_image(angle))
    face = crop_scored_face(samples.encode_image(image, "PNG"), result.face, result.rotation)
    scored = Image.fromarray(crop).resize((face.height, face.height))
    left = (face.height - face.width) // 2
    assert compute_correlation(face, scored.crop((left, 0, left + face.width, face.height))) > 0.95


def test_second_face_is_detected_in_a_turned_photo(preprocess):
    result, _ = preprocess(samples.create_two_faces().rotate(90, expand=True))
    assert result.reasons == ("multiple_faces",)


def test_rotated_crop_mirrors_the_border():
    image = DecodedImage(Image.new("RGB", (100, 100), "white"))
    assert np.min(crop_face(image, Box(0, 0, 100, 100), 45, 64)) == 255


@pytest.mark.parametrize("quarter_turn_count", [1, 2, 3])
def test_turned_crop_is_unscorable(face_detector, quarter_turn_count):
    result = preprocess_crop(np.rot90(create_face_crop(), quarter_turn_count), lambda: face_detector)
    assert (result.is_scorable, result.reasons) == (False, ("face_not_frontal",))
