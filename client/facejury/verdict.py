"""The result of a check, and its JSON serialization."""

import json
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, NoReturn, Self


class Decision(StrEnum):
    ACCEPT = "accept"
    REVIEW = "review"
    REJECT = "reject"
    UNSCORABLE = "unscorable"


class Reason(StrEnum):
    """Stable reason codes. A newer server may send others, so `Verdict.reasons` holds plain strings."""

    UNREADABLE = "unreadable"
    TOO_LARGE = "too_large"
    TOO_LONG = "too_long"
    ANIMATED = "animated"
    TRANSPARENT = "transparent"
    NO_FACE = "no_face"
    MULTIPLE_FACES = "multiple_faces"
    FACE_TOO_SMALL = "face_too_small"
    BLANK = "blank"
    DETECTOR_FAILED = "detector_failed"
    OTHER_FACES = "other_faces"
    HIGH_SCORE = "high_score"
    IN_PART = "in_part"
    STILL_IMAGE = "still_image"
    TOO_DARK = "too_dark"
    TOO_BRIGHT = "too_bright"
    LOW_CONTRAST = "low_contrast"
    TOO_BLURRY = "too_blurry"
    TOO_NOISY = "too_noisy"
    FACE_NOT_FRONTAL = "face_not_frontal"
    FACE_DISTORTED = "face_distorted"
    FACE_COVERED = "face_covered"
    FACE_CUT_OFF = "face_cut_off"
    SMOOTH_SKIN = "smooth_skin"
    PROBE = "probe"


# The reasons that a new capture can resolve. None depends on a score, so the person logging in may see them.
RETAKE_REASONS = frozenset(
    {
        Reason.NO_FACE,
        Reason.MULTIPLE_FACES,
        Reason.FACE_TOO_SMALL,
        Reason.BLANK,
        Reason.STILL_IMAGE,
        Reason.TOO_DARK,
        Reason.TOO_BRIGHT,
        Reason.LOW_CONTRAST,
        Reason.TOO_BLURRY,
        Reason.TOO_NOISY,
        Reason.FACE_NOT_FRONTAL,
        Reason.FACE_DISTORTED,
        Reason.FACE_COVERED,
        Reason.FACE_CUT_OFF,
    }
)


class Box(NamedTuple):
    """A rectangle in the photo as a viewer displays it, in pixels from its top left corner."""

    x: int
    y: int
    width: int
    height: int

    @property
    def side(self) -> int:
        """The length of the longer side."""
        return max(self.width, self.height)

    @property
    def center(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def corners(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom, as Pillow's `crop` takes them."""
        return self.x, self.y, self.x + self.width, self.y + self.height


class Frame(NamedTuple):
    """A frame sampled from a clip. `score` and `face` are None if it was unscorable."""

    number: int
    """The zero-based index among the clip's frames or the burst's photos."""
    time: float | None
    """Seconds from the start of the clip. None in a burst."""
    score: float | None
    face: Box | None
    rotation: int = 0
    """As `Verdict.rotation`, for this frame's `face`."""
    reasons: tuple[str, ...] = ()
    """As `Verdict.reasons`, for this frame."""


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The result for one photo or clip. A login may proceed only if `accepted` is true."""

    decision: Decision
    score: float | None = None
    """The probability that the face is fake, assuming a prior of 50%. None when unscorable."""
    reasons: tuple[str, ...] = ()
    retake: str | None = None
    """Why a new capture is needed: the first of an unscorable verdict's `reasons` that is in `RETAKE_REASONS`.

    This is the only field that is safe to show to the person logging in.
    """
    detectors: dict[str, float] = field(default_factory=dict)
    """Each detector's score by name; 1 is fake."""
    face: Box | None = None
    """The face that was scored. Match identity on this face and no other."""
    rotation: int = 0
    """The angle that makes the face upright, in degrees counterclockwise, from 0 to 359.

    Rotate the photo by it about `face.center`, and then crop `face`: the result is the face as it was scored. The
    width and height are thus those of the upright face, and `face` may extend outside the photo unless this is 0.
    """
    release: str
    sha256: str | None
    """The hash of the photo's bytes or the crop's pixels. None for a file over the size limit."""
    frame: int | None = None
    """For a clip, the number of the frame that `face` is in. Match identity on this frame and no other."""
    frames: tuple[Frame, ...] = ()
    seed: str | None = None
    """For a sampled video, the random seed that selected `frames`. A local client's `check_clip` can replay it."""

    def __post_init__(self) -> None:
        if self.retake is None and self.decision is Decision.UNSCORABLE:
            retake = next((reason for reason in self.reasons if reason in RETAKE_REASONS), None)
            object.__setattr__(self, "retake", retake)

    @property
    def accepted(self) -> bool:
        return self.decision is Decision.ACCEPT

    def __bool__(self) -> NoReturn:
        raise TypeError("A Verdict has no truth value; test `verdict.accepted`.")

    def to_dict(self) -> dict[str, Any]:
        fields = {**vars(self), "frames": [frame._asdict() for frame in self.frames]}
        if not self.frames:
            del fields["frame"], fields["frames"], fields["seed"]
        return fields

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls.from_dict(json.loads(text))

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        return cls(
            decision=Decision(fields["decision"]),
            score=fields["score"],
            reasons=tuple(fields["reasons"]),
            retake=fields.get("retake"),
            detectors=fields["detectors"],
            face=_parse_box(fields["face"]),
            rotation=fields.get("rotation", 0),
            release=fields["release"],
            sha256=fields["sha256"],
            frame=fields.get("frame"),
            frames=tuple(map(_parse_frame, fields.get("frames", ()))),
            seed=fields.get("seed"),
        )


def _parse_frame(fields: dict[str, Any]) -> Frame:
    face, rotation, reasons = _parse_box(fields["face"]), fields.get("rotation", 0), tuple(fields.get("reasons", ()))
    return Frame(fields["number"], fields["time"], fields["score"], face, rotation, reasons)


def _parse_box(values: list[int] | None) -> Box | None:
    return Box(*values) if values else None
