"""Bundles with real manifests and recordings but no model, and both targets set up to serve them in no time."""

import random
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from opship.core.digests import folder_digests
from opship.core.formats.answers import Example, write_example
from opship.core.formats.bundle import (
    EXTRAS,
    BundleManifest,
    Provenance,
    Recording,
    Signature,
    TensorInfo,
    Tolerance,
    open_bundle,
)
from opship.core.parameters import DeploymentParameters
from opship.platforms.vertex.clients import Vertex
from opship.platforms.vertex.endpoints.target import VertexTarget
from opship.release.local import LocalTarget
from opship.release.target import Candidate
from tests.fakes.storage import FakeStorage
from tests.fakes.vertex import FakeVertex
from tests.fakes.vertex.clock import SimulatedClock
from tests.fakes.vertex.containers import StandIn

NAME = "digits"
RELEASE_ROOT = "gs://a-bucket/releases"
IMAGE = f"us-central1-docker.pkg.dev/a-project/opship/serving@sha256:{'a' * 64}"
PATCHED_IMAGE = IMAGE.replace("a" * 64, "b" * 64)
PART_BYTES = 200_000
FIRST_ROW = {"instances": [[1.0, 2.0]]}


def serving(**parameters):
    """A large canary is found in few requests."""
    return DeploymentParameters(**{"serving_image": IMAGE, "canary_percent": 50} | parameters)


SERVING = serving()


def toy_bundle(folder, factor, *, changes_state=False, repeats=1, **manifest):
    """Records `y = factor * x`."""
    x, file = np.array([[1, 2], [3, 4]] * repeats, np.float32), f"{EXTRAS}/answers.npz"
    write_example(folder / file, Example({"x": x}, {"y": x * factor}))
    (folder / "saved_model.pb").write_text(f"times {factor}")
    tensor = TensorInfo(dtype="float32", shape=[None, 2])
    signature = Signature(
        inputs={"x": tensor},
        outputs={"y": tensor},
        rows_independent=True,
        changes_state=changes_state,
        recording=Recording(file=file, input_shapes={"x": list(x.shape)}, tolerances={"y": Tolerance()}),
    )
    BundleManifest(
        opship_version="0",
        tensorflow_version="0",
        signatures={"serving_default": signature},
        provenance=Provenance(inputs_digest=f"inputs-{factor}"),
        files=folder_digests(folder),
        **manifest,
    ).write(folder)
    return open_bundle(folder)


def bundle_of_parts(folder, factor, *seeds):
    """With a large file for each seed."""
    (folder / "assets").mkdir(parents=True)
    for number, seed in enumerate(seeds):
        (folder / f"assets/part-{number}").write_bytes(random.Random(seed).randbytes(PART_BYTES))
    return toy_bundle(folder, factor)


def release(target, bundle, settings=SERVING, **candidate):
    return target.release(Candidate(bundle, **candidate), settings)


def factor_served(target):
    return target.predict(FIRST_ROW)["predictions"][0][0]


class Wrong(StandIn):
    def answer(self, request):
        return {"predictions": [[-1.0, -1.0]] * len(request["instances"])}


def local_target(root, stand_in=StandIn, endpoint=NAME):
    @contextmanager
    def start(location, digest, _environment):
        yield SimpleNamespace(predict=stand_in(open_bundle(Path(location), digest=digest)).answer)

    return LocalTarget(root, endpoint, start)


def vertex_target(fake, clock=None, endpoint=NAME):
    return VertexTarget(Vertex(fake.project, fake.region, clock or fake.clock), endpoint, RELEASE_ROOT)


@contextmanager
def fake_cloud(**options):
    """Storage and Vertex AI, in simulated time and with stand-in containers unless `options` say otherwise."""
    with (
        FakeStorage("a-bucket") as storage,
        pytest.MonkeyPatch.context() as patch,
        FakeVertex(storage, **{"clock": SimulatedClock(), "container": StandIn.reading(storage), **options}) as fake,
    ):
        for name, value in fake.environment.items():
            patch.setenv(name, value)
        yield fake


def watch_traffic(fake, *, broken=()):
    """From now on, after every API call: traffic totals 100, and a `broken` version has at most the canary's."""

    def check():
        traffic = fake.endpoints.traffic(NAME)
        assert sum(traffic.values()) == 100, traffic
        assert sum(traffic.get(version, 0) for version in broken) <= SERVING.canary_percent, traffic

    fake.after_each_call = check


def assert_settled(fake, bundle, *, versions):
    """One endpoint with one deployment, of `bundle`; no duplicate version; nothing left over or still to happen."""
    assert not fake.operations.running
    assert list(fake.endpoints.by_id) == list(fake.models.versions) == [NAME]
    endpoint = fake.endpoints.by_id[NAME]
    [deployed] = endpoint.deployed_models
    assert dict(endpoint.traffic_split) == {deployed.id: 100}
    assert fake.endpoints.containers[NAME, deployed.id].digest == bundle.digest
    assert fake.models.resolve(f"{NAME}@default").version_id == deployed.model_version_id
    assert len(fake.models.versions[NAME]) == versions
    assert not [label for label in endpoint.labels if label.startswith("opship-")]
