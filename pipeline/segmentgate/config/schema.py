"""The JSON Schema of config.yaml, for editors."""

from typing import Any

from segmentgate.config.model import Config


def config_schema() -> dict[str, Any]:
    schema = Config.model_json_schema()
    checks = schema["properties"]["checks"]
    checks["items"] = {"anyOf": [checks["items"], {"type": "string", "description": "A policy file."}]}
    expectations = schema["properties"]["data_checks"]
    expectations["items"] = {"anyOf": [expectations["items"], {"type": "string", "description": "A saved suite."}]}
    schema["$defs"]["DataCheck"]["properties"]["severity"]["enum"] += ["critical", "info"]
    # A doubt's name alone accepts it everywhere.
    acceptance = schema["$defs"]["Acceptance"]
    schema["$defs"]["Acceptance"] = {"anyOf": [acceptance["properties"]["doubt"], acceptance]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "segmentgate config"}
