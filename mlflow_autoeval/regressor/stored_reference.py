"""The reference on disk. docs/format.md describes it."""

from pathlib import Path
from typing import Any

import numpy as np

from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.data.files import read_npy
from mlflow_autoeval.data.formats import format_from_json, format_to_json
from mlflow_autoeval.data.rows import InputFormat, Rows
from mlflow_autoeval.data.table_format import TableFormat
from mlflow_autoeval.regressor.manifest import listed_file, opened_manifest, write_manifest
from mlflow_autoeval.regressor.reference import Reference, as_frame

_IN_PARQUET = ("table", "text")


def is_stored_reference(folder: Path) -> bool:
    return (folder / "reference.json").exists() or (folder / "labels.npy").exists()


def save_reference(reference: Reference, folder: Path) -> None:
    np.save(folder / "labels.npy", reference.labels.astype(np.int64))
    _save_rows(reference.rows, folder / "rows")
    if reference.training_rows is not None:
        _save_rows(reference.training_rows, folder / "training_rows")
    content = {
        "digest": reference.digest,
        "classes": list(reference.classes),
        "threshold": reference.threshold,
        "pos_label": reference.pos_label,
        "input": format_to_json(reference.rows.format),
    }
    write_manifest(folder, "reference", content)


def load_reference(folder: Path, name: str) -> Reference:
    with opened_manifest(folder, "reference", name) as manifest:
        input_format = format_from_json(manifest["input"])
        suffix = ".parquet" if input_format.kind in _IN_PARQUET else ".npy"

        def rows(stem: str) -> Rows:
            return _load_rows(listed_file(folder, manifest, stem + suffix), input_format)

        return Reference(
            rows("rows"),
            np.array(read_npy(listed_file(folder, manifest, "labels.npy"))),
            manifest["classes"],
            rows("training_rows") if f"training_rows{suffix}" in manifest["files"] else None,
            manifest["digest"],
            manifest.get("threshold"),
            manifest.get("pos_label"),
        )


def _save_rows(rows: Rows, stem: Path) -> None:
    if rows.format.kind in _IN_PARQUET:
        frame = as_frame(rows.format, rows.batch()).rename(columns=str)
        frame.to_parquet(stem.with_suffix(".parquet"), index=False)
        return
    first = rows.subset(slice(1)).batch()
    header: Any = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(first))
    # Appended, not memory-mapped: a full disk must raise an error, not kill the process.
    with stem.with_suffix(".npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, header | {"shape": (len(rows), *first.shape[1:])}
        )
        for chunk in rows.chunks():
            file.write(chunk.batch().tobytes())


def _load_rows(path: Path, input_format: InputFormat) -> Rows:
    if isinstance(input_format, TableFormat):
        return Rows.of_batch(input_format, input_format.restored(collect(path).items))
    batch = input_format.items(collect(path)) if path.suffix == ".parquet" else read_npy(path)
    return Rows.of_batch(input_format, batch)
