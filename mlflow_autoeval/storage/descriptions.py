"""The input format and the task, as both manifests hold them."""

from dataclasses import asdict
from typing import Any

from mlflow_autoeval.data.rows import InputFormat
from mlflow_autoeval.modalities.registry import modality_named
from mlflow_autoeval.storage.typed import from_json
from mlflow_autoeval.tasks.registry import task_named
from mlflow_autoeval.tasks.task import Task


def described(input_format: Any, task: Any) -> dict[str, Any]:
    return {
        "input": {"kind": input_format.kind, **asdict(input_format)},
        "task": {"name": task.name, **asdict(task)},
    }


def format_and_task(manifest: dict[str, Any]) -> tuple[InputFormat, Task]:
    input_fields = dict(manifest["input"])
    task_fields = dict(manifest["task"])
    modality = modality_named(input_fields.pop("kind"))
    task = task_named(task_fields.pop("name"))
    return from_json(modality.format, input_fields), from_json(task, task_fields)
