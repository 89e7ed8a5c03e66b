"""Link a logged reference to its classifier, and find the link again."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import mlflow
from mlflow.exceptions import MlflowException

from mlflow_autoeval.errors import warn
from mlflow_autoeval.options import Threshold
from mlflow_autoeval.pipeline.behaviour import Behaviour
from mlflow_autoeval.tracking.models import TrackedModel
from mlflow_autoeval.tracking.runs import (
    active_experiment_id,
    experiment_groups,
    is_denied,
    search_runs,
)

_TAG = "autoeval.reference"


@dataclass(frozen=True)
class Link:
    """`behaviour` tells a plain function from others of its name."""

    uri: str
    digest: str
    time: float
    threshold: Threshold | None = None
    pos_label: str | None = None
    behaviour: Behaviour | None = None


def write_link(tracked: TrackedModel, link: Link) -> None:
    """On the active run, and on the logged model where there is one that may be changed."""
    if tracked.model.is_absent:
        return
    text = json.dumps(asdict(link))
    mlflow.set_tag(_run_tag(tracked), text)
    if tracked.logged_id:
        try:
            mlflow.set_logged_model_tags(tracked.logged_id, {_TAG: text})
        except MlflowException as error:
            if not is_denied(error):
                raise
            warn(
                "You lack the permission EDIT on the model's experiment, so the reference is "
                "linked to the model only for calls in the present experiment."
            )


def find_links(tracked: TrackedModel) -> list[Link]:
    """Newest first. Those who may only read a logged model cannot relink it for others."""
    if tracked.model.is_absent:
        return []
    if tracked.logged_id:
        texts = _on_runs(tracked, [[active_experiment_id()]])
        texts += filter(None, [mlflow.get_logged_model(tracked.logged_id).tags.get(_TAG)])
    else:
        texts = _on_runs(tracked, experiment_groups())
    links = [Link(**json.loads(text)) for text in set(texts)]
    return sorted(links, key=lambda link: link.time, reverse=True)


def _on_runs(tracked: TrackedModel, groups: Iterable[list[str]]) -> list[str]:
    key = _run_tag(tracked)
    runs = (run for group in groups for run in search_runs(group, f"tags.`{key}` != ''"))
    return [run.data.tags[key] for run in runs]


def _run_tag(tracked: TrackedModel) -> str:
    return f"{_TAG}.{tracked.identity or tracked.function_name}"
