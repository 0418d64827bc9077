"""Rows with an identity. Repeats are found and second tables joined here, and nothing later knows of it.

Every table is parted by a hash of the id, so that each part can be matched by itself: in bounded memory on one
machine, or on Spark's executors. The hash only chooses the part. Ids are compared by value.
"""
