"""A login gateway. It takes a selfie, and responds with `allow`, `retake`, `step_up` or `deny`.

facejury serve &
python examples/gateway.py
curl -F user=ada -F selfie=@selfie.jpg http://127.0.0.1:8080/login
"""

import argparse
import io
import uuid
from collections.abc import Callable
from contextlib import suppress

import flask
import pillow_heif
from PIL import Image, ImageOps

import facejury

pillow_heif.register_heif_opener()

type IdentityMatcher = Callable[[str, Image.Image], bool]
"""Returns whether a face belongs to the named user."""


def create_app(client: facejury.Client, match_identity: IdentityMatcher) -> flask.Flask:
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 33 * 2**20
    app.request_class = InMemoryRequest

    @app.post("/login")
    def handle_login() -> tuple[dict[str, str], int]:
        # The response omits the score and the reasons, which would tell an attacker which change helped.
        user, selfie = flask.request.form["user"], flask.request.files["selfie"].read()
        attempt_id = str(uuid.uuid4())
        try:
            verdict = client.check(selfie, request_id=attempt_id)
        except facejury.FacejuryError as error:
            app.logger.error("No verdict on attempt %s: %s", attempt_id, error)
            return {"action": "step_up", "attempt": attempt_id}, 503
        if verdict.retake:
            return {"action": "retake", "retake": verdict.retake, "attempt": attempt_id}, 422
        if verdict.decision in ("review", "unscorable"):
            return {"action": "step_up", "attempt": attempt_id}, 401
        face, rotation = verdict.face, verdict.rotation
        if verdict.accepted and face and match_identity(user, crop_scored_face(selfie, face, rotation)):
            return {"action": "allow", "attempt": attempt_id}, 200
        return {"action": "deny", "attempt": attempt_id}, 403

    return app


def crop_scored_face(selfie: bytes, face: facejury.Box, rotation: int) -> Image.Image:
    """Crop the face as it was scored. Given the whole photo, the matcher could match a fake face beside a real one."""
    margin = face.side // 2  # keeps the corners that rotate into the box
    left, top, right, bottom = face.corners
    region = decode_photo(selfie).crop((left - margin, top - margin, right + margin, bottom + margin))
    return ImageOps.crop(region.rotate(rotation, Image.Resampling.BICUBIC), margin)


def decode_photo(data: bytes) -> Image.Image:
    """Orient the photo as facejury and viewers do: by its Exif if that is readable, and never by its XMP."""
    file = Image.open(io.BytesIO(data))
    exif = file.info.get("exif", b"")
    photo = file.convert("RGB")
    photo.info = {"exif": exif}
    with suppress(Exception):  # on damaged Exif, Pillow raises nearly every built-in exception type
        ImageOps.exif_transpose(photo, in_place=True)
    return photo


class InMemoryRequest(flask.Request):
    def _get_file_stream(self, *_: object, **__: object) -> io.BytesIO:
        """Keep uploads in memory. By default, Flask spools a large one to disk."""
        return io.BytesIO()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--server", default="127.0.0.1:8001", metavar="HOST:PORT")
    parser.add_argument("--port", type=int, default=8080)
    options = parser.parse_args()
    print("This example matches any real face to any user. Replace match_identity with your own matcher.")
    with facejury.Client(options.server) as client:
        create_app(client, match_identity=lambda user, face: True).run("127.0.0.1", options.port)
