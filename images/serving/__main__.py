"""The serving image's entry point."""

import argparse
import logging
import os
import sys

from opship.errors import OpshipError, UsageError, as_opship_error
from opship.serving import LOOPBACK, ServerSettings, event, log_as_json, serve


def main() -> int:
    parser = argparse.ArgumentParser("python -m opship.images.serving", description="Serve a bundle or a SavedModel.")
    parser.add_argument("location", nargs="?", help="a folder or a gs:// URI (default: AIP_STORAGE_URI)")
    parser.add_argument("--host", help=f"the address to listen on (default: {LOOPBACK})")
    parser.add_argument("--port", type=int, help="0 for any free one (default: AIP_HTTP_PORT, or 8080)")
    parser.add_argument("--parent", type=int, metavar="PID", help="exit when this process is no longer the parent")
    given = parser.parse_args()
    log_as_json()
    try:
        serve(
            ServerSettings.read(os.environ, location=given.location, host=given.host, port=given.port),
            parent=given.parent,
        )
    except Exception as error:
        unforeseen = not isinstance(error, OpshipError)
        logging.getLogger("opship").critical("%s", as_opship_error(error), exc_info=unforeseen, extra=event("fatal"))
        return 2 if isinstance(error, UsageError) else 1
    return 0


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    os._exit(status)  # An ordinary exit would wait for the threads of a download that is no longer wanted.
