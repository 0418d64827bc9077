"""NannyML's CBPE on its employment data, which this leaves in the folder that it is given. See expected.py."""

import json
import sys
import time
from pathlib import Path

import nannyml

METRICS = ["recall", "precision", "f1", "accuracy"]

reference, analysis, targets = nannyml.load_us_census_ma_employment_data()
start = time.perf_counter()
estimator = nannyml.CBPE(
    METRICS,
    y_pred="prediction",
    y_pred_proba="predicted_probability",
    y_true="employed",
    problem_type="classification_binary",
    chunker=nannyml.SizeBasedChunker(5_000, incomplete="keep"),
)
found = estimator.fit(reference).estimate(analysis).filter(period="analysis").to_df()
seconds = time.perf_counter() - start
for name, table in {"reference": reference, "analysis": analysis.assign(employed=targets["employed"])}.items():
    table = table[["employed", "prediction", "predicted_probability"]].rename(columns={"employed": "label"})
    table.to_parquet(Path(sys.argv[1]) / f"employment_{name}.parquet")
print(json.dumps([seconds, {name: found[name, "value"].tolist() for name in METRICS}]))
