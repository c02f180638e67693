"""Clips and bursts, through FFmpeg, the command line and the server."""

import asyncio
import io
import json
from fractions import Fraction

import av
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import samples
from facejury import AsyncClient, Client, Decision, Unavailable, Verdict, limits
from facejury.cli import main
from facejury.inference.frame_sampling import SAMPLE_COUNT
from facejury.server.launcher import serve
from facejury.server.settings import Settings
from samples import encode_clip, encode_image
from support.helpers import compute_iou, infer_batch
from support.images import ROTATED_HEIC, truncate_file

REAL, FAKE = (image.crop((64, 32, 448, 448)) for image in (samples.load_admiral(), samples.create_face_swap()))
NO_FACE = samples.load_coffee().resize(REAL.size)
SMALL = samples.load_astronaut().crop((130, 20, 330, 240))
SEED = "0f"


def add_motion(frames):
    return [frame.rotate(0, translate=(index % 7, index % 5)) for index, frame in enumerate(frames)]


def create_moving_frames(frame_count):
    return add_motion([SMALL] * frame_count)


def encode_two_video_streams():
    with av.open(buffer := io.BytesIO(), "w", "mp4") as container:
        for stream in [container.add_stream("libx264", 10, width=200, height=220) for _ in range(2)]:
            container.mux([*stream.encode(av.VideoFrame.from_image(SMALL)), *stream.encode()])
    return buffer.getvalue()


def call_async_client(server, method, payload):
    async def send_request():
        async with AsyncClient(server.address, timeout=60) as client:
            return await getattr(client, method)(payload)

    return asyncio.run(send_request())


MIXED_BURST = [encode_image(image) for image in add_motion([REAL, NO_FACE, REAL, FAKE, REAL])]
MP4, WEBM = encode_clip(create_moving_frames(3)), encode_clip(create_moving_frames(3), "webm", "libvpx")
FAKE_FRAME_PATTERNS = {
    "first quarter": range(15),
    "middle quarter": range(22, 37),
    "last quarter": range(45, 60),
    "every second frame": range(1, 60, 2),
    "nine frames of ten": [index for index in range(60) if index % 10],
}
UNSCORABLE_CLIPS = {
    "empty": (lambda: b"", "unreadable"),
    "truncated MP4": (lambda: truncate_file(encode_clip(create_moving_frames(40))), "unreadable"),
    "truncated WebM": (
        lambda: truncate_file(encode_clip(create_moving_frames(40), "webm", "libvpx", rate=5)),
        "unreadable",
    ),
    "unsupported container": (lambda: encode_clip([SMALL] * 3, "avi", "mpeg4"), "unreadable"),
    "unsupported codec": (lambda: encode_clip([SMALL] * 3, "mov", "mpeg2video"), "unreadable"),
    "two video streams": (encode_two_video_streams, "unreadable"),
    "no face in most frames": (lambda: encode_clip([REAL] * 4 + [NO_FACE] * 8), "no_face"),
    "two faces": (lambda: encode_clip([samples.create_two_faces()] * 3), "multiple_faces"),
    "too many seconds": (lambda: encode_clip([SMALL] * 5, rate=Fraction(1, 10)), "too_long"),
    "too many frames": (lambda: encode_clip([SMALL.resize((16, 16))] * 2000, rate=200), "too_long"),
    "too many pixels": (lambda: encode_clip([Image.new("RGB", (4400, 2400))]), "too_large"),
    "too many bytes": (lambda: encode_clip([SMALL]).ljust(limits.MAX_BYTES + 1), "too_large"),
    "too many photos": (lambda: [encode_image(SMALL)] * 33, "too_long"),
    "corrupt photo in a burst": (lambda: [*[encode_image(SMALL)] * 4, b"corrupt"], "unreadable"),
    "second face in 40% of photos": (
        lambda: list(map(encode_image, add_motion([REAL] * 3 + [samples.create_two_faces()] * 2))),
        "multiple_faces",
    ),
    "still as a clip": (lambda: encode_clip([REAL] * 20), "still_image"),
    "still as a burst": (lambda: [encode_image(REAL)] * 3, "still_image"),
    "single photo": (lambda: encode_image(REAL), "still_image"),
}


@pytest.fixture(scope="module")
def full_server(release):
    """A server with the optional endpoints enabled."""
    with serve(release, Settings(clips=True, explanations=True)) as server:
        yield server


@pytest.mark.parametrize(
    ("container", "codec"), [("mp4", "libx264"), ("mov", "libx265"), ("webm", "libvpx"), ("webm", "libvpx-vp9")]
)
def test_supported_format_gives_verdict_with_sampled_frames(local, container, codec):
    verdict = local.check_clip(encode_clip(create_moving_frames(20), container, codec, rate=10), seed=SEED)
    assert verdict.score is not None and Verdict.from_json(verdict.to_json()) == verdict
    assert [frame.time for frame in verdict.frames] == [frame.number / 10 for frame in verdict.frames]
    assert verdict.face == next(frame.face for frame in verdict.frames if frame.number == verdict.frame)
    assert compute_iou(verdict.face, local.check(encode_image(SMALL)).face) > 0.7


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_display_matrix_is_applied(local, degrees, mirrored):
    """FFmpeg's display matrix rotates counterclockwise, and then mirrors."""
    upright = samples.load_astronaut().crop((100, 20, 420, 260))
    stored = (upright.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else upright).rotate(-degrees, expand=True)
    verdict = local.check_clip(encode_clip([stored] * 3, rotation=degrees, mirrored=mirrored))
    assert verdict.frames[0].rotation == 0
    assert compute_iou(verdict.frames[0].face, local.check(encode_image(upright)).face) > 0.85


def test_real_clip_is_accepted(local):
    assert local.check_clip(encode_clip(add_motion([REAL] * 60)), seed=SEED).accepted


@pytest.mark.parametrize("pattern", FAKE_FRAME_PATTERNS)
def test_partly_fake_clip_is_flagged(local, pattern):
    fake_indices = FAKE_FRAME_PATTERNS[pattern]
    frames = add_motion(FAKE if index in fake_indices else REAL for index in range(60))
    verdict = local.check_clip(encode_clip(frames), seed=SEED)
    assert verdict.decision in (Decision.REVIEW, Decision.REJECT)
    sampled_fake_count = sum(frame.number in fake_indices for frame in verdict.frames)
    assert ("in_part" in verdict.reasons) == (sampled_fake_count < SAMPLE_COUNT / 2)


def test_smaller_fake_face_is_flagged(local):
    small_fake = Image.new("RGB", REAL.size, "gray")
    small_fake.paste(FAKE.reduce(2).resize((170, 184)), (100, 100))
    assert "high_score" in local.check_clip(encode_clip(add_motion([REAL] * 6 + [small_fake] * 4))).reasons


def test_bystander_frame_is_not_named_for_the_matcher(local):
    subject, bystander = samples.load_admiral().resize((1024, 1200)), Image.new("RGB", (1024, 1200))
    bystander.paste(SMALL, (10, 60))
    assert local.check_clip(list(map(encode_image, add_motion([subject, bystander, subject])))).frame in (0, 2)


def test_server_verdict_is_replayed_from_its_seed(full_server, tmp_path, capsys):
    (path := tmp_path / "clip.mp4").write_bytes(encode_clip(create_moving_frames(40)))
    expected = call_async_client(full_server, "check_clip", path)
    main(["check", "--json", "--seed", expected.seed, str(path)])
    actual = Verdict.from_json(capsys.readouterr().out)
    assert [frame.number for frame in actual.frames] == [frame.number for frame in expected.frames]
    assert (actual.decision, actual.score) == (expected.decision, pytest.approx(expected.score, abs=1e-4))


def test_burst_with_one_fake_photo_is_flagged(local):
    assert local.check_clip(MIXED_BURST).reasons == ("high_score", "in_part")


def test_burst_photo_without_a_face_has_no_score(local):
    assert [frame.score is None for frame in local.check_clip(MIXED_BURST).frames] == [False, True, False, False, False]


def test_check_command_scores_a_directory_as_a_burst(local, tmp_path, capsys):
    for index, photo in enumerate(MIXED_BURST):
        (tmp_path / f"{index}.jpg").write_bytes(photo)
    assert main(["check", "--burst", "--json", str(tmp_path)]) == 1
    assert Verdict.from_json(capsys.readouterr().out) == local.check_clip(MIXED_BURST)


@pytest.mark.parametrize("name", UNSCORABLE_CLIPS)
def test_unscorable_clip_has_its_reason(local, name):
    create_clip, reason = UNSCORABLE_CLIPS[name]
    verdict = local.check_clip(create_clip())
    assert (verdict.decision, verdict.score, verdict.reasons) == (Decision.UNSCORABLE, None, (reason,))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(is_webm=st.booleans(), mutations=st.lists(st.tuples(st.integers(-900, 600), st.integers(0, 255)), max_size=4))
def test_corrupt_clip_gets_a_verdict(local, is_webm, mutations):
    data = bytearray(WEBM if is_webm else MP4)
    for offset, value in mutations:
        data[offset] = value
    verdict = local.check_clip(data)
    assert (verdict.score is None) == (verdict.decision is Decision.UNSCORABLE)


def test_check_never_calls_a_video_decoder(local, monkeypatch):
    monkeypatch.setattr(av, "open", lambda *_: pytest.fail("av.open was called"))
    assert local.check(MP4).reasons == ("unreadable",)


def test_server_photo_endpoint_rejects_video(server):
    assert infer_batch(server.address, [MP4])[0].reasons == ("unreadable",)


@pytest.mark.parametrize(("method", "flag"), [("check_clip", "--clips"), ("explain", "--explanations")])
def test_disabled_server_endpoint_names_its_flag(remote, method, flag):
    with pytest.raises(Unavailable, match=f"started without {flag}"):
        getattr(remote, method)(MP4)


def test_server_matches_local_verdict_on_burst(full_server, local):
    assert call_async_client(full_server, "check_clip", MIXED_BURST) == local.check_clip(MIXED_BURST)


def test_server_matches_local_explanation(full_server, local, selfie):
    """The Shapley values may differ in their last bits, because Triton's workers run another major version of NumPy."""
    actual, expected = call_async_client(full_server, "explain", selfie), local.explain(selfie)
    assert (actual.verdict, actual.heat, actual.picture) == (expected.verdict, expected.heat, expected.picture)
    assert actual.shares == pytest.approx(expected.shares, abs=1e-12)
    assert (actual.baseline, actual.vote) == pytest.approx((expected.baseline, expected.vote), abs=1e-12)


def test_server_matches_local_verdict_on_corrupt_clip(full_server, local):
    with Client(full_server.address, timeout=60) as client:
        assert client.check_clip(b"corrupt") == local.check_clip(b"corrupt")


def test_check_command_selects_server_endpoint_by_content(full_server, local, tmp_path, capsys):
    (tmp_path / "clip.jpg").write_bytes(MP4)
    (tmp_path / "photo.mp4").write_bytes(ROTATED_HEIC.read_bytes())
    main(["check", "--json", str(tmp_path), "--server", full_server.address])
    clip_fields, photo_fields = map(json.loads, capsys.readouterr().out.splitlines())
    assert Verdict.from_dict(clip_fields) == local.check_clip(MP4)
    assert photo_fields["score"] is not None and "frames" not in photo_fields
