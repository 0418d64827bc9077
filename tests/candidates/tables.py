import polars as pl

FLOOR = [{"metric": "recall", "min": 0.8}]


def three_models():
    """m1 is the best overall and weak in b, m2 is good enough in both, and m3 in neither."""

    def found(in_a, in_b):
        return [1] * in_a + [0] * (900 - in_a) + [1] * in_b + [0] * (100 - in_b) + [0] * 100

    table = {"g": ["a"] * 900 + ["b"] * 100 + ["a"] * 100, "label": [1] * 1000 + [0] * 100}
    return pl.DataFrame(table | {"m1": found(890, 50), "m2": found(780, 85), "m3": found(500, 50)}).with_row_index("id")
