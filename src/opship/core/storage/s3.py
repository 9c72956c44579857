"""S3 objects, through boto3 with its usual credentials and endpoint. It has the functions of `objects.Cloud`."""

import functools
import hashlib
import math
import mimetypes
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import IO, Any

import boto3
from boto3.s3.transfer import TransferConfig
from botocore import exceptions as errors
from botocore.config import Config
from urllib3.exceptions import HTTPError

from opship.core.errors import OpshipError, UsageError
from opship.core.progress import Advance
from opship.core.storage.locations import split_folder, split_uri
from opship.core.storage.objects import REQUESTS_AT_ONCE, CheckedSink, Object, patience, replaced

_SIGN_IN = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; and AWS_ENDPOINT_URL if it is not AWS."
_BAD_CREDENTIALS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")
_MD5_KEY = "opship-md5"
_CHUNK = 2**16
_PART = 8 * 2**20
"""From this size on an object is uploaded or copied in parts of this size. One call could copy only 5 GB."""
_md5 = functools.partial(hashlib.md5, usedforsecurity=False)


def client() -> Any:
    return _client(patience(), tuple(item for item in os.environ.items() if item[0].startswith("AWS_")))


@functools.cache
def _client(seconds: float, _environment: object) -> Any:
    # boto3 counts attempts, with pauses that double from 1 second to 20.
    attempts = 1 + int(math.log2(1 + seconds) + seconds / 20)
    config = Config(
        retries={"mode": "standard", "total_max_attempts": attempts},
        # Servers other than AWS's reject the checksums that boto3 would add.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    try:
        return boto3.Session().client("s3", config=config)
    except ValueError as error:
        fix = "Check the region, and that AWS_ENDPOINT_URL begins with https:// or http://."
        raise UsageError(f"S3 is set up wrongly. {error}", fix=fix) from error


@contextmanager
def _explained(uri: str, doing: str = "read") -> Iterator[None]:
    """Turn the client's failures into their causes."""
    bucket, failed = split_uri(uri)[0], f"Cannot {doing} {uri}"
    try:
        yield
    except (errors.NoCredentialsError, errors.PartialCredentialsError, errors.ProfileNotFound) as error:
        raise OpshipError(f"{failed}: no S3 credentials were found. {error}.", fix=_SIGN_IN) from error
    except (errors.ClientError, errors.BotoCoreError, HTTPError) as error:
        if _code(error) in _BAD_CREDENTIALS:
            cause, fix = "the S3 credentials have expired or are invalid.", _SIGN_IN
        elif _code(error) == "NoSuchBucket":
            cause = f"the bucket {bucket} does not exist at {client().meta.endpoint_url}."
            fix = f"Check its name and AWS_ENDPOINT_URL, or make it with `aws s3 mb s3://{bucket}`."
        elif _status(error) == 403:  # The reply to a HEAD has no body to say which it is.
            actions = "s3:ListBucket and s3:GetObject" if doing == "read" else "s3:PutObject and s3:DeleteObject"
            cause, fix = "permission denied.", f"Check the credentials, and allow them {actions} on {bucket}."
        else:
            cause, fix = f"S3 failed: {error}", "Check the network and AWS_ENDPOINT_URL, and try again."
        raise OpshipError(f"{failed}: {cause}", fix=fix) from error


def _code(error: Any) -> str:
    return str(error.response.get("Error", {}).get("Code")) if isinstance(error, errors.ClientError) else ""


def _status(error: Any) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"]) if isinstance(error, errors.ClientError) else 0


def _place(uri: str) -> dict[str, str]:
    return dict(zip(("Bucket", "Key"), split_uri(uri), strict=True))


def _known_md5(reply: dict[str, Any]) -> str:
    """Return an object's MD5, or nothing. An ETag is no MD5 after an upload in parts, or under a key of the user's."""
    if stored := {key.lower(): value for key, value in reply.get("Metadata", {}).items()}.get(_MD5_KEY):
        return str(stored)
    tag = str(reply["ETag"]).strip('"')
    return tag if re.fullmatch(r"[0-9a-f]{32}", tag) and not _has_own_key(reply) else ""


def _has_own_key(reply: dict[str, Any]) -> bool:
    return reply.get("ServerSideEncryption", "").startswith("aws:kms") or "SSECustomerAlgorithm" in reply


def _described(uri: str, reply: dict[str, Any], size: int) -> Object:
    return Object(uri, reply["ETag"], size, _known_md5(reply) or f"{size}:{reply['ETag']}")


def find(uri: str) -> Object | None:
    if not (place := _place(uri))["Key"] or uri.endswith("/"):
        return None
    with _explained(uri):
        try:
            reply = client().head_object(**place)
        except errors.ClientError as error:
            if _status(error) == 404:
                return None
            raise
    return _described(uri, reply, reply["ContentLength"])


def _pages(uri: str, starting: str, *, deep: bool, limit: int | None = None) -> list[dict[str, Any]]:
    bucket, prefix = split_folder(uri)
    options = {"Prefix": prefix + starting, "PaginationConfig": {"MaxItems": limit, "PageSize": limit}}
    with _explained(uri):
        paginator = client().get_paginator("list_objects_v2")
        return list(paginator.paginate(Bucket=bucket, **options, **({} if deep else {"Delimiter": "/"})))


def under(uri: str, *, starting: str = "", deep: bool = True, limit: int | None = None) -> dict[str, Object]:
    bucket, prefix = split_folder(uri)
    entries = (entry for page in _pages(uri, starting, deep=deep, limit=limit) for entry in page.get("Contents", ()))
    listed = {
        entry["Key"][len(prefix) :]: _described(f"s3://{bucket}/{entry['Key']}", entry, entry["Size"])
        for entry in entries
        if not entry["Key"].endswith("/")
    }
    # A listing shows neither opship's own MD5 nor encryption. One object tells whether its ETags can be believed.
    unsure = [name for name, found in listed.items() if ":" in found.checksum]
    sample = next((found for found in listed.values() if ":" not in found.checksum), None)
    if sample and find(sample.uri) != sample:
        unsure = list(listed)
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        asked = dict(zip(unsure, pool.map(find, [listed[name].uri for name in unsure]), strict=True))
    return {name: found for name, found in (listed | asked).items() if found}


def subfolders(uri: str) -> list[str]:
    pages, start = _pages(uri, "", deep=False), len(split_folder(uri)[1])
    names = [one["Prefix"][start:-1] for page in pages for one in page.get("CommonPrefixes", ())]
    # A server asks this every second, and AWS bills each listing.
    if pages[0]["ResponseMetadata"]["HTTPHeaders"].get("server") == "AmazonS3":
        return names
    # SeaweedFS goes on listing a folder for a while after its last object is deleted.
    return [name for name in names if _pages(uri, f"{name}/", deep=True, limit=1)[0].get("Contents")]


def download(source: Object, stream: IO[bytes], advance: Advance) -> None:
    with _explained(source.uri):
        CheckedSink(stream, advance, _md5).download(source, _fill)


def _fill(sink: CheckedSink, source: Object) -> str:
    """Download an object into `sink`, going on after a break for as long as bytes keep arriving. Return its MD5."""
    md5 = ""
    while (start := sink.size) < source.size:
        try:
            rest = {"Range": f"bytes={start}-"} if start else {}
            reply = client().get_object(**_place(source.uri), IfMatch=source.version, **rest)
        except errors.ClientError as error:
            if _status(error) in (404, 412):
                raise replaced(source) from error
            raise
        with closing(reply["Body"]) as body:
            if reply["ETag"] != source.version:  # From a server that ignores the condition.
                raise replaced(source)
            md5 = md5 or _known_md5(reply)
            try:
                for chunk in body.iter_chunks(_CHUNK):
                    sink.write(chunk)
            except (errors.BotoCoreError, HTTPError):
                if sink.size == start:
                    raise
        if sink.size == start:
            raise replaced(source)
    return md5


def upload(stream: IO[bytes], uri: str, advance: Advance) -> None:
    stream.seek(0)
    extra = _headers(uri, hashlib.file_digest(stream, _md5).hexdigest())  # type: ignore[call-overload]
    stream.seek(0)
    with _explained(uri, "write"):
        client().upload_fileobj(stream, **_place(uri), ExtraArgs=extra, Callback=advance, Config=_serial())


def has_content(source: Object, stream: IO[bytes]) -> bool:
    """Go by the ETag, which the server computed. The MD5 in the metadata is only what the uploader said."""
    if source.version.strip('"') == source.checksum:
        return True
    stream.seek(0)
    parts = [_md5(part).digest() for part in iter(lambda: stream.read(_PART), b"")]
    if source.version.strip('"') == f"{_md5(b''.join(parts)).hexdigest()}-{len(parts)}":
        return True
    with _explained(source.uri):  # Under such a key the ETag says nothing.
        return _has_own_key(client().head_object(**_place(source.uri)))


def copy(source: Object, uri: str, advance: Advance) -> None:
    md5 = "" if ":" in source.checksum else source.checksum
    extra = _headers(uri, md5) | {"MetadataDirective": "REPLACE", "CopySourceIfMatch": source.version}
    with _explained(uri, "write"):
        client().copy(_place(source.uri), **_place(uri), ExtraArgs=extra, Callback=advance, Config=_serial())


def _headers(uri: str, md5: str) -> dict[str, Any]:
    kind = mimetypes.guess_type(split_uri(uri)[1])[0]  # The type lets a browser show a report.
    return {"Metadata": {_MD5_KEY: md5} if md5 else {}} | ({"ContentType": kind} if kind else {})


def _serial() -> TransferConfig:
    return TransferConfig(
        multipart_threshold=_PART, multipart_chunksize=_PART, use_threads=False, preferred_transfer_client="classic"
    )


def replace(uri: str, content: bytes, earlier: Object | None) -> bool:
    condition = {"IfMatch": earlier.version} if earlier else {"IfNoneMatch": "*"}
    with _explained(uri, "write"):
        try:
            client().put_object(
                **_place(uri), Body=content, Metadata={_MD5_KEY: _md5(content).hexdigest()}, **condition
            )
        except errors.ClientError as error:
            if _status(error) in (409, 412) or _code(error) == "NoSuchKey":
                return False
            raise
    return True


def delete(target: Object) -> None:
    with _explained(target.uri, "write"):
        client().delete_object(**_place(target.uri))
