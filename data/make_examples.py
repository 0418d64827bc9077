"""Make the example tables in this folder. It needs the `dev` extra.

python data/make_examples.py path/to/adult.data path/to/adult.test
"""

import argparse
from pathlib import Path

import polars as pl
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

HERE = Path(__file__).parent
ADULT_COLUMNS = [
    *("age", "workclass", "weight", "education", "education_years", "marital_status", "occupation", "relationship"),
    *("race", "sex", "capital_gain", "capital_loss", "hours_per_week", "country", "income"),
]
# The models see neither sex nor race.
FEATURES = [name for name in ADULT_COLUMNS if name not in ("weight", "education", "race", "sex", "income")]
WEAK_FEATURES = ["age", "education_years", "hours_per_week", "capital_gain"]


def read_adult(path: Path) -> pl.DataFrame:
    # adult.test opens with a comment, and ends each label with a full stop.
    rows = [line.rstrip(".").split(", ") for line in path.read_text().splitlines() if line.count(",") == 14]
    table = pl.DataFrame(rows, ADULT_COLUMNS, orient="row")
    numbers = pl.col("weight", "capital_loss", *WEAK_FEATURES).cast(pl.Int32)
    return table.with_columns(numbers, label=(pl.col("income") == ">50K").cast(pl.Int8))


def adult(train_path: Path, test_path: Path) -> pl.DataFrame:
    train, test = read_adult(train_path), read_adult(test_path)
    features = pl.concat([train, test]).select(FEATURES).to_dummies(pl.selectors.string()).to_numpy()
    model = HistGradientBoostingClassifier(random_state=0).fit(features[: train.height], train["label"])
    score = pl.Series(model.predict_proba(features[train.height :])[:, 1]).round(4)
    weaker = make_pipeline(StandardScaler(), LogisticRegression()).fit(train[WEAK_FEATURES].to_numpy(), train["label"])
    return test.select(
        "label",
        score.alias("score"),
        (score >= 0.5).cast(pl.Int8).alias("prediction"),
        pl.Series("baseline", weaker.predict(test[WEAK_FEATURES].to_numpy()), pl.Int8),
        *("weight", "sex", "race", "age", "education", "marital_status"),
    )


def from_counts(tn: int, fp: int, fn: int, tp: int) -> pl.DataFrame:
    pairs = [(0, 0)] * tn + [(0, 1)] * fp + [(1, 0)] * fn + [(1, 1)] * tp
    return pl.DataFrame(pairs, {"label": pl.Int8, "prediction": pl.Int8}, orient="row")


def digits() -> pl.DataFrame:
    images, digit = load_digits(return_X_y=True)
    train, test, train_labels, labels = train_test_split(images, digit == 9, test_size=0.25, random_state=666)
    model = LogisticRegression().fit(train, train_labels)
    return pl.DataFrame({"label": labels, "prediction": model.predict(test)}).cast(pl.Int8)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Make the example tables.")
    parser.add_argument("adult_data", type=Path)
    parser.add_argument("adult_test", type=Path)
    paths = parser.parse_args()
    tables = {
        "adult": adult(paths.adult_data, paths.adult_test),
        "screening": from_counts(tn=9978, fp=12, fn=2, tp=8),
        "all_healthy": from_counts(tn=9990, fp=0, fn=10, tp=0),
        "digits": digits(),
    }
    for name, table in tables.items():
        table.write_parquet(HERE / f"{name}.parquet")
