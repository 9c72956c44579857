from typing import Optional

from kfp.dsl import Artifact, Input, Output

from opship.components.definition import component


@component
def build_kernels(
    kernels_digest: str,
    libraries: Output[Artifact],
    kernels: str = "",
    options: str = "{}",
    sources: Optional[Input[Artifact]] = None,
) -> None:
    """Compile C++ ops against the installed TensorFlow, and check the result.

    Args:
        kernels_digest: What `fingerprint` gave for the kernels and their options. Not checked for a `sources` artifact.
        libraries: A set of op libraries: the one built here, if there are sources, and opship's built-in one.
        kernels: A source file, a folder, an archive or a bare .so; a local path or a gs:// URI. Empty for none.
        options: A JSON object that adds to the kernels.toml beside the sources: lists named include_dirs, defines,
            flags, libraries and excludes.
        sources: The kernels as an artifact, instead of `kernels`.
    """
    from opship import storage
    from opship.components.build_kernels.building import build_library_set
    from opship.components.digests import content_of
    from opship.components.step import location, step
    from opship.library import LibrarySet

    with step("build_kernels") as scratch:
        digest = "" if sources else content_of(kernels_digest)
        build_library_set(scratch / "set", kernels=kernels, artifact=location(sources), options=options, digest=digest)
        storage.publish(scratch / "set", location(libraries), last=LibrarySet.FILE)
