"""Python names, commands, components and pipelines: the checkout offers all that each release did."""

from concurrent.futures import ThreadPoolExecutor

from tests.promises.comparison import surface_breaks
from tests.promises.releases import CURRENT

ONE_OF_EACH_KIND = {
    "opship.load",
    "opship.OpshipError.fix",
    "opship.kernels.Resource.export_state",
    "opship.kernels.build().__fspath__",
    "opship.kernels.ops.layers.Lookup.table",
    "opship.kernels.ops.Counter as a subclass of opship.kernels.Resource",
    "opship.kernels.toolchain.build_instrumented",
    "opship.components.train",
    "opship.components.deploy_model.outputs['status']",
    "opship.pipelines.Resources.train_cpus",
    "opship.pipelines.build_and_train().outputs['bundle']",
    "opship schedule set",
    "python -m opship.images.serving",
}


def test_the_surface_has_only_grown(release):
    with ThreadPoolExecutor() as pool:
        released, current = pool.map(lambda one: one.program("surface.py", one.entry_point), (release, CURRENT))
    # A fault in reading the surface would hide the same names on both sides.
    assert released.keys() >= ONE_OF_EACH_KIND
    assert surface_breaks(released, current) == []
