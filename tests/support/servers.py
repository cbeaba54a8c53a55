"""Stand-ins for Street View, an OpenAI-compatible server and the Hugging Face hub, on loopback."""

import base64
import hashlib
import hmac
import io
import json
import re
import threading
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from PIL import Image

from egarsa.io.images import as_jpeg
from egarsa.model.served.fingerprint import probe_image
from tests.support.samples import GEOD, audit_json, noise

PROBE_URL = base64.b64encode(as_jpeg(probe_image(), 1024, 95)).decode()


@dataclass
class Reply:
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    # Send only so many bytes of the body, then hang up.
    cut_at: int | None = None
    seconds_a_byte: float = 0


@dataclass
class Request:
    method: str
    target: str
    path: str
    query: dict
    headers: object
    body: object


def jpeg(image):
    content = io.BytesIO()
    image.save(content, "JPEG")
    return Reply(content.getvalue(), headers={"Content-Type": "image/jpeg"})


class StandIn:
    """`fault(request)` may return a reply to send in place of the right one."""

    def __init__(self):
        self.requests = []
        self.fault = lambda request: None
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                url = urlsplit(self.path)
                body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
                request = Request(self.command, self.path, url.path, dict(parse_qsl(url.query)), self.headers, body)
                reply = stand_in.handle(request)
                content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
                with suppress(ConnectionError):
                    self.send_response(reply.status)
                    for name, value in (reply.headers | {"Content-Length": len(content)}).items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    if reply.seconds_a_byte:
                        for byte in content:
                            time.sleep(reply.seconds_a_byte)
                            self.wfile.write(bytes([byte]))
                    elif self.command != "HEAD":
                        self.wfile.write(content[: reply.cut_at])

            do_GET = do_POST = do_HEAD = answer

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

        self.server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def handle(self, request):
        self.requests.append(request)
        return self.fault(request) or self.reply(request)

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def fail(self, matching, *replies):
        """The next requests whose path ends so get these replies."""
        waiting = list(replies)
        self.fault = lambda request: waiting.pop(0) if waiting and request.path.endswith(matching) else None


class StreetView(StandIn):
    KEY = "AIza-secret/key+1"
    GREY_CARD = jpeg(Image.new("RGB", (640, 640), (228, 227, 223)))

    def __init__(self):
        super().__init__()
        # Longitude and latitude by id.
        self.panoramas = {}
        self.secret = None
        self.indexed = None, [], None
        self.pixels = 640

    @property
    def billed(self):
        return [request.query for request in self.requests if request.path.endswith("/streetview")]

    def reply(self, request):
        metadata = request.path == "/maps/api/streetview/metadata"
        if request.query.get("key") != self.KEY or not self._signed(request):
            words = f"The provided API key is invalid: {request.query.get('key')}"
            return (
                Reply({"status": "REQUEST_DENIED", "error_message": words}) if metadata else Reply(words.encode(), 403)
            )
        pano = self._find(request.query)
        if metadata and not pano:
            return Reply({"status": "ZERO_RESULTS"})
        if metadata:
            location = dict(zip(("lng", "lat"), self.panoramas[pano], strict=True))
            return Reply(
                {"status": "OK", "pano_id": pano, "location": location, "date": "2023-02", "copyright": "© Google"}
            )
        if not pano:
            return Reply(b"No imagery", 404) if request.query.get("return_error_code") == "true" else self.GREY_CARD
        return jpeg(
            noise(zlib.crc32(pano.encode()), tuple(min(self.pixels, int(n)) for n in request.query["size"].split("x")))
        )

    def _signed(self, request):
        if not self.secret:
            return True
        signed, _, signature = request.target.rpartition("&signature=")
        right = hmac.new(base64.urlsafe_b64decode(self.secret), signed.encode(), hashlib.sha1).digest()
        return signature == base64.urlsafe_b64encode(right).decode()

    def _find(self, query):
        if "pano" in query:
            return query["pano"] if query["pano"] in self.panoramas else None
        latitude, longitude = map(float, query["location"].split(","))
        if self.indexed[0] is not self.panoramas:
            self.indexed = self.panoramas, list(self.panoramas), np.array([*self.panoramas.values(), (0, 0)])
        _, names, places = self.indexed
        nearest = ((places - (longitude, latitude)) ** 2 @ (np.cos(np.radians(latitude)) ** 2, 1)).argmin()
        return (
            names[nearest]
            if GEOD.inv(longitude, latitude, *places[nearest])[2] <= int(query.get("radius", 50))
            else None
        )


def images_in(request):
    urls = [part["image_url"]["url"] for part in request.body["messages"][0]["content"] if "image_url" in part]
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB") for url in urls]


class ModelServer(StandIn):
    """`auditor(image)` gives the answer's text, and the log-probabilities of its risk token or None."""

    def __init__(self):
        super().__init__()
        self.url += "/v1"
        self.models = [{"id": "student"}]
        self.images = []
        self.auditor = lambda image: (audit_json("High"), {"High": -0.2, "Med": -2.0, "Low": -3.0})
        # The answer to the fingerprint's image. It is kept apart from the frames, and from their faults.
        self.probe = self.auditor(None)

    def handle(self, request):
        if request.body and PROBE_URL in json.dumps(request.body["messages"]):
            return self.completion(request, *self.probe)
        return super().handle(request)

    def reply(self, request):
        if request.path == "/v1/models":
            return Reply({"object": "list", "data": self.models})
        if request.path != "/v1/chat/completions":
            return Reply(b"<html>Not found</html>", 404)
        if images := images_in(request):
            self.images.append(images[0])
        asked = images[0] if images else request.body["messages"][0]["content"][0]["text"]
        return self.completion(request, *self.auditor(asked))

    def completion(self, request, text, top):
        choice = {"message": {"role": "assistant", "content": text}, "logprobs": None}
        if top and request.body.get("logprobs"):
            # Every level in the text gets these choices, but only the risk's are the real ones.
            tokens = [token for token in re.split("(Low|Med|High)", text) if token]
            at_risk = [i for i in range(1, len(tokens)) if "overall_risk_level" in tokens[i - 1]]
            choice["logprobs"] = {
                "content": [
                    {
                        "token": token,
                        "top_logprobs": [
                            {"token": t, "logprob": p} for t, p in (top if i in at_risk else {token: 0}).items()
                        ],
                    }
                    for i, token in enumerate(tokens)
                ]
            }
        return Reply({"model": request.body["model"], "choices": [choice]})


class Hub(StandIn):
    COMMIT = "a" * 40

    def __init__(self):
        super().__init__()
        # File contents by repository and name.
        self.repositories = {}

    def reply(self, request):
        api = re.fullmatch(r"/api/(?:models|datasets)/([^/]+/[^/]+)/(revision|tree)/.+", request.path)
        download = re.fullmatch(r"(?:/datasets)?/([^/]+/[^/]+)/resolve/[^/]+/(.+)", request.path)
        files = self.repositories.get((api or download or [None, None])[1])
        commit = (re.search("[0-9a-f]{40}", request.path) or [self.COMMIT])[0]
        if files is None:
            return Reply({"error": "Repository not found"}, 404, {"X-Error-Code": "RepoNotFound"})
        if api and api[2] == "revision":
            return Reply({"id": api[1], "sha": commit})
        if api:
            return Reply(
                [
                    {"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                    for n, c in files.items()
                ]
            )
        headers = {"X-Repo-Commit": commit}
        if download[2] not in files:
            # As a mirror does it, without the hub's own error code.
            return Reply(b"", 404)
        content = files[download[2]]
        headers["ETag"] = f'"{hashlib.sha256(content).hexdigest()}"'
        if asked := request.headers.get("Range"):
            return Reply(content[int(asked.removeprefix("bytes=").rstrip("-")) :], 206, headers)
        return Reply(content, 200, headers)
