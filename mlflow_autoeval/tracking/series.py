"""A monitored series: one run that MLflow charts, and a ledger of what it holds.

The ledger is the params of a child run. MLflow refuses to change a param, so of two monitors
that write one key exactly one succeeds. Metrics are derived from the ledger alone, and the store
ignores an identical metric row, so anyone can finish what a killed monitor began.
"""

import json
import time
from dataclasses import dataclass
from typing import Any

import mlflow
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from mlflow_autoeval.data.collection import short_digest
from mlflow_autoeval.tracking.runs import active_experiment_id, log_metrics

_ELECTION_SECONDS = 1.0
Entry = dict[str, Any]


@dataclass(frozen=True)
class Series:
    run_id: str
    ledger_id: str
    tags: dict[str, str]

    @classmethod
    def find(cls, name: str) -> "Series | None":
        """In the active experiment. Monitors that start together all choose the same run."""
        key = short_digest([name])
        runs: list[Run] = mlflow.search_runs(
            [active_experiment_id()], f"tags.`autoeval.series_key` = '{key}'", output_format="list"
        )
        if not runs:
            return None
        run = min(
            runs,
            key=lambda r: ("autoeval.chosen" not in r.data.tags, r.info.start_time, r.info.run_id),
        )
        return cls(run.info.run_id, run.data.tags["autoeval.ledger"], run.data.tags)

    @classmethod
    def start(cls, name: str, tags: dict[str, str]) -> "Series":
        client, experiment = mlflow.MlflowClient(), active_experiment_id()
        ledger_id = client.create_run(experiment, run_name=f"{name} (ledger)").info.run_id
        client.set_terminated(ledger_id)
        own = {
            "autoeval.series": name,
            "autoeval.series_key": short_digest([name]),
            "autoeval.ledger": ledger_id,
        }
        run_id = client.create_run(experiment, tags=tags | own, run_name=name).info.run_id
        client.set_terminated(run_id)
        client.set_tag(ledger_id, "mlflow.parentRunId", run_id)
        time.sleep(_ELECTION_SECONDS)
        chosen = cls.find(name)
        assert chosen is not None
        client.set_tag(chosen.run_id, "autoeval.chosen", "true")
        if chosen.run_id != run_id:
            client.delete_run(run_id)
            client.delete_run(ledger_id)
        return chosen

    def entries(self) -> list[Entry]:
        """The batches by step. Those with late labels have an `actual_accuracy`."""
        params = mlflow.get_run(self.ledger_id).data.params
        batches = [json.loads(params[key]) for key in sorted(params) if key.startswith("batch.")]
        for step, entry in enumerate(batches):
            entry["step"] = step
            if (actual := params.get(f"actual.{step:06}")) is not None:
                entry["actual_accuracy"] = float(actual)
        return batches

    def append(self, entry: Entry) -> int | None:
        """The batch's step, or None where another monitor has logged it."""
        while True:
            logged = [known["batch"] for known in self.entries()]
            if entry["batch"] in logged:
                return None
            if self._write_once(f"batch.{len(logged):06}", json.dumps(entry)):
                return len(logged)

    def add_actual(self, step: int, accuracy: float) -> None:
        self._write_once(f"actual.{step:06}", repr(accuracy))

    def chart(self) -> list[Entry]:
        """Log the metrics of every entry that lacks them, and return all entries."""
        client, entries = mlflow.MlflowClient(), self.entries()
        charted: dict[str, set[int]] = {}
        for entry in entries:
            metrics = dict(entry["metrics"])
            if "actual_accuracy" in entry:
                metrics[f"{entry['lead']}/actual_accuracy"] = entry["actual_accuracy"]
            for key in metrics.keys() - charted.keys():
                charted[key] = {point.step for point in client.get_metric_history(self.run_id, key)}
            if new := {key: metrics[key] for key in metrics if entry["step"] not in charted[key]}:
                log_metrics(self.run_id, new, timestamp=entry["time"], step=entry["step"])
        return entries

    def _write_once(self, key: str, value: str) -> bool:
        try:
            mlflow.MlflowClient().log_param(self.ledger_id, key, value, synchronous=True)
        except MlflowException:
            if key not in mlflow.get_run(self.ledger_id).data.params:
                raise
            return False
        return True
