import hashlib

from facejury._utils.probes import generate_probes


def test_probe_pixels_are_stable():
    assert hashlib.sha256(generate_probes(128).tobytes()).hexdigest()[:16] == "125ce0da6b0153e3"
