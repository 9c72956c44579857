"""The digests that steps are cached by: an input's content, joined to the software that will read it."""


def pin(content: str, environment: str) -> str:
    return f"{content}.{environment[:16]}"


def content_of(pinned: str) -> str:
    """The half that a step checks against what it reads. The other half is there for the cache key alone."""
    return pinned.partition(".")[0]
