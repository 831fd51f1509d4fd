"""The long table of results: one Parquet file for each method, one row for each run.

Seconds and memory differ from one machine to the next, so they go in a file of their own and the
results of equal runs are equal to the byte.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from shiftlab.errors import ShiftlabError
from shiftlab.files import atomic

VERSION = 1
_VERSION_KEY = b"shiftlab_results_version"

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
        "method": pa.string(),
        "settings": pa.string(),  # JSON
        "seed": pa.int64(),
        "images": pa.int64(),
        "error": pa.float64(),  # top-1, in percent
        "status": pa.string(),  # ok, collapsed or diverged
        "diagnostics": pa.string(),  # JSON
        "checkpoint": pa.string(),  # SHA-256 of the weights file
        "normalisation": pa.string(),
        "precision": pa.string(),  # fp32 or bf16
        "device": pa.string(),
        "versions": pa.string(),  # JSON
        "curve": pa.list_(pa.float32()),  # the error of each batch, in the order of the stream
        "predictions": pa.list_(pa.int32()),  # in the order of the data set
        "first_layer": pa.list_(pa.float32()),  # final weights, if the method changed them
    }
)
COSTS = pa.schema(
    {"id": pa.string(), "seconds": pa.float64(), "memory_mb": pa.float64(), "hardware": pa.string()}
)
BULKY = ("curve", "predictions", "first_layer")
SUMMARY = [name for name in RESULTS.names if name not in BULKY]


def write(path: Path, rows: Iterable[Mapping[str, Any]], schema: pa.Schema) -> None:
    table = pa.Table.from_pylist(list(rows), schema.with_metadata({_VERSION_KEY: str(VERSION)}))
    with atomic(path) as scratch:
        pq.write_table(table, scratch, compression="zstd", write_page_checksum=True)


def read(
    path: Path, columns: Sequence[str] | None = None, ids: Sequence[str] | None = None
) -> pd.DataFrame:
    """Some or all of a results or costs file."""
    cure = "Restore it with `dvc checkout --force`, or make it again with `dvc repro`."
    if not path.is_file():
        raise ShiftlabError(f"There is no results file at {path}. {cure}")
    try:
        version = int(pq.read_schema(path).metadata[_VERSION_KEY])
        if version <= VERSION:
            rows = None if ids is None else pq.filters_to_expression([("id", "in", list(ids))])
            table = pq.read_table(
                path, columns=columns, filters=rows, page_checksum_verification=True
            )
            return table.to_pandas()
    except (OSError, pa.ArrowException, KeyError, TypeError, ValueError) as error:
        raise ShiftlabError(f"{path} is damaged or cut short. {cure}") from error
    raise ShiftlabError(
        f"{path} has results format {version}, and this shiftlab reads up to {VERSION}. "
        "Upgrade shiftlab to open it."
    )
