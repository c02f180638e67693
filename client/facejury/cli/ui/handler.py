"""The page's HTTP routes: GET serves three static files, and POST checks an upload."""

from http import HTTPStatus
from importlib.resources import files

from facejury._utils.files import detect_clip_format
from facejury._utils.http_server import LOOPBACK, Handler
from facejury.client import Client
from facejury.errors import FacejuryError
from facejury.explanation import Explanation
from facejury.limits import MAX_BYTES

_STATIC_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_HEADERS = {
    "Content_Security_Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cache_Control": "no-store",
}


def create_handler(client: Client) -> type[Handler]:
    class PageHandler(Handler):
        def do_GET(self) -> None:
            if self.path not in _STATIC_FILES:
                return self.send_content(HTTPStatus.NOT_FOUND, b"Not found.")
            file_name, content_type = _STATIC_FILES[self.path]
            content = files(__package__).joinpath(file_name).read_bytes()
            self.send_content(HTTPStatus.OK, content, f"{content_type}; charset=utf-8", **_HEADERS)

        def do_POST(self) -> None:
            if not _is_same_origin(self.headers.get("Host", ""), self.headers.get("Origin")):
                return self.send_content(HTTPStatus.FORBIDDEN, b"Cross-origin requests are not allowed.")
            content_length = self.headers.get("Content-Length", "")
            if not content_length.isdecimal() or int(content_length) > MAX_BYTES + 1:
                return self.send_content(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, b"The file is too large.")
            try:
                explanation = _explain_upload(client, self.rfile.read(int(content_length)))
            except FacejuryError as error:
                return self.send_content(HTTPStatus.SERVICE_UNAVAILABLE, str(error).encode())
            self.send_content(HTTPStatus.OK, explanation.to_json().encode(), "application/json", **_HEADERS)

    return PageHandler


def _is_same_origin(host: str, origin: str | None) -> bool:
    """Return False for a request from another site's page, including one whose DNS name resolves to loopback."""
    return host.rpartition(":")[0] in (LOOPBACK, "localhost") and origin in (None, f"http://{host}")


def _explain_upload(client: Client, upload: bytes) -> Explanation:
    """Explain a photo. A clip gets only its verdict."""
    return Explanation(verdict=client.check_clip(upload)) if detect_clip_format(upload) else client.explain(upload)
