"""The digests that steps are cached by: an input's content, joined to all else that may make a cached result stale."""


def pin(content: str, context: str) -> str:
    return f"{content}.{context[:16]}"


def content_of(pinned: str) -> str:
    """The half that a step checks against what it reads. The other half is there for the cache key alone."""
    return pinned.partition(".")[0]
