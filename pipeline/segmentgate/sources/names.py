"""What the name of a file or folder says of it, going by the habits of those who write tables."""

import re

# How BigQuery, Beam and Redshift number their parts after the ending.
_SHARD = r"([-_]?000\d{9}|-\d{5}-of-\d{5}|\d{4}_part_\d+)?"
COMPRESSION = re.compile(r"\.(gzip|gz|bz2|snappy|zst|zstd|lz4|br|brotli)$", re.IGNORECASE)
TEXT = re.compile(rf"\.(csv|tsv|tab|psv){_SHARD}(\.(gz|bz2|zst))?$", re.IGNORECASE)
PLAIN_TEXT = re.compile(r"\.(txt|dat)(\.(gz|bz2|zst))?$", re.IGNORECASE)
JSON_LINES = re.compile(r"\.(jsonl|ndjson)(\.gz)?$", re.IGNORECASE)
# JSON Lines too, unless the folder holds another table: SageMaker's and Spark's output, and rarer compressions.
JSON_PART = re.compile(
    rf"(\.(jsonl|ndjson){_SHARD}(\.out)?|\.json\.out|^part-.*\.json)(\.(gz|bz2|zst))?$", re.IGNORECASE
)
WORKBOOK = re.compile(r"\.xls[xm]$", re.IGNORECASE)
# Excel keeps this beside a workbook that is open.
WORKBOOK_LOCK = "~$"
ICEBERG_METADATA = re.compile(r"\.metadata\.json$")
# Spark writes its first part even if that has no rows, and JSON has no header to put in it.
MAY_BE_EMPTY = re.compile(r"part-00000-[\w.-]+\.json")
JSON = re.compile(r"\.json(\.(gz|bz2|zst))?$", re.IGNORECASE)
# Spark ends a part in .c000 where its format adds no ending, and Hive and Athena give none at all.
PARQUET = re.compile(
    rf"\.(parquet|parq|pq|pqt|c\d{{3}}){_SHARD}(\.(gzip|gz|snappy|zst|zstd|lz4|br|brotli))?$|^[^.]+$", re.IGNORECASE
)
NO_TABLE = re.compile(r"README|LICENSE|SUCCESS|.*_\$folder\$")
OTHER_TABLE = re.compile(
    r"\.(xlsb?|ods|numbers|orc|avro|feather|arrow|ipc|pkl|pickle|h5|sav|dta|rds|zip|xz|db)(\.gz)?$",
    re.IGNORECASE,
)
# Text in a compression that is not read or still being copied, or a part of a job's output in some other format.
LIKELY_ROWS = re.compile(
    r"\.(csv|tsv|jsonl|ndjson)(\.gz)?\.(bz2|zst|out|part|partial|crdownload|_COPYING_)$|"
    r"\.(csv|tsv|jsonl|ndjson)\.(gzip|zstd|lz4|snappy|deflate|br|\d+)$|^part-\d.*(?<!\.md5)(?<!\.crc)$"
)

# Beam and Hugging Face say in each part's name how many there are.
ONE_OF_MANY = re.compile(r"(.*-)(\d{5})(-of-(\d{5})(?!\d)[^/]*)")

# Where Snowflake, Hive and Arrow put the rows whose partition value is null.
NULL_PARTITION = re.compile(r"_+null_+|__HIVE_DEFAULT_PARTITION__", re.IGNORECASE)
# Hidden names that hold no rows of the table: work that was never committed, markers, and tools' own files.
# A writer adds a number or an id to such a name, and a person adds a word: `_tmp_backfill` may well be data.
LEFTOVER = re.compile(
    r"""
      [._]+(temporary|temp|tmp|task_tmp|magic|checkpoints?)(\..*|[-_].*[\d$].*)? | \.staging([-_].*\d.*)?
    | [._](spark|hive|trino|presto|emrfs|impala_insert)[-_]staging.* | \.distcp\.tmp.* | .*\.inprogress.*
    | _SUCCESS | _(common_)?metadata | _(committed|started)_.* | _spark_metadata | _delta_log | .*\.crc
    | \._.* | __MACOSX | \.DS_Store | \.Trash.* | \.snapshots? | \.zfs
    | \.ipynb_checkpoints | \.git | \.hg | \.svn | \.dvc | \.venv | \.tox | \.pixi | __pycache__ | \.(\w+_)?cache
    """,
    re.VERBOSE,
)
# Databricks lists in these which parts a job committed.
COMMIT_MARKER = re.compile(r"_(committed|started)_.*")
# And so does a Spark stream, in this folder.
STREAM_LOG = "_spark_metadata"
