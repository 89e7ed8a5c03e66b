"""The reference on disk."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.data.files import read_npy
from mlflow_autoeval.data.rows import InputFormat, Rows
from mlflow_autoeval.pipeline.reference import Reference
from mlflow_autoeval.storage.descriptions import described, format_and_task
from mlflow_autoeval.storage.manifest import listed_file, opened_manifest, write_manifest
from mlflow_autoeval.storage.migrations import migrated_reference


def is_stored_reference(folder: Path) -> bool:
    return (folder / "reference.json").exists() or (folder / "labels.npy").exists()


def save_reference(reference: Reference, folder: Path) -> None:
    np.save(folder / "labels.npy", reference.targets, allow_pickle=False)
    _save_rows(reference.rows, folder / "rows")
    if reference.training_rows is not None:
        _save_rows(reference.training_rows, folder / "training_rows")
    content = {
        "digest": reference.digest,
        "threshold": reference.threshold,
        "pos_label": reference.pos_label,
        **described(reference.rows.format, reference.task),
    }
    write_manifest(folder, "reference", content)


def load_reference(folder: Path, name: str) -> Reference:
    with opened_manifest(folder, "reference", name) as stored:
        manifest = migrated_reference(stored)
        input_format, task = format_and_task(manifest)
        files = {Path(file).stem: folder / file for file in manifest["files"]}
        training_rows = None
        if "training_rows" in files:
            training_rows = _load_rows(files["training_rows"], input_format)
        return Reference(
            rows=_load_rows(files["rows"], input_format),
            targets=np.array(read_npy(listed_file(folder, manifest, "labels.npy"))),
            task=task,
            training_rows=training_rows,
            digest=manifest["digest"],
            threshold=manifest["threshold"],
            pos_label=manifest["pos_label"],
        )


def _save_rows(rows: Rows, stem: Path) -> None:
    first = rows.format.storable(rows.subset(slice(1)).batch())
    if isinstance(first, pd.DataFrame):
        frame: Any = rows.format.storable(rows.batch())
        frame.rename(columns=str).to_parquet(stem.with_suffix(".parquet"), index=False)
        return
    header: Any = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(first))
    header["shape"] = (len(rows), *first.shape[1:])
    # Appended, not memory-mapped: a full disk must raise an error, not kill the process.
    with stem.with_suffix(".npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for chunk in rows.chunks():
            file.write(rows.format.storable(chunk.batch()).tobytes())


def _load_rows(path: Path, input_format: InputFormat) -> Rows:
    stored = collect(path).items if path.suffix == ".parquet" else read_npy(path)
    return Rows.of_batch(input_format, input_format.restored(stored))
