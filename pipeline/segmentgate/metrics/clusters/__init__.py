"""The jackknife over buckets of clusters, which `designs/clustered.py` applies to a model."""
