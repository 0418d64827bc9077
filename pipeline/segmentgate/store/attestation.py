"""attestation.json: an in-toto statement about the model and the run's other files.

It holds the manifest's digest, and the manifest holds that of its predicate, so neither can be edited alone.
Only the standard library is used, so that `verify` starts at once.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

ATTESTATION = "attestation.json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:segmentgate:verdict:v1"
START = f'{{\n "_type": "{STATEMENT_TYPE}",\n "predicateType": "{PREDICATE_TYPE}"'.encode()


def statement(predicate: Mapping[str, Any], digests: Mapping[str, str]) -> bytes:
    """`digests` has each file's SHA-256. The model is the first subject."""
    model = predicate["model"]
    named = [*([(model["name"], model["sha256"])] if model else []), *sorted(digests.items())]
    subjects = [{"name": name, "digest": {"sha256": digest}} for name, digest in named]
    document = {"_type": STATEMENT_TYPE, "predicateType": PREDICATE_TYPE, "subject": subjects, "predicate": predicate}
    return json.dumps(document, indent=1).encode() + b"\n"


def predicate_sha256(predicate: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(predicate).encode()).hexdigest()
