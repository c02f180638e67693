"""The explanation of a verdict. It is for reviewers, and must not reach the person logging in."""

import base64
import json
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

from facejury.verdict import Verdict


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """A verdict with its attribution: `baseline` plus the `shares` equals `vote`.

    For an unscorable photo, only `verdict` is set.
    """

    verdict: Verdict
    vote: float | None = None
    """The forest's raw output, which calibration converts into the score."""
    baseline: float | None = None
    """The forest's mean output on its training data."""
    shares: dict[str, float] = field(default_factory=dict)
    """Each detector's exact Shapley value. A positive value moves `vote` towards fake."""
    heat: list[list[float]] = field(default_factory=list)
    """The rows of a grid over the face crop, from 0 to 1, where 1 is the strongest evidence of a fake."""
    picture: bytes | None = field(default=None, repr=False)
    """A PNG of the crop, next to a copy with the heat map overlaid."""

    def __bool__(self) -> NoReturn:
        raise TypeError("An Explanation has no truth value; test `explanation.verdict.accepted`.")

    def to_dict(self) -> dict[str, Any]:
        picture = self.picture and base64.b64encode(self.picture).decode()
        return {**vars(self), "verdict": self.verdict.to_dict(), "picture": picture}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        fields = json.loads(text)
        return cls(
            verdict=Verdict.from_dict(fields["verdict"]),
            picture=fields["picture"] and base64.b64decode(fields["picture"]),
            **{name: fields[name] for name in ("vote", "baseline", "shares", "heat")},
        )
