"""Cloud Storage objects, through Google's client. It has the functions of `objects.Cloud`.

Reading needs only the permissions to list and get objects.
"""

import base64
import functools
import gzip
import mimetypes
import os
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import IO, Any

import google_crc32c
import requests
from google.api_core import exceptions as api_errors
from google.auth import exceptions as auth_errors
from google.auth.credentials import AnonymousCredentials
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption
from google.cloud.storage.retry import DEFAULT_RETRY

from opship.core.errors import OpshipError
from opship.core.progress import Advance
from opship.core.storage.locations import split_folder, split_uri
from opship.core.storage.objects import REQUESTS_AT_ONCE, CheckedSink, Object, patience, replaced

SIGN_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a credentials file."
_UPLOAD_CHUNK = 16 * 2**20


def client() -> Any:
    return _client(os.environ.get("STORAGE_EMULATOR_HOST", ""))


@functools.cache
def _client(emulator: str) -> Any:
    # For its traces the client would also ask for each bucket's metadata, which a serving account may not read.
    os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
    return Client(project=None, credentials=AnonymousCredentials() if emulator else None)


def retry() -> Any:
    return DEFAULT_RETRY.with_delay(initial=0.25).with_timeout(patience())


@contextmanager
def explained(uri: str, doing: str = "read") -> Iterator[None]:
    """Turn the client's failures into their causes. Callers deal with a missing object, so a 404 is the bucket's."""
    bucket = split_uri(uri)[0]
    failed = f"Cannot {doing} {uri}"
    try:
        yield
    except auth_errors.DefaultCredentialsError as error:
        raise OpshipError(f"{failed}: no Google Cloud credentials were found.", fix=SIGN_IN) from error
    except (auth_errors.RefreshError, api_errors.Unauthorized) as error:
        raise OpshipError(
            f"{failed}: the Google Cloud credentials have expired or are invalid.", fix=SIGN_IN
        ) from error
    except api_errors.Forbidden as error:
        role = "roles/storage.objectViewer" if doing == "read" else "roles/storage.objectUser"
        raise OpshipError(
            f"{failed}: permission denied. {_reason(error)}",
            fix=f"Grant this account {role} on the bucket {bucket}.",
        ) from error
    except api_errors.NotFound as error:
        raise OpshipError(
            f"{failed}: the bucket {bucket} does not exist.",
            fix=f"Check its name, or make it with `gcloud storage buckets create gs://{bucket} --project PROJECT`.",
        ) from error
    except (api_errors.GoogleAPIError, auth_errors.TransportError, requests.RequestException, DataCorruption) as error:
        raise OpshipError(
            f"{failed}: Cloud Storage failed: {_reason(getattr(error, 'cause', None) or error)}",
            fix="Check the network and try again.",
        ) from error


def _reason(error: Exception) -> str:
    try:
        return str(error.response.json()["error"]["message"])  # type: ignore[attr-defined]
    except (AttributeError, KeyError, TypeError, ValueError, RuntimeError):
        return str(error)


def find(uri: str) -> Object | None:
    bucket, name = split_uri(uri)
    if not name or name.endswith("/"):
        return None
    with explained(uri):
        blob = client().bucket(bucket).get_blob(name, retry=retry())
    return None if blob is None else _described(blob)


def under(uri: str, *, starting: str = "", deep: bool = True, limit: int | None = None) -> dict[str, Object]:
    bucket, prefix = split_folder(uri)
    with explained(uri):
        narrowing = {"prefix": prefix + starting, "delimiter": None if deep else "/", "max_results": limit}
        blobs = list(client().list_blobs(bucket, **narrowing, retry=retry()))
    listed = [_described(blob) for blob in blobs if not blob.name.endswith("/")]
    # A listing leaves out the checksums of objects under a customer-managed key. Asking for each gives them.
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        asked = pool.map(find, [found.uri for found in listed if not found.crc32c])
        whole = [*(found for found in listed if found.crc32c), *filter(None, asked)]
    return {found.uri.removeprefix(f"gs://{bucket}/{prefix}"): found for found in whole}


def subfolders(uri: str) -> list[str]:
    bucket, prefix = split_folder(uri)
    with explained(uri):
        pages = client().list_blobs(bucket, prefix=prefix, delimiter="/", retry=retry()).pages
        return [folder[len(prefix) : -1] for page in pages for folder in page.prefixes]


def _described(blob: Any) -> Object:
    crc32c, md5 = (base64.b64decode(text or "").hex() for text in (blob.crc32c, blob.md5_hash))
    checksum = md5 or f"{blob.size}:{crc32c}"  # A composite object has no MD5.
    uri = f"gs://{blob.bucket.name}/{blob.name}"
    return Object(uri, str(blob.generation), blob.size, checksum, crc32c, gzipped=blob.content_encoding == "gzip")


def _blob(uri: str, **options: Any) -> Any:
    bucket, name = split_uri(uri)
    return client().bucket(bucket).blob(name, **options)


def download(source: Object, stream: IO[bytes], advance: Advance) -> None:
    """Write an object's content to an empty stream, undoing `Content-Encoding: gzip`."""
    if not source.gzipped:
        _download_stored_bytes(source, stream, advance)
        return
    with tempfile.TemporaryFile() as stored:
        _download_stored_bytes(source, stored, advance)
        stored.seek(0)
        shutil.copyfileobj(gzip.GzipFile(fileobj=stored, mode="rb"), stream)


def _download_stored_bytes(source: Object, stream: IO[bytes], advance: Advance) -> None:
    # The client resumes a broken download but then skips its own checksum, so the check is made here.
    with explained(source.uri):
        CheckedSink(stream, advance, google_crc32c.Checksum).download(source, _fill)


def _fill(sink: CheckedSink, source: Object) -> str:
    """Download the rest of an object into `sink`, for as long as bytes keep arriving. Return its CRC32C."""
    blob = _blob(source.uri, generation=int(source.version))
    while (start := sink.size) < source.size:
        try:
            blob.download_to_file(sink, start=start or None, raw_download=True, checksum=None, retry=retry())
            break
        except api_errors.RetryError:
            # The client's patience runs from the first byte, so a long download outlasts it. Progress renews it.
            if sink.size <= start:
                raise
        except api_errors.NotFound as error:
            raise replaced(source) from error
    return source.crc32c


def upload(stream: IO[bytes], uri: str, advance: Advance) -> None:
    size = stream.seek(0, os.SEEK_END)
    with explained(uri, "write"):
        blob = _blob(uri, chunk_size=_UPLOAD_CHUNK)
        # The type lets a browser show a report.
        blob.content_type = mimetypes.guess_type(split_uri(uri)[1])[0]
        blob.upload_from_file(_WatchedSource(stream, advance), rewind=True, size=size, checksum="crc32c", retry=retry())


class _WatchedSource:
    """A readable stream that reports how far it has been read."""

    def __init__(self, stream: IO[bytes], advance: Advance) -> None:
        self._stream, self._advance, self._reported = stream, advance, 0
        self.seek, self.tell = stream.seek, stream.tell

    def read(self, size: int = -1) -> bytes:
        chunk = self._stream.read(size)
        self._advance(self.tell() - self._reported)
        self._reported = self.tell()
        return chunk


def has_content(source: Object, _stream: IO[bytes]) -> bool:
    """Cloud Storage computes an object's MD5 itself, but of the bytes as they are stored."""
    return not source.gzipped


def copy(source: Object, uri: str, advance: Advance) -> None:
    with explained(uri, "write"):
        original, blob, token, copied = _blob(source.uri, generation=int(source.version)), _blob(uri), None, 0
        blob.content_type = mimetypes.guess_type(split_uri(uri)[1])[0]
        while True:  # One call is not enough between locations, storage classes or keys.
            try:
                token, done, _ = blob.rewrite(original, token=token, retry=retry())
            except api_errors.NotFound as error:
                raise replaced(source) from error
            advance(done - copied)
            copied = done
            if not token:
                return


def replace(uri: str, content: bytes, earlier: Object | None) -> bool:
    generation = int(earlier.version) if earlier else 0
    with explained(uri, "write"), suppress(api_errors.PreconditionFailed):
        _blob(uri).upload_from_string(content, if_generation_match=generation, checksum="crc32c", retry=retry())
        return True
    return False


def delete(target: Object) -> None:
    """Remove an object unless it is already gone or has been replaced since it was listed."""
    with explained(target.uri, "write"), suppress(api_errors.NotFound, api_errors.PreconditionFailed):
        _blob(target.uri).delete(if_generation_match=int(target.version), retry=retry())


def bucket_location(bucket: str) -> str | None:
    """Return a bucket's region or multi-region in lowercase, or None if this account may use only its objects."""
    with explained(f"gs://{bucket}"), suppress(api_errors.Forbidden):
        return str(client().get_bucket(bucket, retry=retry()).location).lower()
    return None
