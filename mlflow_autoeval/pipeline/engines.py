"""Where forward passes run. Every engine runs the same jobs with the same code and seeds."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlflow_autoeval.data.outputs import KEYS, Outputs
from mlflow_autoeval.data.rows import Batch, Rows
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.modalities.runner import Runner, Setup
from mlflow_autoeval.pipeline.meta_set import MetaSet

TARGETS = "targets"  # a view of a meta-set's targets, after its shifts


@dataclass(frozen=True)
class Job:
    """One chunk of rows. That of a meta-set has its number in the set, and its targets."""

    rows: Rows
    views: frozenset[str]
    meta_set: MetaSet | None = None
    chunk: int = 0
    targets: np.ndarray = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True)
class Worker:
    runner: Runner
    setup: Setup
    shift_assets: np.ndarray | None = None

    def run(self, job: Job, batch: Batch) -> Outputs:
        inputs = self.runner.load(batch, self.setup)
        arrays = {}
        if job.meta_set is not None:
            inputs, arrays[TARGETS] = job.meta_set.apply(
                inputs, job.targets, job.chunk, job.rows.format, self.shift_assets
            )
        if KEYS in job.views:
            arrays[KEYS] = job.rows.format.keys(batch)
        return Outputs(self.runner.observe(inputs, self.setup, job.views).arrays | arrays)


def run_locally(worker: Worker, jobs: Iterable[Job]) -> Iterator[Outputs]:
    if not worker.runner.on_accelerator:
        # On a CPU, decoding beside the model would stall its threads.
        yield from (worker.run(job, job.rows.batch()) for job in jobs)
        return
    with ThreadPoolExecutor(1) as reader:
        for job, batch in _ahead(((job, reader.submit(job.rows.batch)) for job in jobs), 3):
            yield worker.run(job, batch.result())


def run_on_ray(worker: Worker, jobs: Iterable[Job]) -> Iterator[Outputs]:
    """Ray schedules the jobs, and runs one again if its worker dies."""
    ray = _connected_ray()
    remote = ray.remote(num_gpus=int(worker.runner.on_accelerator))(_run_remotely)
    shared = [ray.put(worker)]  # in a list, so that Ray does not unpack it for every job
    submitted = (remote.remote(shared, replace(job, rows=job.rows.detached())) for job in jobs)
    for result in _ahead(submitted, 4 * int(ray.cluster_resources().get("CPU", 1))):
        outputs = ray.get(result)
        if isinstance(outputs, AutoEvalError):
            raise outputs
        yield Outputs({name: values.copy() for name, values in outputs.arrays.items()})


ENGINES = {"local": run_locally, "ray": run_on_ray}
_unpacked_workers: dict[str, Worker] = {}


def _run_remotely(shared: list[Any], job: Job) -> Outputs | AutoEvalError:
    import ray

    if shared[0].hex() not in _unpacked_workers:
        _unpacked_workers.clear()
        _unpacked_workers[shared[0].hex()] = ray.get(shared[0])
    try:
        return _unpacked_workers[shared[0].hex()].run(job, job.rows.batch())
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
