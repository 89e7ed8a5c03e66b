"""A monitored series: one run that MLflow charts, and a ledger of what it holds.

The ledger is the params of a child run. MLflow refuses to change a param, so of two monitors
that write one key exactly one succeeds, and a correction is a new revision. Metrics are derived
from the ledger alone, and the store ignores an identical metric row, so anyone can finish what a
killed monitor began.
"""

import json
import math
import time
from dataclasses import asdict, dataclass, replace

import mlflow
from mlflow.exceptions import MlflowException

from mlflow_autoeval.data.collection import short_digest
from mlflow_autoeval.tasks.metric_spec import Interval
from mlflow_autoeval.tracking.runs import active_experiment_id, log_metrics, search_runs
from mlflow_autoeval.workflows.actual import Actual
from mlflow_autoeval.workflows.cuts import Cut
from mlflow_autoeval.workflows.timeline import Entry, step_for

_ELECTION_SECONDS = 1.0
_LONGEST_PARAM = 6000  # MLflow would cut a longer one short


@dataclass(frozen=True)
class Series:
    run_id: str
    ledger_id: str
    tags: dict[str, str]

    @classmethod
    def find(cls, name: str) -> "Series | None":
        """In the active experiment. Monitors that start together all choose the same run."""
        key = short_digest([name])
        runs = search_runs([active_experiment_id()], f"tags.`autoeval.series_key` = '{key}'")
        if not runs:
            return None
        run = min(
            runs,
            key=lambda r: ("autoeval.chosen" not in r.data.tags, r.info.start_time, r.info.run_id),
        )
        return cls(run.info.run_id, run.data.tags["autoeval.ledger"], run.data.tags)

    @classmethod
    def start(cls, name: str, tags: dict[str, str]) -> "Series":
        client = mlflow.MlflowClient()
        experiment = active_experiment_id()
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
        """Each batch's latest revision, in the order in which the batches were logged."""
        params = mlflow.get_run(self.ledger_id).data.params
        entries = {}
        for key in sorted(params):  # so "batch" comes before "revision"
            kind, number, *_ = key.split(".")
            if kind in ("batch", "revision"):
                entries[number] = _parsed(
                    _whole(params, key), int(number), params.get(f"actual.{number}")
                )
        return list(entries.values())

    def append(self, entry: Entry, cut: Cut) -> Entry | None:
        """The entry with its step, or None where another monitor has logged the batch."""
        while True:
            logged = self.entries()
            if any(known.batch == entry.batch for known in logged):
                return None
            entry = replace(entry, step=step_for(entry.batch, logged, cut))
            if self._write_once(f"batch.{len(logged):06}", self._stored(entry)):
                return entry

    def revise(self, entry: Entry) -> Entry | None:
        """The entry's next revision, or None where another monitor has made that one."""
        number = [known.batch for known in self.entries()].index(entry.batch)
        entry = replace(entry, revision=entry.revision + 1)
        key = f"revision.{number:06}.{entry.revision:04}"
        return entry if self._write_once(key, self._stored(entry)) else None

    def chart(self) -> list[Entry]:
        """Log the metrics that are new or have changed, and return all entries."""
        client = mlflow.MlflowClient()
        entries = self.entries()
        charted: dict[str, dict[int, float]] = {}
        for entry in entries:
            metrics = entry.charted_metrics()
            for key in metrics.keys() - charted.keys():
                history = sorted(
                    client.get_metric_history(self.run_id, key), key=lambda p: p.timestamp
                )
                charted[key] = {point.step: point.value for point in history}
            new = {k: v for k, v in metrics.items() if not _is_close(charted[k].get(entry.step), v)}
            if new:
                log_metrics(self.run_id, new, timestamp=entry.time, step=entry.step)
        return entries

    def _stored(self, entry: Entry) -> str:
        """The entry as JSON or, if that is too long, the keys of its parts, written here first."""
        text = json.dumps(asdict(entry))
        if len(text) <= _LONGEST_PARAM:
            return text
        parts = [text[at : at + _LONGEST_PARAM] for at in range(0, len(text), _LONGEST_PARAM)]
        keys = [f"part.{short_digest([part])}" for part in parts]
        for key, part in zip(keys, parts, strict=True):
            self._write_once(key, part)
        return json.dumps(keys)

    def _write_once(self, key: str, value: str) -> bool:
        try:
            mlflow.MlflowClient().log_param(self.ledger_id, key, value, synchronous=True)
        except MlflowException:
            if key not in mlflow.get_run(self.ledger_id).data.params:
                raise
            return False
        return True


def _whole(params: dict[str, str], key: str) -> str:
    stored = json.loads(params[key])
    return "".join(params[part] for part in stored) if isinstance(stored, list) else params[key]


def _parsed(text: str, number: int, accuracy: str | None) -> Entry:
    """In format 1 a batch's step is its number, and its actual `accuracy` a param of its own."""
    fields = {"step": number} | json.loads(text)
    fields.pop("gate", None)
    if fields.get("actual"):
        others = {name: Interval(**each) for name, each in fields["actual"]["others"].items()}
        fields["actual"] = Actual(**fields["actual"] | {"others": others})
    elif accuracy is not None:
        exact = float(accuracy)
        fields["actual"] = Actual(exact, exact, exact, fields["rows"])
        fields["time"] += 1  # its alert may change, and of two points the later one counts
    return Entry(**fields)


def _is_close(charted: float | None, value: float) -> bool:
    return charted is not None and math.isclose(charted, value, rel_tol=1e-6, abs_tol=1e-9)
