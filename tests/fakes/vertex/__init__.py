"""A stateful Vertex AI REST API on loopback, which enforces the documented rules and injects faults."""

from tests.fakes.vertex.server import FakeVertex

__all__ = ["FakeVertex"]
