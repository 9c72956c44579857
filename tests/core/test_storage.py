import gzip
import hashlib
import math
import random
import socket
import sys
import tracemalloc
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from gcp_storage_emulator.server import create_server

from opship.core import progress, storage
from opship.core.errors import OpshipError, UsageError
from opship.core.storage.locations import matches
from tests.fakes.s3 import proxy, seaweedfs
from tests.fakes.storage import FakeStorage
from tests.support import fresh_python

FILES = {"a.csv": b"1", "b c+d%20é#?.csv": b"2", "deep/er/c.csv": b"3", "empty": b"", "manifest.json": b"{}"}
S3 = pytest.param("s3", marks=pytest.mark.slow)
LARGE = random.Random(0).randbytes(300_000)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def read(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def fake(monkeypatch):
    with FakeStorage("bucket", page_size=2) as fake:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", fake.url)
        yield fake


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("s3"), "bucket") as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An empty folder in S3."""
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://bucket/{uuid.uuid4().hex}"


@pytest.fixture
def spoil_with(s3, s3_server, monkeypatch):
    with ExitStack() as stack:
        yield lambda spoil: monkeypatch.setenv("AWS_ENDPOINT_URL", stack.enter_context(proxy(s3_server.url, spoil)))


@pytest.fixture(params=["local", "fake", "emulator", S3])
def root(request, tmp_path, monkeypatch):
    if request.param == "local":
        yield str(tmp_path / "odd [name]")
    elif request.param == "s3":
        yield request.getfixturevalue("s3")
    elif request.param == "fake":
        request.getfixturevalue("fake")
        yield "gs://bucket/root"
    else:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        emulator = create_server("127.0.0.1", port, in_memory=True, default_bucket="bucket")
        emulator.start()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        yield "gs://bucket/root"
        emulator.stop()


def test_folders_files_and_globs_come_back_with_the_digests_of_their_sources(root, tmp_path):
    source = write(tmp_path / "source", FILES | {".asset": b"x"})
    folder = storage.join(root, "data")
    storage.publish(source, folder, last="manifest.json")
    storage.write_bytes(storage.join(root, "data-2", "other.csv"), b"not part of it")

    assert read(storage.fetch(folder, tmp_path / "1", digest=storage.digest(source))) == FILES | {".asset": b"x"}
    file = storage.fetch(f"{folder}/a.csv", tmp_path / "2", digest=storage.digest(source / "a.csv"))
    assert (file.name, file.read_bytes()) == ("a.csv", b"1")
    assert storage.read_bytes(f"{folder}/deep/er/c.csv") == b"3"
    for pattern, count in [("*.csv", 2), ("**/*.csv", 3), ("**", 5)]:
        found = storage.fetch_files(f"{folder}/{pattern}", tmp_path / "3", digest=storage.digest(source / pattern))
        assert [path.relative_to(found.root).as_posix() for path in found.files] == list(FILES)[:count]
    assert [storage.exists(f"{root}/{name}") for name in ("data", "data/empty", "dat")] == [True, True, False]
    for missing in ("dat", "data/*.npz"):
        with pytest.raises(storage.MissingError):
            storage.digest(f"{root}/{missing}")


def test_a_file_of_several_chunks_makes_the_round_trip_without_being_held_in_memory(root, tmp_path):
    content = LARGE * 70
    storage.publish(write(tmp_path, {"big": content}) / "big", f"{root}/big")
    tracemalloc.start()
    fetched = storage.fetch(f"{root}/big", tmp_path / "out")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fetched.read_bytes() == content
    assert storage.digest(f"{root}/b*") == storage.digest(tmp_path / "big")
    assert peak < len(content) / 2


def test_publishing_again_replaces_the_earlier_copy(root, tmp_path):
    storage.publish(write(tmp_path / "old", FILES), root, last="manifest.json")
    for name, content in {"fewer": b"1", "changed": b"9"}.items():
        newer = {"a.csv": content, "manifest.json": b"{}"}
        storage.publish(write(tmp_path / name, newer), root, last="manifest.json")
        assert read(storage.fetch(root, tmp_path / "out" / name)) == newer


def test_removing_a_file_twice_is_harmless(root):
    storage.write_bytes(f"{root}/a", b"1")
    storage.remove(f"{root}/a")
    storage.remove(f"{root}/a")
    assert not storage.exists(f"{root}/a")


def test_a_removed_folder_is_gone_and_its_longer_namesake_stays(root):
    for name in ("1/deep/a", "10/a", "2/a"):
        storage.write_bytes(f"{root}/{name}", b"x")
    assert sorted(storage.subfolders(root)) == ["1", "10", "2"]
    storage.remove_folder(f"{root}/1")
    assert [storage.exists(f"{root}/{name}") for name in ("1", "10")] == [False, True]
    assert sorted(storage.subfolders(root)) == ["10", "2"]


@pytest.mark.parametrize("root", ["fake", S3], indirect=True)
def test_writers_that_update_one_object_at_once_lose_nothing(root):
    def add(letter):
        storage.update(f"{root}/list", lambda old: bytes({*(old or b""), letter}))

    add(ord("a"))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add, b"bcdefg"))
    assert sorted(storage.read_bytes(f"{root}/list")) == list(b"abcdefg")


@pytest.mark.parametrize("ignored", ["If-Match", "If-None-Match"])
@pytest.mark.slow
def test_a_server_that_ignores_a_condition_is_found_out(s3, spoil_with, ignored):
    def agree(request, reply):
        if request.command == "PUT" and ignored in request.headers:
            reply.status, reply.body, reply.headers = 200, b"", {"Content-Length": "0"}

    spoil_with(agree)
    with pytest.raises(OpshipError, match="does not honour conditional writes"):
        storage.update(f"{s3}/list", lambda _: b"a")
    assert not storage.exists(s3)


@pytest.mark.parametrize("faults", [["cut", "cut"], ["corrupt"], ["cut", "corrupt"], [503]])
@pytest.mark.slow
def test_a_download_from_s3_outlasts_passing_faults(s3, spoil_with, faults):
    def spoil(request, reply):
        if request.command == "GET" and waiting:
            fault = waiting.pop(0)
            reply.status = fault if fault == 503 else reply.status
            reply.body = reply.body[: len(reply.body) // 2] if fault == "cut" else reply.body[::-1]

    storage.write_bytes(f"{s3}/graph.pb", LARGE)
    waiting = list(faults)
    spoil_with(spoil)
    assert storage.read_bytes(f"{s3}/graph.pb") == LARGE
    assert not waiting


@pytest.mark.slow
def test_an_object_replaced_half_way_in_s3_is_never_spliced(s3, s3_server, spoil_with):
    def replace(request, reply):
        if request.command == "GET" and reply.status == 200:
            s3_server.client.put_object(Bucket="bucket", Key=f"{s3[12:]}/graph.pb", Body=LARGE[::-1])
            reply.body = reply.body[:200_000]

    storage.write_bytes(f"{s3}/graph.pb", LARGE)
    spoil_with(replace)
    with pytest.raises(OpshipError, match="replaced or deleted while it was being read"):
        storage.read_bytes(f"{s3}/graph.pb")


@pytest.mark.slow
def test_etags_that_are_no_md5_leave_the_digest_as_it_is(s3, spoil_with, tmp_path):
    def encrypt(request, reply):
        if request.command == "HEAD" or "list-type" in request.path:
            reply.body = reply.body.replace(md5.encode(), md5[::-1].encode())
            reply.headers |= {"ETag": f'"{md5[::-1]}"', "x-amz-server-side-encryption": "aws:kms"}

    md5 = hashlib.md5(b"1").hexdigest()
    storage.publish(write(tmp_path, {"a": b"1", "b": b"1"}), s3)
    spoil_with(encrypt)
    assert storage.digest(s3) == storage.digest(tmp_path)


@pytest.mark.slow
def test_a_look_for_versions_is_one_billed_request_on_aws(s3, spoil_with, tmp_path):
    def as_aws(request, reply):
        seen.append(request.path)
        reply.headers["Server"] = "AmazonS3"

    seen = []
    storage.publish(write(tmp_path, {"1/a": b"1", "2/a": b"1"}), s3)
    spoil_with(as_aws)
    assert (storage.subfolders(s3), len(seen)) == (["1", "2"], 1)


def test_an_s3_endpoint_with_no_scheme_is_named(monkeypatch):
    given = {"AWS_ENDPOINT_URL": "127.0.0.1:1", "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(OpshipError, match="AWS_ENDPOINT_URL begins with https://"):
        storage.exists("s3://bucket/a")


@pytest.mark.slow
def test_s3_lists_more_than_a_page(s3, s3_server):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: s3_server.client.put_object(Bucket="bucket", Key=f"{s3[12:]}/{n}"), range(1001)))
    assert len(storage.sizes(s3)) == 1001


@pytest.mark.parametrize("reading", [storage.digest, storage.read_bytes])
@pytest.mark.slow
def test_each_cause_of_failure_in_s3_has_its_own_message(s3, monkeypatch, reading):
    def message(uri):
        with pytest.raises(OpshipError) as failure:
            reading(uri)
        assert uri in failure.value.message
        assert "gcloud" not in failure.value.fix
        return str(failure.value)

    assert "the bucket other does not exist" in message("s3://other/a")
    assert "has no object or folder of that name" in message(s3)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert "Check the credentials" in message(s3)
    monkeypatch.setenv("OPSHIP_STORAGE_PATIENCE", "0.1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    assert "S3 failed: Could not connect" in message(s3)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "no S3 credentials were found" in message(s3)
    monkeypatch.setitem(sys.modules, "boto3", None)
    assert "pip install 'opship[s3]'" in message(s3)


def test_the_digest_follows_names_and_contents_but_not_by_products(tmp_path):
    before = storage.digest(write(tmp_path, FILES))
    write(tmp_path, {".git/x": b"1", ".opship/y": b"2", "deep/__pycache__/z.pyc": b"3"})
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    assert storage.digest(tmp_path) == before
    (tmp_path / "notes.txt").write_text("x")
    assert storage.digest(tmp_path, keep=lambda name: name != "notes.txt") == before
    added = storage.digest(tmp_path)
    (tmp_path / "notes.txt").rename(tmp_path / "other.txt")
    renamed = storage.digest(tmp_path)
    (tmp_path / "other.txt").write_text("y")
    assert len({before, added, renamed, storage.digest(tmp_path)}) == 4


def test_content_that_changed_since_its_digest_is_refused(root, tmp_path):
    storage.write_bytes(f"{root}/a", b"1")
    digest = storage.digest(root)
    storage.write_bytes(f"{root}/a", b"2")
    with pytest.raises(OpshipError, match="changed after it was fingerprinted"):
        storage.fetch(root, tmp_path / "out", digest=digest)


def test_a_remote_digest_downloads_nothing_and_tells_composite_objects_apart(fake):
    digests = set()
    for content in (b"1", b"2"):
        fake.put("gs://bucket/data/a", content, md5Hash=None)
        digests.add(storage.digest("gs://bucket/data"))
    assert len(digests) == 2
    assert {kind for kind, *_ in fake.requests} == {"get", "list"}


def test_objects_whose_checksums_are_not_listed_are_still_known_by_content(fake, tmp_path):
    for name, content in FILES.items():
        fake.put(f"gs://bucket/data/{name}", content, kmsKeyName="a-key")
    digest = storage.digest(write(tmp_path / "source", FILES))
    assert read(storage.fetch("gs://bucket/data", tmp_path / "out", digest=digest)) == FILES


@pytest.mark.parametrize("faults", [[429, 503], ["lose reply"], ["cut"], ["corrupt"], ["cut", "corrupt"]])
def test_a_download_outlasts_passing_faults_and_reports_its_progress(fake, tmp_path, monkeypatch, faults):
    shown = []

    @contextmanager
    def display(title, total):
        shown.append(-total)
        yield shown.append

    monkeypatch.setattr(progress, "_display", display)
    fake.put("gs://bucket/graph.pb", LARGE)
    for fault in faults:
        fake.fail(fault, kind="download")
    assert storage.fetch("gs://bucket/graph.pb", tmp_path).read_bytes() == LARGE
    assert len(shown) > 2
    assert sum(shown) == 0


def test_a_download_that_keeps_making_progress_outlasts_the_patience(fake, monkeypatch):
    monkeypatch.setenv("OPSHIP_STORAGE_PATIENCE", "0.001")
    fake.put("gs://bucket/graph.pb", LARGE)
    fake.fail("cut", kind="download", times=3)
    assert storage.read_bytes("gs://bucket/graph.pb") == LARGE


def test_a_failure_stops_the_transfers_that_are_waiting(fake, tmp_path):
    fake.page_size = 1000
    for number in range(400):
        fake.put(f"gs://bucket/data/{number:03}", b"x")
    fake.fail(403, kind="download")
    with pytest.raises(OpshipError, match="permission denied"):
        storage.fetch("gs://bucket/data", tmp_path)
    assert len(fake.requests) < 400


def test_a_glob_does_not_list_the_rest_of_the_bucket(fake):
    for name in ["train-1.csv", *(f"{start}{number}.csv" for start in ("test-", "train-old/") for number in range(20))]:
        fake.put(f"gs://bucket/{name}", b"x")
    storage.digest("gs://bucket/train-*.csv")
    assert len(fake.requests) == 3


def test_a_report_is_stored_so_that_a_browser_shows_it(fake):
    storage.write_bytes("gs://bucket/report.html", b"<p>")
    assert fake.buckets["bucket"]["report.html"].extra["contentType"] == "text/html"


def test_an_object_that_always_arrives_damaged_leaves_no_file(fake, tmp_path):
    fake.put_folder("gs://bucket/data", write(tmp_path / "source", FILES))
    fake.fail("corrupt", kind="download", name="a.csv", times=math.inf)
    with pytest.raises(OpshipError, match=r"a\.csv arrived damaged"):
        storage.fetch("gs://bucket/data", tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_an_object_replaced_half_way_is_never_spliced(fake, tmp_path):
    fake.put("gs://bucket/graph.pb", LARGE)
    fake.fail("cut", kind="download")
    fake.fail(lambda: fake.put("gs://bucket/graph.pb", LARGE[::-1]), kind="download")
    with pytest.raises(OpshipError, match="replaced or deleted while it was being read"):
        storage.fetch("gs://bucket/graph.pb", tmp_path)


def test_an_object_stored_compressed_arrives_as_its_content(fake):
    fake.put("gs://bucket/a.csv", gzip.compress(LARGE), contentEncoding="gzip")
    fake.fail("cut", kind="download")
    assert storage.read_bytes("gs://bucket/a.csv") == LARGE


@pytest.mark.parametrize("reading", [storage.digest, storage.read_bytes, storage.fetch_for_process])
def test_each_cause_of_failure_has_its_own_message(fake, monkeypatch, reading):
    def message(uri):
        with pytest.raises(OpshipError) as failure:
            reading(uri)
        assert uri in failure.value.message
        assert failure.value.fix
        return str(failure.value)

    assert "the bucket other does not exist" in message("gs://other/a")
    assert "has no object or folder of that name" in message("gs://bucket/a")
    assert "does not name a bucket" in message("gs:///a")
    assert "found az://" in message("az://bucket/a")
    fake.fail(403)
    assert "roles/storage.objectViewer" in message("gs://bucket/a")
    monkeypatch.setenv("OPSHIP_STORAGE_PATIENCE", "0.1")
    fake.fail(503, times=math.inf)
    assert "Cloud Storage failed: Injected 503" in message("gs://bucket/a")
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    assert "no Google Cloud credentials were found" in message("gs://bucket/a")


@pytest.mark.parametrize("names", [["../../escaped"], ["/absolute"], ["a", "a/b"]])
def test_object_names_that_cannot_be_files_are_refused(fake, tmp_path, names):
    for name in names:
        fake.put(f"gs://bucket/data/{name}", b"x")
    with pytest.raises(OpshipError, match="cannot become a file"):
        storage.fetch("gs://bucket/data", tmp_path / "in" / "side")
    assert not read(tmp_path)


def test_folder_placeholders_are_not_files(fake, tmp_path):
    for name, content in {"data/": b"", "data/sub/": b"", "data/sub/a": b"1"}.items():
        fake.put(f"gs://bucket/{name}", content)
    assert read(storage.fetch("gs://bucket/data/", tmp_path)) == {"sub/a": b"1"}


def test_a_broken_upload_has_no_manifest_and_a_second_try_sends_only_the_rest(fake, tmp_path):
    storage.publish(write(tmp_path, FILES), "gs://bucket/out", last="manifest.json")
    write(tmp_path, {"a.csv": b"new"})
    fake.fail(403, kind="upload")
    with pytest.raises(OpshipError, match=r"roles/storage\.objectUser"):
        storage.publish(tmp_path, "gs://bucket/out", last="manifest.json")
    assert "manifest.json" not in fake.contents("gs://bucket/out")

    fake.requests.clear()
    fake.fail("lose reply", kind="upload")
    storage.publish(tmp_path, "gs://bucket/out", last="manifest.json")
    assert [name for kind, _, name in fake.requests if kind == "upload"] == [*["out/a.csv"] * 2, "out/manifest.json"]
    assert fake.contents("gs://bucket/out") == read(tmp_path)


def test_publishing_never_removes_files_that_are_not_an_earlier_copy(fake, tmp_path):
    source, mine = write(tmp_path / "source", FILES), write(tmp_path / "mine", {"thesis.tex": b"!"})
    with pytest.raises(OpshipError, match="not an earlier result"):
        storage.publish(source, mine, last="manifest.json")
    fake.put_folder("gs://bucket/mine", mine)
    storage.publish(source, "gs://bucket/mine", last="manifest.json")
    assert read(mine)["thesis.tex"] == fake.contents("gs://bucket/mine")["thesis.tex"] == b"!"


def test_one_file_or_folder_is_not_a_glob_or_an_empty_string(tmp_path):
    for location in (write(tmp_path, FILES) / "*.csv", ""):
        with pytest.raises(UsageError):
            storage.fetch(location, tmp_path)


def test_only_a_double_star_crosses_folders():
    patterns = ["*/c.csv", "**/c.csv", "a/**/b/c.csv", "a/?/[bc].csv", "a/*"]
    assert [matches("a/b/c.csv", pattern) for pattern in patterns] == [False, True, True, True, False]


def test_google_is_imported_only_for_remote_locations_and_a_process_takes_its_downloads_with_it(fake):
    fake.put("gs://bucket/lib/a.so", b"x")
    code = """
        import sys
        from opship.core import storage
        storage.digest(storage.__file__)
        assert "google.cloud.storage" not in sys.modules
        path = storage.fetch_for_process("gs://bucket/lib")
        assert (path / "a.so").read_bytes() == b"x"
        print(path, end="")
    """
    assert not Path(fresh_python(code)).exists()


def parts(size, *seeds):
    return {f"part-{at}": random.Random(seed).randbytes(size) for at, seed in enumerate(seeds)} | {"manifest": b"{}"}


@pytest.fixture(params=["fake", S3])
def wire(request):
    """A folder in a bucket, a size of file that takes several calls to copy, and the bytes sent there so far."""
    if request.param == "fake":
        fake = request.getfixturevalue("fake")
        return "gs://bucket/root", 5 * 2**19, lambda: fake.received
    sent = []
    request.getfixturevalue("spoil_with")(lambda request, _: sent.append(len(request.body)))
    return request.getfixturevalue("s3"), 9 * 2**20, lambda: sum(sent)


@pytest.mark.parametrize("is_small", [True, False])
def test_only_new_files_are_sent_and_the_copies_outlive_their_sources(wire, tmp_path, is_small):
    root, size, sent = wire
    size = 100_000 if is_small else size
    storage.publish(write(tmp_path / "1", parts(size, 1, 2, 3)), f"{root}/1 é+", last="manifest")
    second, before = write(tmp_path / "2", parts(size, 1, 4, 2)), sent()

    storage.publish(second, f"{root}/2", last="manifest", reuse=[f"{root}/pruned", str(tmp_path), f"{root}/1 é+"])
    storage.copy_folder(f"{root}/2", f"{root}/3", last="manifest")
    assert size < sent() - before < size + 10_000
    storage.publish(second, f"{root}/4", last="manifest", reuse=[f"{root}/3"])  # A copy can be copied in its turn.
    assert sent() - before < size + 20_000

    for earlier in ("1 é+", "2", "3"):
        storage.remove_folder(f"{root}/{earlier}")
    assert read(storage.fetch(f"{root}/4", tmp_path / "4", digest=storage.digest(second))) == read(second)


@pytest.mark.parametrize("mishap", ["damaged", "pruned", "replaced", "denied", "unlisted", "gzipped"])
def test_a_file_that_cannot_be_copied_is_uploaded(fake, tmp_path, mishap):
    files, earlier = parts(3 * 2**19, 1), "gs://bucket/1/part-0"
    other = files["part-0"][::-1]
    fake.put(earlier, other if mishap == "damaged" else files["part-0"])
    if mishap == "gzipped":
        fake.put(earlier, files["part-0"], contentEncoding="gzip")
    elif mishap == "pruned":
        fake.fail(lambda: None, kind="rewrite")  # Between two calls of one copy.
        fake.fail(fake.buckets["bucket"].clear, kind="rewrite")
    elif mishap == "replaced":
        fake.fail(lambda: fake.put(earlier, other), kind="rewrite")
    elif mishap == "denied":
        fake.fail(403, kind="rewrite")
    reuse = "gs://no-such-bucket/1" if mishap == "unlisted" else "gs://bucket/1"

    storage.publish(write(tmp_path, files), "gs://bucket/2", last="manifest", reuse=[reuse])

    assert fake.contents("gs://bucket/2") == files
    assert ("upload", "bucket", "2/part-0") in fake.requests


def test_a_copy_goes_on_after_a_lost_reply_and_a_busy_service(fake, tmp_path):
    files = parts(3 * 2**20, 1)
    fake.put("gs://bucket/1/part-0", files["part-0"])
    for effect in (lambda: None, "lose reply", 503):
        fake.fail(effect, kind="rewrite")
    storage.publish(write(tmp_path, files), "gs://bucket/2", last="manifest", reuse=["gs://bucket/1"])
    assert fake.contents("gs://bucket/2") == files
    assert fake.received < 1000


@pytest.mark.slow
@pytest.mark.parametrize("size", [100_000, 9 * 2**20])
@pytest.mark.parametrize("mishap", ["damaged under its MD5", "pruned"])
def test_a_file_that_s3_cannot_copy_is_uploaded(s3, s3_server, spoil_with, tmp_path, size, mishap):
    files = parts(size, 1)
    storage.publish(write(tmp_path / "source", files), f"{s3}/1", last="manifest")
    place = {"Bucket": "bucket", "Key": f"{s3.removeprefix('s3://bucket/')}/1/part-0"}
    if mishap == "pruned":
        spoil_with(lambda request, _: "%2F1%2F" in request.path and s3_server.client.delete_object(**place))
    else:
        metadata = s3_server.client.head_object(**place)["Metadata"]
        s3_server.client.put_object(**place, Body=files["part-0"][::-1], Metadata=metadata)

    storage.publish(tmp_path / "source", f"{s3}/2", last="manifest", reuse=[f"{s3}/1"])

    assert storage.exists(f"{s3}/1/part-0") == (mishap != "pruned")
    assert read(storage.fetch(f"{s3}/2", tmp_path / "2")) == files


@pytest.mark.slow
def test_a_file_whose_source_in_s3_is_replaced_during_its_copy_is_uploaded(s3, s3_server, spoil_with, tmp_path):
    files = parts(9 * 2**20, 1)
    storage.publish(write(tmp_path / "source", files), f"{s3}/1", last="manifest")
    other = {"Bucket": "bucket", "Key": f"{s3.removeprefix('s3://bucket/')}/1/part-0", "Body": files["part-0"][::-1]}
    spoil_with(lambda request, _: request.path.endswith("?uploads") and s3_server.client.put_object(**other))

    storage.publish(tmp_path / "source", f"{s3}/2", last="manifest", reuse=[f"{s3}/1"])

    assert storage.read_bytes(f"{s3}/1/part-0") == other["Body"]
    assert read(storage.fetch(f"{s3}/2", tmp_path / "2")) == files


def test_on_disk_nothing_is_linked_to_a_file_that_its_user_may_edit(tmp_path):
    earlier, theirs = (
        write(tmp_path / "earlier", parts(100_000, 1, 9)),
        write(tmp_path / "theirs", parts(100_000, 3, 4)),
    )
    source = write(tmp_path / "source", parts(100_000, 1, 2))
    (source / "hard").hardlink_to(theirs / "part-0")
    (source / "soft").symlink_to(theirs / "part-1")

    storage.publish(source, out := tmp_path / "out", last="manifest", reuse=[str(earlier)], link=True)

    assert read(out) == read(source)
    assert (out / "part-0").samefile(earlier / "part-0")
    assert (out / "part-1").samefile(source / "part-1")
    assert [(out / name).stat().st_nlink for name in ("hard", "soft", "manifest")] == [1, 1, 1]


def test_a_download_leaves_out_what_is_held(fake, tmp_path):
    fake.put_folder("gs://bucket/2", second := write(tmp_path / "2", parts(100_000, 1, 4, 2)))
    held = list(storage.held_in(write(tmp_path / "1", parts(100_000, 1, 2, 3))))
    (tmp_path / "1/part-1").unlink()
    assert read(storage.fetch("gs://bucket/2", tmp_path / "out", held=held)) == read(second)
    assert 200_000 < fake.sent < 210_000
