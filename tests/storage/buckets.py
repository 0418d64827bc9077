"""moto's S3 on loopback, behind a door that notes requests and can delay, refuse or cut them."""

import logging
import os
import time
from contextlib import contextmanager
from threading import Lock, Thread
from unittest.mock import patch

import boto3
from moto.server import create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

SECRETS = {"ACCESS_KEY_ID": "dummy-key-id", "SECRET_ACCESS_KEY": "dummy-secret-key", "SESSION_TOKEN": "dummy-token"}


def answer(status, code):
    """As S3 does, it repeats the credentials."""
    return Response(f"<Error><Code>{code}</Code><Message>{' '.join(SECRETS.values())}</Message></Error>", status)


class Door:
    def __init__(self):
        self.store = create_backend_app("s3")
        self.requests = []
        self.delay = 0
        # Takes the request and what answers it, and returns a response to send in place of that, or None.
        self.fault = None
        # moto checks a write's condition and then writes, where S3 does both at once.
        self.one_at_a_time = Lock()

    def __call__(self, environ, start_response):
        request, fault = Request(environ), self.fault

        def serve():
            with self.one_at_a_time:
                return Response.from_app(self.store, environ, buffered=True)

        self.requests.append((request.method, request.path, "list-type" in request.args))
        time.sleep(self.delay)
        return ((fault and fault(request, serve)) or serve())(environ, start_response)


@contextmanager
def serving():
    """The door, with `client` for a look behind it. The environment names only this server, for metadata too."""
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    door = Door()
    server = make_server("127.0.0.1", 0, door, threaded=True)
    Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    settings = SECRETS | dict.fromkeys(("ENDPOINT_URL", "METADATA_ENDPOINT", "EC2_METADATA_SERVICE_ENDPOINT"), address)
    settings |= dict.fromkeys(("CONFIG_FILE", "SHARED_CREDENTIALS_FILE"), os.devnull)
    settings |= {"REGION": "us-east-1", "DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    try:
        with patch.dict(os.environ, others | {f"AWS_{name}": value for name, value in settings.items()}, clear=True):
            door.client = boto3.client("s3")
            yield door
    finally:
        server.shutdown()
