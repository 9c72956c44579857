"""Choosing a reader for each file by its content, so that shards and artifacts need no suffix."""

import logging
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import google_crc32c

from opship import storage
from opship.errors import OpshipError
from opship.parameters import SAMPLE
from opship.training.data.chunk import Chunk
from opship.training.data.readers.compression import open_plain
from opship.training.data.readers.digits import read_digits
from opship.training.data.readers.load_data import LoadData, read_custom
from opship.training.data.readers.npz import read_npz

log = logging.getLogger(__name__)
_IMAGE = re.compile(r".*\.(png|jpe?g|bmp|gif|webp|tiff?|p[bgp]m)(\.gz)?", re.IGNORECASE)
_NOT_DATA = re.compile(
    r"(readme|license|licence|notice)(\.(txt|rst))?|.*\.md|_success|_(common_)?metadata|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class DataSource:
    """A data set on local disk."""

    location: str
    """As the user gave it."""
    root: Path = Path()
    files: Sequence[Path] = ()


def fetch_source(location: str, into: Path, *, digest: str = "") -> DataSource:
    return (
        DataSource(SAMPLE)
        if location == SAMPLE
        else DataSource(location, *storage.fetch_files(location, into, digest=digest))
    )


def read_source(
    source: DataSource, *, label: str = "", load_data: LoadData | None = None, image_shape: Sequence[int] = ()
) -> Iterator[Chunk]:
    if source.location == SAMPLE:
        yield read_digits()
    elif load_data:
        for path in [source.root] if _is_folder(source) else source.files:
            yield from read_custom(load_data, path)
    else:
        yield from _read_files(source, label, image_shape)


def _is_folder(source: DataSource) -> bool:
    if not storage.is_remote(source.location):
        return Path(source.location).is_dir()
    is_file = [path.name for path in source.files] == [source.location.rpartition("/")[2]]
    return not is_file and storage.exists(source.location)


def _read_files(source: DataSource, label: str, image_shape: Sequence[int]) -> Iterator[Chunk]:
    files = [path for path in source.files if not _NOT_DATA.fullmatch(path.name)]
    if skipped := len(source.files) - len(files):
        log.info("%s: left out %d that by their names are not data, such as a README.", source.location, skipped)
    others = [path for path in files if not _IMAGE.fullmatch(path.name)]
    if len(others) == len(files):
        for path in files:
            yield from _read_file(path, label)
    elif others:
        raise OpshipError(
            f"{source.location} holds images and also other files, such as {others[0]}.",
            fix="Choose one kind with a glob, such as DATA/*/*.png or DATA/*.csv.",
        )
    else:
        from opship.training.data.readers.images import read_images

        yield from read_images(source.root, files, image_shape)


def _read_file(path: Path, label: str) -> Iterator[Chunk]:
    try:
        with open_plain(path) as stream:
            head = stream.read(12)
        if head.startswith(b"PK\x03\x04"):
            yield from read_npz(path)
        elif head.startswith(b"PAR1\x15"):
            from opship.training.data.readers.parquet import read_parquet

            yield from read_parquet(path, label)
        elif _is_record_header(head):
            from opship.training.data.readers.tfrecord import read_tfrecord

            yield from read_tfrecord(path, label)
        else:
            from opship.training.data.readers.delimited import read_delimited

            yield from read_delimited(path, label)
    except (OSError, EOFError, ValueError, zlib.error, zipfile.BadZipFile) as error:
        raise OpshipError(
            f"Cannot read {path}: {error}", fix="If it is damaged or cut short, copy it again."
        ) from error


def _is_record_header(head: bytes) -> bool:
    """A TFRecord file has no magic number, but begins with a length and that length's masked checksum."""
    checksum: int = google_crc32c.value(head[:8])
    masked = ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF
    return head[8:] == masked.to_bytes(4, "little")
