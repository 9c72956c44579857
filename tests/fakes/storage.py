"""A stateful Cloud Storage JSON API on loopback, with generations, preconditions, paging and faults."""

import base64
import hashlib
import itertools
import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import google_crc32c

_ROUTE = re.compile(r"(?:/download|/upload)?/storage/v1/b/([^/]+)(/o)?(?:/(.+))?")
_REWRITE = re.compile(r"/storage/v1/b/([^/]+)/o/([^/]+)/rewriteTo/b/([^/]+)/o/([^/]+)")
_REWRITTEN_AT_ONCE = 2**20
"""The least that the service may do in one call."""


@dataclass
class Stored:
    content: bytes
    generation: int
    extra: dict = field(default_factory=dict)
    """Fields of the object resource to add or, with None, to leave out."""


@dataclass
class Fault:
    """For the next `times` requests of one kind (bucket, list, get, download, upload, rewrite, delete) or any."""

    effect: int | str | Callable[[], None]
    """An HTTP status, "cut" (half the body), "corrupt", "lose reply", or a function to call first."""
    kind: str
    name: str
    times: float


class _RefusalError(Exception):
    pass


def _crc32c(content):
    return base64.b64encode(google_crc32c.Checksum(content).digest()).decode()


class FakeStorage:
    """`with FakeStorage("a-bucket") as fake:`, then put `fake.environment` in the client's environment."""

    def __init__(self, *buckets, location="US-CENTRAL1", page_size=1000):
        self.buckets = {name: {} for name in buckets}
        self.location, self.page_size = location, page_size
        self.requests = []
        """(kind, bucket, object name) of each request, in order."""
        self.received = self.sent = 0
        """The bytes in the bodies of all requests, and of all replies."""
        self._faults, self._sessions, self._rewrites = [], {}, {}
        self._generations = itertools.count(1_700_000_000_000_000)
        self._lock = threading.RLock()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"fake": self}))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = {"STORAGE_EMULATOR_HOST": self.url, "NO_GCE_CHECK": "true"}
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def put(self, uri, content, **extra):
        """Store an object, making its bucket if need be."""
        bucket, _, name = uri.removeprefix("gs://").partition("/")
        with self._lock:
            self.buckets.setdefault(bucket, {})[name] = Stored(content, next(self._generations), extra)

    def put_folder(self, uri, folder):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{uri.rstrip('/')}/{path.relative_to(folder)}", path.read_bytes())

    def contents(self, uri):
        """The content of every object in a folder, by relative path."""
        bucket, _, prefix = f"{uri.removeprefix('gs://').rstrip('/')}/".partition("/")
        with self._lock:
            objects = sorted(self.buckets[bucket].items())
        return {name[len(prefix) :]: stored.content for name, stored in objects if name.startswith(prefix)}

    def fail(self, effect, *, kind="", name="", times=1):
        """Inject a `Fault` into requests whose object name contains `name`."""
        self._faults.append(Fault(effect, kind, name, times))

    def heal(self):
        self._faults.clear()

    def answer(self, method, target, headers, body):
        """The status, headers and body of the reply, and the fault that is still to be applied to it."""
        url = urlsplit(target)
        query = dict(parse_qsl(url.query))
        route = _ROUTE.fullmatch(url.path)
        if not route:
            return *_error(404, f"No route for {method} {url.path}"), None
        bucket, name = route[1], unquote(route[3] or "")
        kind = _kind(method, route, query)
        if rewrite := method == "POST" and _REWRITE.fullmatch(url.path):
            kind, bucket, name = "rewrite", rewrite[3], unquote(rewrite[4])
        with self._lock:
            if kind == "upload":
                metadata, body = self._upload_parts(query, headers, body)
                name = metadata["name"]
            self.requests.append((kind, bucket, name))
            effect = self._next_fault(kind, name)
            try:
                if isinstance(effect, int):
                    raise _RefusalError(effect, f"Injected {effect}")
                if bucket not in self.buckets:
                    raise _RefusalError(404, "The specified bucket does not exist.")
                if kind == "upload":
                    return *self._upload(bucket, metadata, query, headers, body), effect
                if kind == "rewrite":
                    return *self._rewrite((rewrite[1], unquote(rewrite[2])), bucket, name, query, body), effect
                return *getattr(self, f"_{kind}")(bucket, name, query, headers), effect
            except _RefusalError as refusal:
                return *_error(*refusal.args), None

    def _next_fault(self, kind, name):
        for fault in self._faults:
            if fault.times > 0 and fault.kind in ("", kind) and fault.name in name:
                fault.times -= 1
                return fault.effect() if callable(fault.effect) else fault.effect
        return None

    def _resource(self, bucket, name):
        stored = self.buckets[bucket][name]
        fields = {
            "bucket": bucket,
            "name": name,
            "generation": str(stored.generation),
            "size": str(len(stored.content)),
            "crc32c": _crc32c(stored.content),
            "md5Hash": base64.b64encode(hashlib.md5(stored.content).digest()).decode(),
        }
        return {key: value for key, value in (fields | stored.extra).items() if value is not None}

    def _existing(self, bucket, name, query):
        stored = self.buckets[bucket].get(name)
        if stored is None or int(query.get("generation", stored.generation)) != stored.generation:
            raise _RefusalError(404, f"No such object: {bucket}/{name}")
        self._check_precondition(bucket, name, query)
        return stored

    def _check_precondition(self, bucket, name, query):
        generation = self.buckets[bucket][name].generation if name in self.buckets[bucket] else 0
        if int(query.get("ifGenerationMatch", generation)) != generation:
            raise _RefusalError(412, "At least one of the pre-conditions you specified did not hold.")

    def _bucket(self, bucket, *_):
        return _json({"name": bucket, "location": self.location})

    def _get(self, bucket, name, query, _):
        self._existing(bucket, name, query)
        return _json(self._resource(bucket, name))

    def _delete(self, bucket, name, query, _):
        self._existing(bucket, name, query)
        del self.buckets[bucket][name]
        return 204, {}, b""

    def _list(self, bucket, _name, query, _headers):
        prefix, after = query.get("prefix", ""), query.get("pageToken", "")
        names, folders = {name for name in self.buckets[bucket] if name.startswith(prefix)}, set()
        if mark := query.get("delimiter"):
            deeper = {name for name in names if mark in name[len(prefix) :]}
            names, folders = names - deeper, {name[: name.index(mark, len(prefix)) + 1] for name in deeper}
        listed = sorted(name for name in names | folders if name > after)
        page = listed[: min(self.page_size, int(query.get("maxResults", 1000)))]
        more = {"nextPageToken": page[-1]} if len(page) < len(listed) else {}
        more |= {"prefixes": sorted(folders.intersection(page))}
        items = [self._resource(bucket, name) for name in page if name in names]
        for item in items:
            if "kmsKeyName" in item:
                del item["crc32c"], item["md5Hash"]
        return _json({"items": items, **more})

    def _download(self, bucket, name, query, headers):
        stored = self._existing(bucket, name, query)
        size = len(stored.content)
        reply = {"x-goog-generation": str(stored.generation), "x-goog-hash": f"crc32c={_crc32c(stored.content)}"}
        if encoding := stored.extra.get("contentEncoding"):
            reply |= {"Content-Encoding": encoding, "x-goog-stored-content-encoding": encoding}
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", headers.get("Range", "")):
            start, end = int(wanted[1]), min(int(wanted[2] or size), size - 1)
            return 206, reply | {"Content-Range": f"bytes {start}-{end}/{size}"}, stored.content[start : end + 1]
        return 200, reply, stored.content

    def _rewrite(self, source, bucket, name, query, body):
        """The object appears with the last call. A token is good only for the request that it was given to."""
        token, given = query.pop("rewriteToken", None), json.loads(body or "{}")
        if source[0] not in self.buckets:
            raise _RefusalError(404, "The specified bucket does not exist.")
        stored = self._existing(
            *source, {"generation": query["sourceGeneration"]} if "sourceGeneration" in query else {}
        )
        self._check_precondition(bucket, name, query)
        request = (source, stored.generation, bucket, name, query, given)
        began, done = self._rewrites.get(token, (None, 0)) if token else (request, 0)
        if began != request:
            raise _RefusalError(400, "Invalid argument.")
        size = len(stored.content)
        done = min(done + _REWRITTEN_AT_ONCE, size)
        reply = {"totalBytesRewritten": str(done), "objectSize": str(size), "done": done == size}
        if done < size:
            self._rewrites[token := str(len(self._rewrites))] = request, done
            return _json(reply | {"rewriteToken": token})
        # Metadata in the request takes the place of the source's. A composite object stays without an MD5.
        extra = given | {key: None for key in ("md5Hash",) if key in stored.extra} if given else stored.extra
        self.put(f"gs://{bucket}/{name}", stored.content, **extra)
        return _json(reply | {"resource": self._resource(bucket, name)})

    def count(self, request, reply):
        with self._lock:
            self.received += len(request)
            self.sent += len(reply)

    def _upload_parts(self, query, headers, body):
        if "upload_id" in query:
            return self._sessions[query["upload_id"]][0], body
        if query["uploadType"] == "resumable":
            return json.loads(body), b""
        boundary = b"--" + headers.get_boundary().encode()
        metadata, content = (part.partition(b"\r\n\r\n")[2][:-2] for part in body.split(boundary)[1:3])
        return json.loads(metadata), content

    def _upload(self, bucket, metadata, query, headers, content):
        name = metadata["name"]
        self._check_precondition(bucket, name, query)
        if "upload_id" in query:
            received = self._sessions[query["upload_id"]][1]
            start, total = re.fullmatch(r"bytes (?:(\d+)-\d+|\*)/(\d+|\*)", headers["Content-Range"]).groups()
            received[int(start or len(received)) :] = content
            if total != str(len(received)):
                return 308, {"Range": f"bytes=0-{len(received) - 1}"}, b""
            content = bytes(received)
        elif query["uploadType"] == "resumable":
            session = str(len(self._sessions))
            self._sessions[session] = metadata, bytearray()
            return 200, {"Location": f"{self.url}/upload/storage/v1/b/{bucket}/o?upload_id={session}"}, b""
        if metadata.get("crc32c", _crc32c(content)) != _crc32c(content):
            raise _RefusalError(400, "Provided CRC32C doesn't match calculated CRC32C.")
        self.put(f"gs://{bucket}/{name}", content, contentType=metadata.get("contentType"))
        return _json(self._resource(bucket, name))


def _kind(method, route, query):
    if method != "GET":
        return "delete" if method == "DELETE" else "upload"
    if route[3]:
        return "download" if query.get("alt") == "media" else "get"
    return "list" if route[2] else "bucket"


def _json(document, status=200):
    return status, {"Content-Type": "application/json"}, json.dumps(document).encode()


def _error(status, message):
    return _json({"error": {"code": status, "message": message}}, status)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    fake: FakeStorage

    def _serve(self):
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, body, effect = self.fake.answer(self.command, self.path, self.headers, request)
        self.fake.count(request, body)
        self.close_connection = effect in ("cut", "lose reply")
        if effect == "lose reply":
            return
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if effect == "corrupt":
            body = body[:-1] + bytes([body[-1] ^ 1])
        self.wfile.write(body[: len(body) // 2] if effect == "cut" else body)

    do_GET = do_POST = do_PUT = do_DELETE = _serve  # noqa: N815

    def log_message(self, *_):
        pass
