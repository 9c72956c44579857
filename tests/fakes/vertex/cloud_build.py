"""Cloud Build. `CloudBuilds(fake)` adds it to a FakeVertex."""

import hashlib
import io
import re
import tarfile
import uuid

from google.cloud.devtools.cloudbuild_v1 import Build

from tests.fakes.vertex.api import as_plain_json, require


class CloudBuilds:
    """`run(files, arguments)` stands for the docker step, and returns the image's digest or raises a ValueError."""

    def __init__(self, fake, run=None):
        self._fake, self.run = fake, run or _check_context
        self.builds = {}
        builds = rf"/v1/projects/{fake.project}/locations/([\w-]+)/builds"
        fake.route_other("POST", builds, "CreateBuild", self._create)
        fake.route_other("GET", builds, "ListBuilds", self._list)
        fake.route_other("GET", rf"{builds}/([\w-]+)", "GetBuild", self._advance)
        fake.route_other("POST", rf"{builds}/([\w-]+):cancel", "CancelBuild", self._cancel)

    def _create(self, request):
        build = request.parse(Build)
        says_where = build.logs_bucket or build.options.logging.name in ("CLOUD_LOGGING_ONLY", "NONE")
        require(says_where or not build.service_account, "if 'build.service_account' is specified, say where logs go")
        require(re.fullmatch(r"(projects/[^/]+/serviceAccounts/[^/]+)?", build.service_account), "Invalid account.")
        require(all("$" not in word.replace("$$", "") for step in build.steps for word in step.args), "Unknown key.")
        require(all(re.fullmatch(r"\w[\w.-]{0,127}", tag) for tag in build.tags), "Invalid tag.")
        self._source(build)
        build.id, build.status = str(uuid.uuid4()), Build.Status.QUEUED
        build.name, build.log_url = f"locations/{request.groups[0]}", f"https://console.example/builds/{build.id}"
        self.builds[build.id] = build
        return {"name": f"operations/{build.id}", "metadata": {"build": as_plain_json(build)}}

    def _source(self, build):
        source = build.source.storage_source
        stored = self._fake.storage.buckets[source.bucket].get(source.object_)
        require(stored and source.generation in (0, stored.generation), "The source does not exist.")
        with tarfile.open(fileobj=io.BytesIO(stored.content), mode="r:gz") as archive:
            return {entry.name: archive.extractfile(entry).read() for entry in archive}

    def _list(self, request):
        [tag] = re.fullmatch(r'tags="(.+)"', request.query["filter"]).groups()
        found = [as_plain_json(build) for build in self.builds.values() if tag in build.tags]
        return {"builds": found} if found else {}

    def _advance(self, request):
        build = self.builds[request.groups[1]]
        if build.status == Build.Status.QUEUED:
            build.status = Build.Status.WORKING
        elif build.status == Build.Status.WORKING:
            [step] = build.steps
            try:
                digest = self.run(self._source(build), [word.replace("$$", "$") for word in step.args])
                built = [{"name": name, "digest": digest} for name in build.images if f"--tag={name}" in step.args]
                build.status, build.results = Build.Status.SUCCESS, {"images": built}
            except ValueError as error:
                build.status, build.failure_info = Build.Status.FAILURE, {"detail": str(error)}
        return as_plain_json(build)

    def _cancel(self, request):
        build = self.builds[request.groups[1]]
        build.status = Build.Status.CANCELLED
        return as_plain_json(build)


def _check_context(files, _arguments):
    for line in re.findall(r"^COPY (?!--)(.+) \S+$", files["Dockerfile"].decode(), re.MULTILINE):
        for source in line.split():
            if not any(re.match(rf"{source.replace('*', '[^/]*')}(/|$)", name) for name in files):
                raise ValueError(f"COPY failed: {source} is not in the build context")
    return f"sha256:{hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()}"
