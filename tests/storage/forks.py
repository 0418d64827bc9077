"""Runs the command in forks of one process that has paid for the imports, each with a fault of its own.

Nothing here may run a Polars query before forking: its threads would not survive the fork.
"""

import ctypes
import json
import os
import resource
import signal
import subprocess
import sys
import time
from fnmatch import fnmatch

from tests.support import ROOT, Outcome


class Forks:
    """The test's end of the conversation."""

    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.server = subprocess.Popen([sys.executable, "-m", __name__], cwd=ROOT, text=True, **pipes)

    def together(self, *requests):
        """Start a process for each request in the working folder, and wait for them all."""
        print(json.dumps([os.getcwd(), requests]), file=self.server.stdin, flush=True)
        return [Outcome(*ending) for ending in json.loads(self.server.stdout.readline())]

    def command(self, *arguments, **faults):
        return self.together({"arguments": arguments, **faults})[0]

    def close(self):
        self.server.communicate()


def _on(event, pattern, act):
    """Act just before a file that matches is renamed to, removed or opened."""

    def hook(name, details):
        if name == event and fnmatch(str(details[1 if event == "os.rename" else 0]), pattern):
            act()

    sys.addaudithook(hook)


def _obey_permissions():
    """Root gives up its capabilities, and is then the files' owner and no more."""
    if os.geteuid() == 0:
        header, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, none) == 0


def _child(arguments, kill=None, interrupt=None, pause=None, file_limit=None, unprivileged=False):
    from segmentgate.cli.main import main

    if kill:
        _on(*kill, lambda: os.kill(os.getpid(), signal.SIGKILL))
    if interrupt:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _on(*interrupt, lambda: signal.raise_signal(signal.SIGINT))
    if pause:
        _on(*pause, lambda: time.sleep(0.3))
    if file_limit is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    if unprivileged:
        _obey_permissions()
    signal.alarm(120)
    sys.argv = ["segmentgate", *arguments]
    try:
        main()
    except SystemExit as ending:
        return ending.code


def _start(request):
    streams = os.pipe(), os.pipe()
    if pid := os.fork():
        for _, write in streams:
            os.close(write)
        return pid, [read for read, _ in streams]
    code = 70
    try:
        for number, (_, write) in enumerate(streams, 1):
            os.dup2(write, number)
        code = _child(**request)
    finally:
        os._exit(code)


def _finish(pid, streams):
    texts = []
    for number in streams:
        with open(number) as stream:
            texts.append(stream.read())
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), *texts


def _serve():
    sys.modules["pyspark"] = None
    import segmentgate.cli.main
    import segmentgate.stages  # noqa: F401
    from segmentgate.gate.expectations import load

    load()
    for line in sys.stdin:
        folder, requests = json.loads(line)
        os.chdir(folder)
        children = [_start(request) for request in requests]
        print(json.dumps([_finish(*child) for child in children]), flush=True)


if __name__ == "__main__":
    _serve()
