"""Large messages are read without copies, and mean what they mean to the library."""

import random

from google.protobuf.message import DecodeError

from opship.serving.codecs.tensor_protos import _parse_request
from opship.serving.messages import RequestError
from opship.serving.protos import protos


def field(number, content):
    """A field of bytes, with its size in three bytes whether it needs them or not."""
    size = len(content)
    return bytes([number << 3 | 2, size & 0x7F | 0x80, size >> 7 & 0x7F | 0x80, size >> 14]) + content


def test_a_request_reads_as_the_library_reads_it_whatever_is_repeated_left_out_or_cut_short():
    chance, views, refused = random.Random(0), 0, 0

    def some(*makers):
        return b"".join(chance.choice(makers)() for _ in range(chance.randint(1, 4)))

    def tensor():
        content = lambda: field(4, chance.randbytes(1) * chance.choice([0, 8, 70_000, 70_000]))  # noqa: E731
        return some(content, content, lambda: b"\x08\x01", lambda: field(5, bytes(8)), lambda: b"\x2d\0\0\0\0")

    def entry():
        return some(lambda: field(1, chance.choice([b"a", b"b"])), lambda: field(2, tensor()))

    for _ in range(500):
        body = some(lambda: field(2, entry()), lambda: field(1, field(1, b"model")))[: chance.choice([None] * 9 + [-1])]
        try:
            whole = protos.PredictRequest.FromString(body)
            expected = (
                whole.model_spec,
                {k: (t.dtype, t.float_val[:], t.tensor_content) for k, t in whole.inputs.items()},
            )
        except DecodeError:
            expected, refused = None, refused + 1
        try:
            request, given = _parse_request(body)
            found = request.model_spec, {k: (t.dtype, t.float_val[:], bytes(view)) for k, (t, view) in given.items()}
            views += any(isinstance(view, memoryview) for _, view in given.values())
        except RequestError:
            found = None
        assert found == expected
    assert min(views, refused) > 10
