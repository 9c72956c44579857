"""The prediction server. It imports nothing of opship's but `core`.

    fronts       server > fronts > transports > protocols > versions > workers.pool   queues, without TensorFlow
    fork server  workers.preload                                                      imports TensorFlow once
    workers      workers.worker > codecs                                              one a core for each version

It offers `serve`, and for programs that check a model, a server in a child process and a client that replays answers.
"""

from typing import TYPE_CHECKING

from opship.core.lazy import lazy_imports

if TYPE_CHECKING:
    from opship.serving.client import (
        largest_message as largest_message,
        parse_reply as parse_reply,
        replay as replay,
        request_body as request_body,
        transcriber as transcriber,
    )
    from opship.serving.codecs.calls import input_names as input_names
    from opship.serving.codecs.tensors import tensor_to_json as tensor_to_json
    from opship.serving.flags import flag_parser as flag_parser, read_flags as read_flags
    from opship.serving.logs import event as event, log_as_json as log_as_json
    from opship.serving.messages import Record as Record, RequestError as RequestError
    from opship.serving.process import running_server as running_server
    from opship.serving.server import serve as serve
    from opship.serving.settings import ServerSettings as ServerSettings, names_a_model as names_a_model
    from opship.serving.versions.policy import Source as Source
    from opship.serving.workers.batcher import refusing_nan_answers as refusing_nan_answers
else:
    __getattr__ = lazy_imports(__name__)
