"""A monitored run whose output and history are in a bucket.

moto takes far longer to list than S3 does, on the cores that are being timed, so a dictionary stands in for the store.
"""

import hashlib
import shutil
from datetime import timedelta
from urllib.parse import unquote

from werkzeug.wrappers import Request, Response

from tests.benchmarks.history import DAILY, FIRST, PLACE, entries, table
from tests.benchmarks.timing import command, in_turn, row
from tests.storage.buckets import serving

PAGE = 1000
MODIFIED = "<LastModified>2026-01-01T00:00:00Z</LastModified>"


class Dictionary:
    def __init__(self):
        self.objects = {}

    def put(self, key, body):
        self.objects[key] = body, f'"{hashlib.md5(body).hexdigest()}"'

    @Request.application
    def __call__(self, request):
        key = request.path.removeprefix("/runs").lstrip("/")
        body, tag = self.objects.get(key, (None, None))
        if "list-type" in request.args:
            return self.listing(request.args)
        if request.method == "GET":
            return Response(body, 404 if body is None else 200, {"ETag": tag})
        if request.method == "DELETE":
            self.objects.pop(key, None)
            return Response(status=204)
        source = unquote(request.headers.get("x-amz-copy-source", "")).removeprefix("runs/")
        self.put(key, self.objects[source][0] if source else request.get_data())
        return Response(headers={"ETag": self.objects[key][1]})

    def listing(self, asked):
        prefix, start = asked.get("prefix", ""), int(asked.get("continuation-token", 0))
        keys = [key for key in self.objects if key.startswith(prefix)]
        if "delimiter" in asked:
            keys = {prefix + "".join(key.removeprefix(prefix).partition("/")[:2]) for key in keys}
        items = [self.item(key) for key in sorted(keys)[start : start + PAGE]]
        if start + PAGE < len(keys):
            items.append(f"<NextContinuationToken>{start + PAGE}</NextContinuationToken>")
        return Response(f"<ListBucketResult>{''.join(items)}</ListBucketResult>")

    def item(self, key):
        if key.endswith("/"):
            return f"<CommonPrefixes><Prefix>{key}</Prefix></CommonPrefixes>"
        body, tag = self.objects[key]
        return f"<Contents><Key>{key}</Key><Size>{len(body)}</Size><ETag>{tag}</ETag>{MODIFIED}</Contents>"


def in_a_bucket(rounds):
    shutil.rmtree(PLACE, ignore_errors=True)
    path, settings = table(1), {"evidence": {"decide_by": "interval", "allow": ["uncertain", "undefined"]}}
    store = Dictionary()
    for folder in entries(path, 1000, history="unused", **settings):
        for file in folder.iterdir():
            store.put(f"history/{folder.name}/{file.name}", file.read_bytes())
        for number in range(14 - len(list(folder.iterdir()))):  # A real entry has so many files to list.
            store.put(f"history/{folder.name}/report-{number}", b"")
    settings |= DAILY | {"window": {"column": "day", "days": 1, "lag_days": 1000}, "monitor": {}}
    flags = ("run", "--as-of", FIRST + timedelta(1000), "--run-id", "today")
    remote = command(path, *flags, history="s3://runs/history", output="s3://runs/output", **settings)
    local = command(path, *flags, history=str(PLACE / "entries"), **settings)
    with serving() as door:
        door.store = store
        remote()  # The first night writes the index.
        door.delay = 0.03
        door.requests.clear()
        ours, theirs = in_turn(remote, local, rounds=rounds)
    work = f"a monitored run, 1,000 entries behind it, in a bucket ({len(door.requests) // rounds} requests of 30 ms)"
    row(f"{work} / on the disk", ours.seconds, theirs.seconds, 1.5)


PARTS = [in_a_bucket]
