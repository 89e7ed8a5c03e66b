"""Where forward passes run. Every engine runs the same tasks with the same code and seeds."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlflow_autoeval.classifiers.classifier import Classifier, Setup
from mlflow_autoeval.classifiers.outputs import Outputs
from mlflow_autoeval.data.rows import Batch, Rows
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.metasets.meta_set import MetaSet

KEYS = "keys"  # a view of each row's content hash


@dataclass(frozen=True)
class Task:
    rows: Rows
    views: frozenset[str]
    meta_set: MetaSet | None = None
    chunk: int = 0


@dataclass(frozen=True)
class Worker:
    classifier: Classifier
    setup: Setup
    backgrounds: np.ndarray | None = None

    def run(self, task: Task, batch: Batch) -> Outputs:
        loaded = self.classifier.load(batch, self.setup)
        if task.meta_set is not None:
            loaded = task.meta_set.apply(loaded, task.chunk, task.rows.format, self.backgrounds)
        outputs = self.classifier.observe(loaded, self.setup, task.views)
        if KEYS in task.views:
            outputs.arrays[KEYS] = task.rows.format.keys(batch)
        return outputs


def run_locally(worker: Worker, tasks: Iterable[Task]) -> Iterator[Outputs]:
    if not worker.classifier.on_accelerator:
        # On a CPU, decoding beside the model would stall its threads.
        yield from (worker.run(task, task.rows.batch()) for task in tasks)
        return
    with ThreadPoolExecutor(1) as reader:
        for task, batch in _ahead(((t, reader.submit(t.rows.batch)) for t in tasks), 3):
            yield worker.run(task, batch.result())


def run_on_ray(worker: Worker, tasks: Iterable[Task]) -> Iterator[Outputs]:
    """Ray schedules the tasks, and runs one again if its worker dies."""
    ray = _connected_ray()
    remote = ray.remote(num_gpus=int(worker.classifier.on_accelerator))(_run_remotely)
    shared = [ray.put(worker)]  # in a list, so that Ray does not unpack it for every task
    submitted = (
        remote.remote(shared, Task(task.rows.detached(), task.views, task.meta_set, task.chunk))
        for task in tasks
    )
    for result in _ahead(submitted, 4 * int(ray.cluster_resources().get("CPU", 1))):
        outputs = ray.get(result)
        if isinstance(outputs, AutoEvalError):
            raise outputs
        yield Outputs({name: values.copy() for name, values in outputs.arrays.items()})


ENGINES = {"local": run_locally, "ray": run_on_ray}
_unpacked_workers: dict[str, Worker] = {}


def _run_remotely(shared: list[Any], task: Task) -> Outputs | AutoEvalError:
    import ray

    if shared[0].hex() not in _unpacked_workers:
        _unpacked_workers.clear()
        _unpacked_workers[shared[0].hex()] = ray.get(shared[0])
    try:
        return _unpacked_workers[shared[0].hex()].run(task, task.rows.batch())
    except AutoEvalError as error:
        return error


def _connected_ray() -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError as error:
        raise AutoEvalError(
            "engine='ray' needs Ray. Install this package's 'ray' extra."
        ) from error
    if not ray.is_initialized():
        try:
            ray.init("auto")  # RAY_ADDRESS, or a cluster that runs on this machine
        except ConnectionError:
            if os.environ.get("RAY_ADDRESS"):
                raise
            start_local_ray()
    return ray


def start_local_ray(**settings: Any) -> None:
    """Ray runs anyone's code, and only this private switch keeps it on loopback."""
    import ray
    from ray._private import ray_constants

    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False
    ray.init("local", include_dashboard=False, **settings)


def _ahead(items: Iterable[Any], count: int) -> Iterator[Any]:
    """The items in order, with `count` more already started."""
    started: deque[Any] = deque()
    for item in items:
        started.append(item)
        if len(started) > count:
            yield started.popleft()
    yield from started
