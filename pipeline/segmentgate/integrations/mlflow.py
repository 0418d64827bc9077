"""Logging a result to MLflow. Its own settings say where."""

import json
import os
import sys
import time
from pathlib import Path, PurePosixPath

from segmentgate.errors import InputError
from segmentgate.gate.assessment import Assessment
from segmentgate.integrations.tracked import PREFIX, VERDICT_TAG, tracked
from segmentgate.store.folder import RUN_FILES


def require_mlflow() -> None:
    if "mlflow" not in sys.modules:  # A program that has imported it has made its own choice.
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    try:
        from mlflow import MlflowClient  # noqa: F401
    except ImportError as error:
        raise InputError(
            f"MLflow could not be imported ({error}). Install it with `pip install 'segmentgate[mlflow]'`."
        ) from None


def log(result: Assessment, folder: Path) -> str:
    """With the reports in `folder`. Returns the id of MLflow's run, which is ended only if it was started here."""
    import mlflow

    active = mlflow.active_run()
    # `start_run` would take over the run that the environment names, and end it.
    if run_id := (active.info.run_id if active else os.getenv("MLFLOW_RUN_ID")):
        _log_to(run_id, result, folder)
    else:
        with mlflow.start_run(run_name=result.run.id) as started:
            run_id = started.info.run_id
            _log_to(run_id, result, folder)
    return str(run_id)


def _log_to(run_id: str, result: Assessment, folder: Path) -> None:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, RunTag

    client, found, now = MlflowClient(), tracked(result), int(1000 * time.time())
    # The verdict comes last, so that a run logged in part never shows one, not even an earlier result's.
    client.set_tag(run_id, VERDICT_TAG, "incomplete", synchronous=True)
    client.log_batch(
        run_id,
        metrics=[Metric(name, value, now, 0) for name, value in found.metrics.items()],
        tags=[RunTag(key, value) for key, value in found.tags.items() if key != VERDICT_TAG],
        synchronous=True,
    )
    # After the metrics, since the artifacts' store is another service and may fail alone.
    for name in RUN_FILES:
        if (folder / name).is_file():
            client.log_artifact(run_id, str(folder / name), str(PurePosixPath(PREFIX, name).parent))
    client.log_text(run_id, json.dumps(found.legend, indent=1), f"{PREFIX}/metric_names.json")
    client.set_tag(run_id, VERDICT_TAG, result.verdict, synchronous=True)
