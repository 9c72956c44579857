import re
import selectors

import psutil
import pytest

from opship.serving.process import running_server
from tests.bundles import scaling_bundle
from tests.serving.support import TIMEOUT, connect, metric, post_bytes

CONNECTIONS = 50
REQUEST = post_bytes(b'{"instances": [[NUMBERS, 0]]}').replace(b"NUMBERS", b"%7d")
ANSWER = re.compile(rb'HTTP/1.1 200 .*\r\n\r\n\{"predictions":\[\[(\d+)\.0,0\.0\]\]\}', re.DOTALL)


def load(url, count):
    """Send `count` different requests on new connections, and check that each gets its own answer."""
    numbers, answered = iter(range(count)), 0
    with selectors.DefaultSelector() as selector:
        asked = {connect(url): next(numbers) for _ in range(CONNECTIONS)}
        for connection, number in asked.items():
            connection.sendall(REQUEST % number)
            selector.register(connection, selectors.EVENT_READ)
        while answered < count:
            ready = selector.select(TIMEOUT)
            assert ready
            for key, _ in ready:
                connection = key.fileobj
                assert int(ANSWER.fullmatch(connection.recv(1000))[1]) == 2 * asked[connection]
                answered += 1
                if (number := next(numbers, None)) is not None:
                    asked[connection] = number
                    connection.sendall(REQUEST % number)
    for connection in asked:
        connection.close()


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_a_million_requests_leave_memory_flat_with_no_error():
    with running_server(scaling_bundle().path) as server:
        family = [front := psutil.Process(server.process.pid), *front.children(recursive=True)]
        sizes = []
        for _ in range(100):
            load(server.url, 10_000)
            sizes.append(sum(process.memory_info().rss for process in family))
        assert metric(server, "opship_requests_total") == 1_000_000
        assert metric(server, "opship_workers_lost_total") == 0
    print(f"Resident memory grew by {(sizes[-1] - sizes[9]) / 1e6:.2f} MB over the last 900,000 requests.")
    # A leak of one small object a request would take ten times as much.
    assert sizes[-1] - sizes[9] < 3 * 2**20
