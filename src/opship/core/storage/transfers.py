"""Reading and writing locations: local paths and buckets alike. A cloud's client loads only for its own URIs."""

import atexit
import glob
import hashlib
import io
import logging
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from opship.core import progress
from opship.core.digests import value_digest
from opship.core.errors import OpshipError, UsageError, writing
from opship.core.storage.files import (
    LARGE_FILE_BYTES,
    WRITE_BYTES,
    is_inside,
    is_large,
    link_or_copy,
    link_same,
    staged_folder,
    write_atomically,
)
from opship.core.storage.locations import (
    Location,
    MissingError,
    is_hidden,
    is_remote,
    join,
    literal_start,
    matches,
    split_glob,
    split_local_glob,
)
from opship.core.storage.objects import REQUESTS_AT_ONCE, Object, cloud
from opship.core.storage.temporary import draft_of, temporary_folder

log = logging.getLogger(__name__)

Keep = Callable[[str], bool] | None
Held = Iterable[tuple[str, Path]]
"""Local files, each after its checksum, that nothing rewrites in place."""


class Fetched(NamedTuple):
    """The files of a location, on local disk."""

    root: Path
    """The folder that the files' names are relative to."""
    files: list[Path]


@dataclass(frozen=True)
class _Listing:
    location: str
    kind: Literal["file", "folder", "glob"]
    root: str
    files: Mapping[str, Path | Object]

    @property
    def visible(self) -> dict[str, Path | Object]:
        return {name: self.files[name] for name in sorted(self.files) if self.kind == "file" or not is_hidden(name)}

    def checksums(self) -> dict[str, str]:
        return {name: _checksum(file) for name, file in self.visible.items()}


def exists(location: Location) -> bool:
    """Return whether a file or a folder is there."""
    if not is_remote(location):
        return Path(location).exists()
    # A folder's own placeholder may come first in the listing.
    return cloud(uri := str(location)).find(uri) is not None or bool(cloud(uri).under(uri, limit=100))


def subfolders(location: Location) -> list[str]:
    """Return the names of the folders directly inside one, of which a missing folder has none."""
    if not is_remote(location):
        return [path.name for path in Path(location).glob("*/")]
    return cloud(location).subfolders(str(location))


def digest(location: Location, *, keep: Keep = None) -> str:
    """Return a digest of the names and contents of a file, a folder or a glob's matches, without downloading.

    Hidden files and __pycache__ are left out, as is any relative path that `keep` turns down. A copy in a bucket has
    the same digest, unless another program stored it in parts, compressed or under a key of its own.
    """
    return value_digest(checksums(location, keep=keep))


def checksums(location: Location, *, keep: Keep = None) -> dict[str, str]:
    """Return the checksum of each file, by its relative path. `digest` is the `value_digest` of this."""
    return _list(location, keep).checksums()


def sizes(location: Location) -> dict[str, int]:
    """Return the size in bytes of each file that `digest` would cover, by its relative path."""
    return {name: _size(file) for name, file in _list(location, None).visible.items()}


def held_in(folder: Path) -> Held:
    """Yield the large files of a folder for `fetch`, which has them read only if there is something to download."""
    files = (folder / name for name in _walk(folder, hidden=False))
    yield from ((_checksum(file), file) for file in files if is_large(file))


def fetch(location: Location, into: Path, *, digest: str = "", keep: Keep = None, held: Held = ()) -> Path:
    """Return a file or folder on local disk: a local one where it is, a remote one downloaded into `into`.

    An object with the checksum of a `held` file is linked to that file instead. The caller checks the result.
    """
    if not is_remote(location) and not digest and os.fspath(location) and Path(location).exists():
        return Path(location)
    listing = _list(location, keep, expected=digest)
    if listing.kind == "glob":
        raise UsageError(f"{location} has a wildcard: expected one file or one folder.")
    root = _localize(listing, listing.files, into, held)
    return root / next(iter(listing.files)) if listing.kind == "file" else root


def fetch_files(location: Location, into: Path, *, digest: str = "", keep: Keep = None) -> Fetched:
    """Fetch exactly the files that `digest` covers, in order. The location may be a glob."""
    listing = _list(location, keep, expected=digest)
    root = _localize(listing, listing.visible, into)
    return Fetched(root, [root / name for name in listing.visible])


def fetch_for_process(location: Location) -> Path:
    """Fetch something that must stay on disk until this process ends, as a loaded library or model must."""
    if not is_remote(location):
        return fetch(location, Path())
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    return fetch(location, until_exit.enter_context(temporary_folder()))


def read_bytes(location: Location) -> bytes:
    if not is_remote(location):
        if not Path(location).is_file():
            raise MissingError(f"{location} is not a file.")
        return Path(location).read_bytes()
    source = cloud(location).find(str(location))
    if source is None:
        cloud(location).under(str(location), limit=1)  # Tells a missing bucket from a missing object.
        raise _no_object(str(location))
    content = io.BytesIO()
    cloud(location).download(source, content, lambda _: None)
    return content.getvalue()


def write_bytes(location: Location, content: bytes) -> None:
    if is_remote(location):
        cloud(location).upload(io.BytesIO(content), str(location), lambda _: None)
    else:
        write_atomically(Path(location), content)


def remove(location: Location) -> None:
    """Delete one file, if it is there."""
    if not is_remote(location):
        Path(location).unlink(missing_ok=True)
    elif found := cloud(location).find(str(location)):
        cloud(location).delete(found)


def remove_folder(location: Location) -> None:
    """Delete a folder with all that it holds, if it is there."""
    if is_remote(location):
        found = cloud(location).under(str(location))
        _transfer(lambda name, _: cloud(location).delete(found[name]), found, lambda _: None)
    elif Path(location).exists():
        shutil.rmtree(location)


def publish(
    source: Path,
    location: Location,
    *,
    last: str = "",
    names: Iterable[str] | None = None,
    reuse: Sequence[str] = (),
    link: bool = False,
) -> None:
    """Copy a file or a folder (or only its files in `names`) to `location`, replacing an earlier copy.

    A local folder appears whole or not at all. A bucket has no such rename, so there the file `last`, the
    manifest, is present only while all the others are.

    A large file that a folder in `reuse` has too is taken from there: copied within the cloud, or linked on disk.
    With `link`, so are those that belong to the source alone. Nothing may rewrite either in place afterwards.
    """
    if not source.exists():
        raise MissingError(f"{source} does not exist.")
    if source.is_file():
        _publish_file(source, location)
        return
    files = {name: source / name for name in sorted(_walk(source, hidden=True) if names is None else names)}
    if last and last not in files:
        raise OpshipError(f"{source} is not whole: it has no {last}.")
    if is_remote(location):
        _upload_folder(files, str(location), last, reuse)
    elif source.resolve() != Path(location).resolve():
        with staged_folder(Path(location), marker=last or next(iter(files), "")) as draft:
            for name, file in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                candidates = [Path(folder, name) for folder in reuse if not is_remote(folder)]
                if link and is_inside(file, source) and file.stat().st_nlink == 1:
                    candidates.append(file)
                if not link_same(file, candidates, draft / name):
                    shutil.copy(file, draft / name)


def copy_folder(uri: str, destination: str, *, last: str) -> None:
    """Do as `publish` does with a folder that is in the same cloud already, and download nothing."""
    files = _list(uri, None).files
    if last not in files:
        raise OpshipError(f"{uri} is not whole: it has no {last}.")
    _upload_folder(files, destination, last)


@contextmanager
def local_draft(destination: Location, *, last: str, reuse: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a local destination itself, or for a remote one a folder that is published when the block succeeds."""
    if not is_remote(destination):
        yield Path(destination)
        return
    with temporary_folder() as scratch:
        yield Path(scratch, "draft")
        publish(Path(scratch, "draft"), destination, last=last, reuse=reuse)


def _publish_file(source: Path, location: Location) -> None:
    if is_remote(location):
        present = cloud(location).find(str(location))
        if present is None or _checksum(present) != _checksum(source):
            with progress.task(f"Uploading {location}", source.stat().st_size) as advance, source.open("rb") as stream:
                cloud(location).upload(stream, str(location), advance)
        return
    with draft_of(Path(location)) as draft:
        shutil.copy(source, draft)
        draft.replace(location)


def _upload_folder(files: Mapping[str, Path | Object], uri: str, last: str, reuse: Sequence[str] = ()) -> None:
    present = cloud(uri).under(uri)
    changed = [name for name in files if name not in present or _checksum(present[name]) != _checksum(files[name])]
    # Only a folder that its manifest shows to be an earlier copy is cleared.
    stale = sorted(present.keys() - files.keys()) if last in present else []
    if not changed and not stale:
        return
    for name in [last, *stale] if last in present else []:
        cloud(uri).delete(present[name])
    sizes = {name: _size(files[name]) for name in sorted({*changed, last} - {""})}
    stored = _large_objects(reuse, uri) if max(sizes.values(), default=0) >= LARGE_FILE_BYTES else []

    def upload(name: str, advance: progress.Advance) -> None:
        if isinstance(file := files[name], Object):
            cloud(uri).copy(file, join(uri, name), advance)
        elif not _copy_same(file, stored, join(uri, name), advance):
            with file.open("rb") as stream:
                cloud(uri).upload(stream, join(uri, name), advance)

    with progress.task(f"Uploading {uri}", sum(sizes.values())) as advance:
        _transfer(upload, [name for name in sizes if name != last], advance)
        if last:
            upload(last, advance)


def _large_objects(folders: Sequence[str], beside: str) -> list[Object]:
    """List the large objects of those folders that are in the same cloud as `beside`, as far as they can be read."""
    found: list[Object] = []
    for folder in dict.fromkeys(folders):
        if folder.partition("://")[:2] == beside.partition("://")[:2]:
            with suppress(OpshipError):
                found += [one for one in cloud(folder).under(folder).values() if one.size >= LARGE_FILE_BYTES]
    return found


def _copy_same(file: Path, candidates: Iterable[Object], uri: str, advance: progress.Advance) -> bool:
    """Copy to `uri` the first candidate with the content of `file`, and return whether there was one to be had."""
    size = _size(file)
    alike = [one for one in candidates if one.size == size]
    checksum = alike and _checksum(file)
    for source in (one for one in alike if one.checksum == checksum):
        try:
            with file.open("rb") as stream:
                if cloud(uri).has_content(source, stream):
                    cloud(uri).copy(source, uri, advance)
                    return True
        except CancelledError:
            raise
        except Exception as error:  # It may be pruned or replaced meanwhile, and boto3 has no one error for that.
            log.debug("%s was not copied. %s", source.uri, error)
    return False


def _localize(listing: _Listing, files: Mapping[str, Path | Object], into: Path, held: Held = ()) -> Path:
    """Download these files of a remote listing into `into`, and return the local folder that holds them."""
    if not is_remote(listing.location):
        return Path(listing.root)
    objects = {name: file for name, file in files.items() if isinstance(file, Object)}
    _check_file_names(objects)
    with draft_of(into / "download") as drafts:

        def download(name: str, advance: progress.Advance) -> None:
            Path(drafts, name).parent.mkdir(parents=True, exist_ok=True)
            with writing(into / name), Path(drafts, name).open("wb", WRITE_BYTES) as stream:
                cloud(listing.location).download(objects[name], stream, advance)

        by_checksum, wanted = dict(held), dict(objects)
        for name in (name for name, file in objects.items() if file.checksum in by_checksum):
            with suppress(OSError):  # It has been deleted meanwhile.
                link_or_copy(by_checksum[objects[name].checksum], drafts / name)
                del wanted[name]
        with progress.task(f"Downloading {listing.location}", sum(file.size for file in wanted.values())) as advance:
            _transfer(download, wanted, advance)
        for name in objects:
            (into / name).parent.mkdir(parents=True, exist_ok=True)
            Path(drafts, name).replace(into / name)
    return into


def _check_file_names(objects: Mapping[str, Object]) -> None:
    folders = {str(folder) for name in objects for folder in Path(name).parents}
    for name, source in objects.items():
        if name in folders or {"", ".", ".."} & set(name.split("/")):
            raise OpshipError(
                f"The object {source.uri} cannot become a file: its name leaves its folder or is also a folder's.",
                fix="Rename or delete that object.",
            )


def _transfer(move: Callable[[str, progress.Advance], None], names: Iterable[str], advance: progress.Advance) -> None:
    """Move several files at a time. The first failure, or Ctrl-C, stops the others at their next chunk."""
    lock, over = threading.Lock(), threading.Event()

    def advance_or_stop(amount: float) -> None:
        if over.is_set():
            raise CancelledError
        with lock:
            advance(amount)

    pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
    try:
        for moved in as_completed([pool.submit(move, name, advance_or_stop) for name in names]):
            moved.result()
    finally:
        over.set()
        pool.shutdown(cancel_futures=True)


def _list(location: Location, keep: Keep, *, expected: str = "") -> _Listing:
    """List a location's files, and refuse them if their digest is not the `expected` one."""
    text = os.fspath(location)
    if not text:
        raise UsageError("A location is empty: expected a local path, or a gs:// or s3:// URI.")
    listing = _list_remote(text) if is_remote(text) else _list_local(text)
    if listing.kind == "glob" and not listing.visible:
        raise MissingError(f"No file matches {text}.", fix="`*` stays inside one folder; `**` crosses folders.")
    if keep and listing.kind != "file":
        kept = {name: file for name, file in listing.files.items() if keep(name)}
        listing = _Listing(text, listing.kind, listing.root, kept)
    if expected and (found := value_digest(listing.checksums())) != expected:
        raise OpshipError(
            f"{text} changed after it was fingerprinted: expected digest {expected[:12]}, found {found[:12]}.",
            fix="Run again once it has stopped changing.",
        )
    return listing


def _list_local(location: str) -> _Listing:
    path = Path(location)
    if path.is_file():
        return _Listing(location, "file", str(path.parent), {path.name: path})
    if path.is_dir():
        return _Listing(location, "folder", location, {name: path / name for name in _walk(path, hidden=False)})
    root, pattern = split_local_glob(location)
    if not pattern:
        raise MissingError(f"{location} does not exist.", fix="Check the path.")
    names = glob.glob(pattern, root_dir=Path(root), recursive=True)  # noqa: PTH207  (Path.glob skips linked folders)
    return _Listing(location, "glob", root, {name: Path(root, name) for name in names if Path(root, name).is_file()})


def _walk(folder: Path, *, hidden: bool, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    """Yield the relative paths of the files in a folder, through symbolic links but not round their loops."""
    above |= {folder.resolve()}
    for path in folder.iterdir():
        if not hidden and is_hidden(path.name):
            continue
        if path.is_file():
            yield path.name
        elif path.is_dir() and path.resolve() not in above:
            yield from (f"{path.name}/{name}" for name in _walk(path, hidden=hidden, above=above))


def _list_remote(uri: str) -> _Listing:
    if file := cloud(uri).find(uri):
        folder, _, name = uri.rpartition("/")
        return _Listing(uri, "file", folder, {name: file})
    if files := cloud(uri).under(uri):
        return _Listing(uri, "folder", uri, files)
    root, pattern = split_glob(uri)
    if not pattern:
        raise _no_object(uri)
    near = cloud(uri).under(root, starting=literal_start(pattern), deep="/" in pattern or "**" in pattern)
    return _Listing(uri, "glob", root, {name: file for name, file in near.items() if matches(name, pattern)})


def _no_object(uri: str) -> MissingError:
    command = "aws s3 ls" if uri.startswith("s3://") else "gcloud storage ls"
    return MissingError(
        f"{uri} does not exist: the bucket has no object or folder of that name.",
        fix=f"Check the path with `{command}`; names are case-sensitive.",
    )


def _size(file: Path | Object) -> int:
    return file.stat().st_size if isinstance(file, Path) else file.size


def _checksum(file: Path | Object) -> str:
    """Return a file's MD5, which is the strongest digest that a bucket reports without a download."""
    if isinstance(file, Path):
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    return file.checksum
