"""Very large photos, corrupt photos and memory use."""

import re
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import samples
from facejury import Client, Decision
from facejury.inference.preprocessing import preprocess_image
from support.helpers import compute_iou
from support.images import ROTATED_HEIC, encode_with_orientation

ASTRONAUT = samples.load_astronaut()
VALID_FILES = [
    *(
        samples.encode_image(ASTRONAUT.crop((130, 20, 330, 240)), image_format, speed=10)
        for image_format in ("JPEG", "PNG", "WEBP", "AVIF")
    ),
    ROTATED_HEIC.read_bytes(),
]
BYTE_OFFSETS = st.integers(0, 700) | st.integers(0, 100_000)  # in the header, or anywhere


def get_peak_memory_bytes(process):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


@pytest.mark.parametrize("scale", [1, 6])
def test_off_center_face_is_found_in_48_megapixels(face_detector, selfie, scale):
    canvas = Image.new("RGB", (8000, 6000), "gray")
    canvas.paste(ASTRONAUT.resize((512 * scale, 512 * scale)), (4800, 300))
    result, crop = preprocess_image(encode_with_orientation(canvas, 6, "JPEG"), face_detector, 128)
    expected_result, expected_crop = preprocess_image(selfie, face_detector, 128)
    assert compute_iou((np.array(result.face) - (4800, 300, 0, 0)) / scale, expected_result.face) > 0.85
    assert np.corrcoef(crop.ravel(), expected_crop.ravel())[0, 1] > 0.8


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    file_index=st.sampled_from(range(len(VALID_FILES))),
    mutations=st.lists(st.tuples(BYTE_OFFSETS, st.integers(0, 255)), max_size=4),
    kept_fraction=st.sampled_from([1, 1, 1, 1, 0.75]),
)
def test_corrupt_file_gets_a_verdict_in_bounded_time_and_memory(server, file_index, mutations, kept_fraction):
    """The bounds are far above a valid photo's needs: they detect a hang or a decompression bomb, not slowness."""
    data = bytearray(VALID_FILES[file_index])
    for offset, value in mutations:
        data[offset % len(data)] = value
    with Client(server.address, timeout=30) as client:
        verdict = client.check(data[: int(len(data) * kept_fraction)])
    assert (verdict.score is None) == (verdict.decision is Decision.UNSCORABLE)
    assert verdict.accepted or verdict.reasons
    assert max(map(get_peak_memory_bytes, psutil.Process(server.supervisor.process.pid).children())) < 1.5e9
    assert server.supervisor.restart_count == 0


def test_face_detection_does_not_leak_memory(face_detector):
    pixels = np.asarray(ASTRONAUT.resize((96, 96)))
    assert len(face_detector(pixels).boxes) == 1
    initial_rss = psutil.Process().memory_info().rss
    for _ in range(2000):
        face_detector(pixels)
    assert psutil.Process().memory_info().rss - initial_rss < 10e6
