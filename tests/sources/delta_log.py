"""Writes by hand what the `deltalake` library reads and cannot write, after the Delta protocol."""

import json
import struct
import uuid
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import Schema

Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
VECTOR_ID = uuid.UUID(int=7)
VECTOR_FILE = f"deletion_vector_{VECTOR_ID}.bin"


def z85(content):
    words = struct.unpack(f">{-(-len(content) // 4)}I", content + bytes(-len(content) % 4))
    return "".join(Z85[word // 85**power % 85] for word in words for power in (4, 3, 2, 1, 0))


def bitmap(positions):
    """One 32-bit Roaring bitmap of array containers, which hold up to 4,096 positions each."""
    containers = {}
    for position in sorted(positions):
        containers.setdefault(position >> 16, []).append(position & 0xFFFF)
    header = offsets = body = b""
    for high, lows in containers.items():
        header += struct.pack("<HH", high, len(lows) - 1)
        offsets += struct.pack("<I", 8 + 8 * len(containers) + len(body))
        body += struct.pack(f"<{len(lows)}H", *lows)
    return struct.pack("<IQIII", 1681511377, 1, 0, 12346, len(containers)) + header + offsets + body


class Log:
    """A table in the folder `d`, with the columns of `like`."""

    def __init__(self, like, feature, partition_by=()):
        self.folder, self.partition_by, self.version = Path("d"), list(partition_by), -1
        (self.folder / "_delta_log").mkdir(parents=True)
        features = {"readerFeatures": [feature], "writerFeatures": [feature]}
        self.head = [
            {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features},
            {
                "metaData": {
                    "id": str(uuid.UUID(int=1)),
                    "format": {"provider": "parquet", "options": {}},
                    "schemaString": Schema.from_arrow(like.to_arrow().schema).to_json(),
                    "partitionColumns": self.partition_by,
                    "configuration": {},
                }
            },
        ]
        self.commit(*self.head)

    def write(self, name, actions):
        (self.folder / "_delta_log" / name).write_text("".join(json.dumps(action) + "\n" for action in actions))

    def commit(self, *actions):
        self.version += 1
        self.write(f"{self.version:020}.json", actions)

    def add(self, name, rows, stats=True):
        rows.drop(self.partition_by).write_parquet(self.folder / name, row_group_size=10_000)
        part = {
            "path": name,
            "partitionValues": {key: rows[key][0] for key in self.partition_by},
            "size": (self.folder / name).stat().st_size,
            "modificationTime": 0,
            "dataChange": True,
        } | ({"stats": json.dumps({"numRecords": rows.height})} if stats else {})
        self.commit({"add": part})
        return part

    def delete(self, part, positions, inline=False):
        """The rows stay in their file, and a deletion vector marks them."""
        content = bitmap(positions)
        vector = {"sizeInBytes": len(content), "cardinality": len(positions)}
        if inline:
            vector |= {"storageType": "i", "pathOrInlineDv": z85(content)}
        else:
            framed = struct.pack(">BI", 1, len(content)) + content + struct.pack(">I", zlib.crc32(content))
            (self.folder / VECTOR_FILE).write_bytes(framed)
            vector |= {"storageType": "u", "pathOrInlineDv": z85(VECTOR_ID.bytes), "offset": 1}
        self.commit({"remove": {"path": part["path"], "dataChange": True}}, {"add": part | {"deletionVector": vector}})

    def checkpoint(self, *parts):
        """A V2 checkpoint, with its parts in a sidecar. The commits before it go, as they do when a log is cleaned."""
        sidecar = self.folder / "_delta_log/_sidecars/parts.parquet"
        sidecar.parent.mkdir()
        fields = {"path": pa.string(), "partitionValues": pa.map_(pa.string(), pa.string()), "size": pa.int64()}
        fields |= {"modificationTime": pa.int64(), "dataChange": pa.bool_(), "stats": pa.string()}
        pq.write_table(pa.table({"add": pa.array(parts, pa.struct(fields))}), sidecar)
        pointer = {"path": sidecar.name, "sizeInBytes": sidecar.stat().st_size, "modificationTime": 0}
        actions = [{"checkpointMetadata": {"version": self.version}}, *self.head, {"sidecar": pointer}]
        self.write(f"{self.version:020}.checkpoint.{uuid.UUID(int=2)}.json", actions)
        for version in range(self.version):
            (self.folder / f"_delta_log/{version:020}.json").unlink()
