import shutil

import numpy as np
import pytest

import samples
from facejury import MissingDependency
from facejury.inference.face_detection import MODEL_DIRECTORY_VARIABLE, FaceDetector, get_model_path
from support.helpers import compute_iou

ASTRONAUT = samples.load_astronaut()
ASTRONAUT_FACE = (178, 63, 90, 113)
# The right eye, left eye, nose tip, and right and left mouth corner. The eyes are 42 px apart.
ASTRONAUT_LANDMARKS = np.array([(204, 101), (246, 103), (224, 126), (204, 140), (244, 142)])


def test_box_covers_the_face(face_detector):
    [box] = face_detector(np.asarray(ASTRONAUT)).boxes
    assert compute_iou(box, ASTRONAUT_FACE) > 0.9


@pytest.mark.parametrize("corners", [(0, 0, 512, 512), (100, 20, 433, 230)], ids=["square", "needs padding"])
def test_landmarks_lie_at_eyes_nose_and_mouth(face_detector, corners):
    [landmarks] = face_detector(np.asarray(ASTRONAUT.crop(corners))).landmarks
    assert np.linalg.norm(landmarks + corners[:2] - ASTRONAUT_LANDMARKS, axis=1).max() < 8


def test_each_face_is_detected_once_by_descending_confidence(face_detector):
    first, second = face_detector(np.asarray(samples.create_two_faces())).confidences
    assert first >= second


def test_each_face_has_its_own_landmarks(face_detector):
    detections = face_detector(np.asarray(samples.create_two_faces()))
    offsets = detections.landmarks - detections.boxes[:, None, :2]
    assert ((offsets > 0) & (offsets < detections.boxes[:, None, 2:])).all()


def test_image_without_faces_gives_empty_arrays(face_detector):
    assert [array.shape for array in face_detector(np.zeros((40, 50, 3), np.uint8))] == [(0, 4), (0, 5, 2), (0,)]


def test_packaged_model_has_its_license(monkeypatch):
    monkeypatch.delenv(MODEL_DIRECTORY_VARIABLE, raising=False)
    assert get_model_path().with_name("LICENSE").is_file()


def test_environment_variable_selects_model_directory(monkeypatch, tmp_path):
    path = shutil.copyfile(get_model_path(), tmp_path / "custom_yunet.onnx")
    monkeypatch.setenv("FACEJURY_YUNET", str(tmp_path))
    assert get_model_path() == path


def test_model_directory_without_model_raises(monkeypatch, tmp_path):
    monkeypatch.setenv(MODEL_DIRECTORY_VARIABLE, str(tmp_path))
    with pytest.raises(MissingDependency, match="contains no"):
        FaceDetector()


def test_corrupt_model_raises(monkeypatch, tmp_path):
    (tmp_path / "yunet.onnx").write_bytes(b"not a model")
    monkeypatch.setenv(MODEL_DIRECTORY_VARIABLE, str(tmp_path))
    with pytest.raises(MissingDependency, match="not a readable YuNet model"):
        FaceDetector()
