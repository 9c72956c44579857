"""Makes any connection beyond loopback fail. The tests put this folder on every child process's PYTHONPATH."""

import ipaddress
import sys


class BeyondLoopbackError(RuntimeError):
    """Not an OSError, so that no client retries it or takes it for being offline."""


def check_host(host):
    name = host.decode() if isinstance(host, bytes) else host
    if name in (None, "", "localhost"):
        return
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        address = None
    if address is None or not (address.is_loopback or address.is_unspecified):
        raise BeyondLoopbackError(f"Tests may connect to loopback only, not to {name}")


def audit(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        check_host(arguments[1][0])
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        check_host(arguments[0])


sys.addaudithook(audit)
