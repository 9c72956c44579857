"""The other workers, and the ways to exchange tensors with them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import tensorflow as tf

from opship.core.errors import OpshipError, tensorflow_cause
from opship.training.distributed.cluster import LOST_PEER

# Far above the keys that the strategy counts up from 1.
_FIRST_KEY = 1 << 24


class Peers:
    """The link to the other workers. Make it before TensorFlow runs anything; it waits until all have started."""

    def __init__(self, rank: int, size: int) -> None:
        self.rank, self.size = rank, size
        self._strategy = tf.distribute.MultiWorkerMirroredStrategy()
        self._message_keys = count(_FIRST_KEY)

    def add_up(self, tensors: Sequence[Any]) -> list[Any]:
        """Return each tensor's sum over the workers, in one exchange for each dtype."""
        sums = list(tensors)
        for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
            places = [place for place, tensor in enumerate(tensors) if tensor.dtype == dtype]
            flat = tf.concat([tf.reshape(tensors[place], [-1]) for place in places], 0)
            total = self._strategy.reduce("SUM", self._own(flat), axis=None)
            for place, part in zip(places, tf.split(total, [tf.size(tensors[at]) for at in places]), strict=True):
                sums[place] = tf.ensure_shape(tf.reshape(part, tf.shape(tensors[place])), tensors[place].shape)
        return sums

    def collect(self, tensors: Sequence[Any]) -> list[list[Any]]:
        """Return each worker's tensors, in the workers' order. They may be of any dtype, and differ in their sizes."""
        words = _as_words(tensors)
        mine = tf.concat([tf.shape(words, tf.int64), words], 0)
        gathered, end, collected = self._strategy.gather(self._own(mine), axis=0), tf.constant(0, tf.int64), []
        for rank in range(self.size):
            start, end = end + 1, end + 1 + gathered[end]
            parsed = _from_words(gathered[start:end], [one.dtype for one in tensors]) if rank != self.rank else []
            # Its own stay as they are, so that a gradient reaches them.
            collected.append(list(map(tf.ensure_shape, parsed, (one.shape for one in tensors))) or list(tensors))
        return collected

    def wait_for_all(self) -> None:
        """Return once every worker has called this."""
        self.add_up([tf.constant(0.0)])

    def send_to_all(self, header: dict[str, Any], arrays: Sequence[Any] = ()) -> None:
        """Send a JSON header and some arrays from the chief to the others, which pass them on in a tree."""
        tensors = list(map(tf.convert_to_tensor, arrays))
        words = _as_words([tf.constant(json.dumps([header, [one.dtype.name for one in tensors]])), *tensors])
        for tensor in (tf.shape(words, tf.int64), words):
            with tf.device("CPU"):
                tf.raw_ops.CollectiveBcastSendV2(input=tensor, **self._next_keys())

    def receive(self) -> tuple[dict[str, Any], list[Any]]:
        """Wait for the chief's next message, and return its header and its tensors."""
        with tf.device("CPU"):
            size = tf.raw_ops.CollectiveBcastRecvV2(shape=[1], T=tf.int64, **self._next_keys())
            words = tf.raw_ops.CollectiveBcastRecvV2(shape=size, T=tf.int64, **self._next_keys())
        header, dtypes = json.loads(_from_words(words, [tf.string])[0].numpy())
        return header, _from_words(words, [tf.string, *dtypes])[1:]

    def _next_keys(self) -> dict[str, int]:
        return {"group_size": self.size, "group_key": _FIRST_KEY, "instance_key": next(self._message_keys)}

    def _own(self, tensor: Any) -> Any:
        return self._strategy.experimental_distribute_values_from_function(lambda _: tensor)


@contextmanager
def explaining_lost_peers() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        if isinstance(error, tf.errors.UnavailableError) or "ollective ops is aborted" in error.message:
            raise OpshipError(f"{LOST_PEER}. {tensorflow_cause(error)}") from error
        raise


def _as_words(tensors: Sequence[Any]) -> Any:
    """Pack tensors as int64 values, since collectives carry only numbers. The first counts the others' bytes."""
    content = tf.io.serialize_tensor(tf.stack([tf.io.serialize_tensor(tensor) for tensor in tensors]))
    length = tf.strings.length(content)
    padded = tf.strings.join([content, tf.strings.substr(" " * 8, 0, -length % 8)])
    return tf.concat([[tf.cast(length, tf.int64)], tf.io.decode_raw(padded, tf.int64)], 0)


def _from_words(words: Any, dtypes: Sequence[Any]) -> list[Any]:
    """Unpack what `_as_words` packed."""
    # There is no op that turns numbers into their bytes, but a serialized tensor ends with them.
    serialized, size = tf.io.serialize_tensor(words[1:]), 8 * (tf.size(words) - 1)
    content = tf.strings.substr(serialized, tf.strings.length(serialized) - size, tf.cast(words[0], tf.int32))
    parts = tf.io.parse_tensor(content, tf.string)
    return [tf.io.parse_tensor(parts[at], tf.as_dtype(dtype)) for at, dtype in enumerate(dtypes)]
