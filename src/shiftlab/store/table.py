"""The long table of results, with one row for each run. A stage exports its share as Parquet.

Seconds and memory differ from one machine to the next, so they go in a file of their own and the
results of equal runs are equal to the byte.

A run plays `rounds` rounds. A round has a pass for each corruption (and each severity, if it is
gradual), or for each data set. `predictions`, `confidences` and `labels` hold the passes end to
end, round after round, and each pass in the order of its data set. Errors are top-1, in percent.
"""

import hashlib
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from shiftlab.errors import ShiftlabError
from shiftlab.files import atomic

if TYPE_CHECKING:
    import pandas as pd

    from shiftlab.store.records import Record

VERSION = 4
_VERSION_KEY = b"shiftlab_results_version"
# Parquet's own checksums leave out the footer. This one is of the whole file, with itself blank.
_CHECKSUM_KEY = b"shiftlab_sha256"
_BLANK = b"shiftlab_blank_".ljust(64, b"0")

RESULTS = pa.schema(
    {
        "id": pa.string(),
        "model": pa.string(),
        "data": pa.string(),
        "corruption": pa.string(),  # empty for none; joined by + in a stream of several
        "severity": pa.int8(),  # 0 for none
        "order": pa.string(),
        "concentration": pa.float64(),
        "batch_size": pa.int32(),
        "rounds": pa.int32(),
        "deadline": pa.float64(),  # unadapted forward passes between two batches; null for none
        "imbalance": pa.float64(),  # of a long-tailed subset; null for the target as it is
        "stats_images": pa.int64(),  # behind the source statistics; null for the model's own number
        "method": pa.string(),
        "settings": pa.string(),  # JSON
        "seed": pa.int64(),
        "images": pa.int64(),  # over all passes and rounds
        "error": pa.float64(),  # over all of those
        "clean_error": pa.float64(),  # the mean of `clean_errors`; null unless forgetting is on
        "forgetting": pa.float64(),  # `clean_error` less Source's, in points
        "served": pa.float64(),  # the percentage of batches that met the deadline; 100 for none
        "forwards": pa.float64(),  # passes through the network for each image; null for TTT
        "backwards": pa.float64(),  # passes back through it; null for TTT
        "flops": pa.float64(),  # of those passes, for each image (see engine/flops.py)
        "status": pa.string(),  # ok, collapsed, diverged or inert
        "diagnostics": pa.string(),  # JSON
        "checkpoint": pa.string(),  # SHA-256 of the tensors, network and preprocessing
        "normalisation": pa.string(),
        "precision": pa.string(),  # fp32, tf32 or bf16
        "device": pa.string(),
        "versions": pa.string(),  # JSON
        "key": pa.string(),  # JSON: the run's key in the store, and its parts
        "adopted": pa.string(),  # JSON, if earlier code or libraries computed it
        "curve": pa.list_(pa.float32()),  # the error of each batch, in the order of the stream
        "pass_data": pa.list_(pa.string()),  # the data set of each pass of a round
        "pass_corruptions": pa.list_(pa.string()),  # the corruption of each; empty for none
        "pass_sizes": pa.list_(pa.int64()),  # the images of each pass of a round
        "pass_errors": pa.list_(pa.float64()),  # rounds × passes, flattened
        "round_errors": pa.list_(pa.float64()),
        "clean_errors": pa.list_(pa.float64()),  # after each shift, or each round of a pooled order
        "clean_predictions": pa.list_(pa.int32()),  # behind those, end to end
        "predictions": pa.list_(pa.int32()),
        "confidences": pa.list_(pa.float16()),  # the probability of each prediction
        "labels": pa.list_(pa.int32()),
        "first_layer": pa.list_(pa.float32()),  # final weights, if the method changed them
    }
)
COSTS = pa.schema(
    {"id": pa.string(), "seconds": pa.float64(), "memory_mb": pa.float64(), "hardware": pa.string()}
)
COUNTS = ("forwards", "backwards", "flops")
BULKY = tuple(field.name for field in RESULTS if pa.types.is_list(field.type))
SUMMARY = [name for name in RESULTS.names if name not in BULKY]
SUMMARY_AND_COSTS = list(dict.fromkeys([*SUMMARY, *COSTS.names]))


def write(path: Path, records: Iterable["Record"], schema: pa.Schema) -> None:
    """Write the columns of `schema`, which is RESULTS or COSTS."""
    rows = [record.summary() | record.arrays() for record in records]
    buffer = io.BytesIO()
    with pq.ParquetWriter(buffer, schema, compression="zstd") as writer:
        if rows:  # converting even an empty list would import pandas
            writer.write_table(pa.Table.from_pylist(rows, schema))
        writer.add_key_value_metadata({_VERSION_KEY: str(VERSION), _CHECKSUM_KEY: _BLANK})
    content = buffer.getvalue()
    with atomic(path) as scratch:
        scratch.write_bytes(content.replace(_BLANK, _checksum(content)))


def read(
    path: Path, columns: Sequence[str] | None = None, ids: Sequence[str] | None = None
) -> "pd.DataFrame":
    """Read a results or costs file as a data frame: all of it, or some columns and runs."""
    return read_arrow(path, columns, ids).to_pandas()


def read_arrow(
    path: Path, columns: Sequence[str] | None = None, ids: Sequence[str] | None = None
) -> pa.Table:
    """Read a results or costs file without importing pandas. A damaged one is refused."""
    cure = "Restore it with `dvc checkout --force`, or make it again with `dvc repro`."
    if not path.is_file():
        raise ShiftlabError(f"There is no results file at {path}. {cure}")
    content = path.read_bytes()
    damaged = ShiftlabError(f"{path} is damaged or cut short. {cure}")
    try:
        metadata = pq.read_metadata(pa.BufferReader(content)).metadata
        version = int(metadata[_VERSION_KEY])
        checksum = metadata[_CHECKSUM_KEY]
    except (OSError, pa.ArrowException, KeyError, TypeError, ValueError) as error:
        raise damaged from error
    if version > VERSION:
        raise ShiftlabError(
            f"{path} has results format {version}, and this shiftlab reads up to {VERSION}. "
            "Upgrade shiftlab to open it."
        )
    if _checksum(content.replace(checksum, _BLANK)) != checksum:
        raise damaged
    filters = None if ids is None else [("id", "in", list(ids))]
    return pq.read_table(pa.BufferReader(content), columns=columns, filters=filters)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
