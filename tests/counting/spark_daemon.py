"""Spark's own daemon for Python workers, less the work that it repeats for each task."""

import gc
import importlib
import sys

if __name__ == "__main__":
    # Each task would list Spark's archives again. The same packages are installed.
    sys.path[:] = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    sys.path_importer_cache.clear()
    for name in ("pandas", "pyarrow", "pyspark.worker"):
        importlib.import_module(name)
    gc.freeze()  # A worker collects garbage after each task.
    importlib.import_module("pyspark.daemon").manager()
