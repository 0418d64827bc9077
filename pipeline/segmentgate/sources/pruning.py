"""Files that `filter` or `window` leaves out by their paths alone. They may be archived, and need not be opened."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import compress

import polars as pl

from segmentgate.config.fields import loose
from segmentgate.errors import InputError
from segmentgate.sources.files import Entry
from segmentgate.sources.table import Pruner, Wanted, raw

# Whether a file holds its own, other values for one of these partition keys.
Overrules = Callable[[Entry, Collection[str]], bool]


def left_out(files: Sequence[Entry], wanted: Wanted, prune: Pruner, overrules: Overrules) -> set[str]:
    """Their identities. A column inside a file wins over its path, so the kept files must show that paths tell."""
    layouts = defaultdict(list)
    for file in files:
        layouts[tuple(file.partitions)].append(file)
    outside: set[str] = set()
    for keys, alike in layouts.items():
        by_name = {name: key for name in wanted for key in keys if loose(key) == loose(name)}
        if not by_name or len(set(map(loose, keys))) < len(keys):
            continue
        values = {raw(name): [file.partitions[key] for file in alike] for name, key in by_name.items()}
        try:
            kept = list(compress(alike, prune(pl.DataFrame(values, dict.fromkeys(values, pl.String)))))
        except InputError:  # Such as a folder's name that is no date. The files may hold the dates themselves.
            continue
        if len(kept) < len(alike) and not any(overrules(file, by_name.values()) for file in kept or alike[-1:]):
            outside |= {file.identity for file in alike} - {file.identity for file in kept}
    return outside
