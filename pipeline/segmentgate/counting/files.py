"""The file in which a run keeps each statistic. It imports nothing, so that a folder is cleared at once."""

STORED = {
    "confusion": "counts.parquet",
    "scores": "scores.parquet",
    "predicted_scores": "predicted_scores.parquet",
    "losses": "losses.parquet",
    "class_scores": "class_scores.parquet",
    "ranks": "ranks.parquet",
    "areas": "areas.parquet",
    "operating_points": "operating_points.parquet",
    "members": "members.parquet",
    "strata": "strata.parquet",
    "clusters": "clusters.parquet",
    "cluster_scores": "cluster_scores.parquet",
    "cluster_losses": "cluster_losses.parquet",
    "cluster_class_scores": "cluster_class_scores.parquet",
    "cluster_ranks": "cluster_ranks.parquet",
    "cluster_members": "cluster_members.parquet",
}
