"""The `mlflow-autoeval` command."""

import json
import logging
import math
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
import mlflow
from mlflow.exceptions import MlflowException

import mlflow_autoeval as autoeval
from mlflow_autoeval.evaluator_names import checked_evaluators
from mlflow_autoeval.options import Options

GATE_EXIT_CODES = {"pass": 0, "fail": 3, "inconclusive": 4}  # 1 is an error, and 2 a misuse
_GATE_OPTIONS = ("limits", "min_accuracy", "max_drop")
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_ALL_STAGES = ("reference", "fit", "run", "estimate")
Command = Callable[..., Any]


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: click.echo(
                    f"Warning: {message}", err=True
                )
                return super().invoke(ctx)
        except (autoeval.AutoEvalError, MlflowException, OSError) as error:
            raise click.ClickException(str(error)) from error


def _names(text: str) -> list[str]:
    """Names separated by commas, or @file with one on each line."""
    parts = (
        Path(text[1:]).read_text("utf-8-sig").splitlines()
        if text.startswith("@")
        else text.split(",")
    )
    return [part.strip() for part in parts if part.strip()]


def _numbers_by_name(text: str) -> dict[str, float]:
    """As in recall=0.6,cost=2, or as JSON."""
    if text.lstrip().startswith("{"):
        return json.loads(text)
    pairs = [part.rpartition("=") for part in _names(text)]
    if not all(name and re.fullmatch(_NUMBER, value.strip()) for name, _, value in pairs):
        raise ValueError(f"{text!r} is not of the form name=number, with a decimal point.")
    return {name.strip(): float(value) for name, _, value in pairs}


def _thresholds(text: str) -> float | list[float] | dict[str, float]:
    if "=" in text or "{" in text:
        return _numbers_by_name(text)
    first, *others = map(float, _names(text.strip("[]")))
    return [first, *others] if others else first


def _merged_limits(
    context: click.Context, flag: Any, given: Sequence[Any]
) -> dict[str, float] | None:
    return {name: value for limits in given for name, value in limits.items()} or None


_SPECIAL_FLAGS: dict[str, dict[str, Any]] = {
    "threshold": {"type": _thresholds, "metavar": "X|X,Y,...|LABEL=X,..."},
    "limits": {
        "type": _numbers_by_name,
        "metavar": "METRIC=X",
        "multiple": True,
        "callback": _merged_limits,
    },
}


def _option_flags(
    *stages: str, without: tuple[str, ...] = (), also: tuple[str, ...] = ()
) -> Callable[[Command], Command]:
    """A flag for each field of `Options` in these stages."""
    parsers: dict[type, tuple[Any, str]] = {
        list: (_names, "A,B,...|@FILE"),
        dict: (json.loads, "JSON"),
        object: (str, "TEXT"),
    }

    def decorate(command: Command) -> Command:
        for option in reversed(fields(Options)):
            about = option.metadata
            wanted = about["stage"] in stages or option.name in also
            if not wanted or option.name in without:
                continue
            kind, metavar = parsers.get(about["kind"], (about["kind"], None))
            default = f" Default: {option.default}." if option.default not in (None, False) else ""
            settings = {
                "type": click.Choice(about["choices"]) if about["choices"] else kind,
                "metavar": metavar,
                "is_flag": kind is bool,
                "help": about["help"] + default,
            }
            flags = [f"--{option.name.replace('_', '-')}", option.name]
            flags += ["--limit"] if option.name == "limits" else []
            command = click.option(*flags, **settings | _SPECIAL_FLAGS.get(option.name, {}))(
                command
            )
        return command

    return decorate


def _evaluators_flag(default: str | None) -> Callable[[Command], Command]:
    return click.option(
        "--evaluators",
        type=_names,
        default=default,
        metavar="A,B,...",
        show_default=True,
        help="Evaluators, separated by commas.",
    )


_model_argument = click.argument("model", type=lambda uri: None if uri == "none" else uri)
_json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """`mlflow run` passes an empty string for a parameter that was not given."""
    return {key: value for key, value in options.items() if value not in (None, "")}


def _quietly(function: Command, *args: Any, **kwargs: Any) -> Any:
    """MLflow and models print to standard output, which is for results only."""
    with redirect_stdout(sys.stderr):
        return function(*args, **kwargs)


def _print_table(table: Any, as_json: bool) -> None:
    plain = table.to_string(index=False, float_format="{:.3f}".format, na_rep="")
    click.echo(table.to_json(orient="records") if as_json else plain)


def _brief(table: Any, limits: dict[str, float] | None) -> Any:
    """With only the leading metric and those that have a limit, so that it fits a terminal."""
    names = [key.removeprefix("estimated_") for key in table if key.startswith("estimated_")]
    hidden = "|".join(re.escape(name) for name in names[1:] if name not in (limits or {}))
    pattern = f"(estimated_|reference_|actual_)?({hidden})(_lower|_upper)?"
    return table[[key for key in table if not re.fullmatch(pattern, key)]]


def _figures(metrics: dict[str, float], names: list[str]) -> list[str]:
    """A line for each evaluator, one each for the reference and any labels, and other metrics."""
    from mlflow_autoeval.tasks.registry import leading_metric

    metric = leading_metric(metrics, names[0])

    def shown(name: str, keys: Sequence[str], between: str = "") -> str:
        logged = [f"{name}/{key}" for key in keys]
        value, *bounds = [metric.format(metrics[key]) for key in logged if key in metrics] or [
            "undefined"
        ]
        return f"{value}{between} (interval {' to '.join(bounds)})" if bounds else value + between

    lines = []
    for name in names:
        note = ", extrapolating" if metrics.get(f"{name}/extrapolating") else ""
        lines.append(f"{name}: {shown(name, metric.keys)}{note}")
    lead = names[0]
    if f"{lead}/reference_{metric.name}" in metrics:
        lines.append(f"reference: {shown(lead, [f'reference_{metric.name}'])}")
    if f"{lead}/actual_{metric.name}" in metrics:
        keys = [f"actual_{metric.name}{side}" for side in ("", "_lower", "_upper")]
        count = metrics[f"{lead}/labels"]
        lines.append(f"actual: {shown(lead, keys, f' from {count:.0f} labels')}")
    return lines + _other_metrics(metrics, lead, metric.name)


def _other_metrics(metrics: dict[str, float], evaluator: str, lead: str) -> list[str]:
    own = {k.partition("/")[2]: v for k, v in metrics.items() if k.startswith(f"{evaluator}/")}
    lines = []
    for name in (key.removeprefix("estimated_") for key in own if key.startswith("estimated_")):
        bounds = [f"{own.get(f'{name}_{side}', math.nan):.4g}" for side in ("lower", "upper")]
        if name != lead and bounds != ["nan", "nan"]:
            known = (kind for kind in ("reference", "actual") if f"{kind}_{name}" in own)
            beside = "".join(f", {kind} {own[f'{kind}_{name}']:.4g}" for kind in known)
            value = own[f"estimated_{name}"]
            lines.append(f"  {name}: {value:.4g} (interval {' to '.join(bounds)}){beside}")
    return lines


@click.group(
    cls=_Commands, context_settings={"token_normalize_func": lambda flag: flag.replace("_", "-")}
)
@click.version_option(package_name="mlflow-autoeval")
def main() -> None:
    """Estimate how well a model does on data that has no labels.

    MODEL is an MLflow model URI, or "none" for logged predictions. DATA is a folder of images, or
    a .npy, .npz, .parquet, .csv, .tsv, .jsonl or .xlsx file. Results go to the store in
    MLFLOW_TRACKING_URI.
    """
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    logger = logging.getLogger("mlflow_autoeval")
    logger.setLevel(logging.INFO)
    logger.handlers = [logging.StreamHandler()]


@main.command()
def demo() -> None:
    """Train a digit classifier, and estimate its accuracy on degraded images."""
    from mlflow_autoeval.demo import run_demo

    run_demo()


@main.command("log-reference")
@_model_argument
@click.argument("data")
@_option_flags("reference", without=("reference",), also=("id_column",))
def log_reference(model: str | None, data: str, **options: Any) -> None:
    """Log labelled DATA as MODEL's reference, and print its URI."""
    click.echo(_quietly(autoeval.log_reference, model, data, **_given(options)))


@main.command()
@click.argument("model", default="")
@_evaluators_flag("dal")
@_option_flags("reference", "fit", "run", also=("id_column",))
def fit(model: str, **options: Any) -> None:
    """Fit and log MODEL's regressor. With no MODEL, fit the demo's classifier."""
    options = _given(options)
    if not model:
        if "reference" in options:
            raise click.UsageError("A reference needs its MODEL, or 'none' for logged predictions.")
        from mlflow_autoeval.demo import demo_classifier

        click.echo("No model was given, so this fits the demo's digit classifier.")
        model, options["reference"], _ = demo_classifier()
    autoeval.fit_regressor(None if model == "none" else model, **options)


@main.command()
@_model_argument
@click.argument("data")
@_evaluators_flag("dal")
@click.option("--labels", help="Any labels: a column, 'folder', or a file of row ids and labels.")
@_json_flag
@_option_flags(*_ALL_STAGES)
def estimate(
    model: str | None,
    data: str,
    evaluators: list[str],
    labels: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Estimate MODEL's metrics on DATA.

    With --limit, --min-accuracy or --max-drop, exits with 0 for pass, 3 for fail and 4 for
    inconclusive.
    """
    names = list(checked_evaluators(evaluators))
    config = dict.fromkeys(names, _given(options))
    result = _quietly(
        mlflow.models.evaluate,
        model,
        data,
        targets=labels,
        evaluators=names,
        evaluator_config=config,
    )
    run = mlflow.last_active_run()
    assert run is not None
    gate = run.data.tags.get("autoeval.gate")
    segments = result.artifacts.get(f"{names[0]}_segments")
    if as_json:
        document = {"run_id": run.info.run_id, "gate": gate, "metrics": result.metrics}
        if segments:
            document["segments"] = json.loads(segments.content.to_json(orient="records"))
        click.echo(json.dumps(document))
    else:
        click.echo("\n".join(_figures(result.metrics, names)))
        if segments:
            _print_table(_brief(segments.content, options["limits"]), as_json=False)
        if gate == "inconclusive":
            click.echo(
                f"gate: {gate}. Label a small sample with `mlflow-autoeval audit` to settle it."
            )
        elif gate:
            click.echo(f"gate: {gate}")
        click.echo(f"run: {run.info.run_id}")
    sys.exit(GATE_EXIT_CODES[gate or "pass"])


@main.command()
@_model_argument
@click.argument("batches", nargs=-1, required=True)
@_evaluators_flag(None)
@click.option("--metric", help="The metric to rank by. Default: the leading one.")
@click.option("--labels", help="The batches' label column. Default: class folders, 'y' or 'label'.")
@_json_flag
@_option_flags(*_ALL_STAGES, without=(*_GATE_OPTIONS, "segment_by", "log_samples"))
def backtest(
    model: str | None, batches: tuple[str, ...], labels: str | None, as_json: bool, **options: Any
) -> None:
    """Rank the evaluators on labelled BATCHES, each a folder or a file."""
    labelled = {path: (path, labels) for path in batches}
    _print_table(_quietly(autoeval.backtest, model, labelled, **_given(options)), as_json)


@main.command()
@_model_argument
@click.argument("data")
@click.option("--series", help="The series' name. Default: after DATA and MODEL.")
@click.option("--time-column", help="Cut by this column of times. Default: by subfolder.")
@click.option("--period", help="With --time-column: hour, day, week or month.")
@click.option("--size", type=int, help="Cut every so many rows.")
@click.option("--labels", help="Labels known so far: a column, or a file of row ids and labels.")
@_evaluators_flag("dal")
@_json_flag
@_option_flags(*_ALL_STAGES)
def monitor(model: str | None, data: str, as_json: bool, **options: Any) -> None:
    """Add DATA's newly closed batches to a timeline.

    With a limit, exits as `estimate` does, for the latest batch.
    """
    timeline = _quietly(autoeval.monitor, model, data, **_given(options))
    if timeline.empty and not as_json:
        click.echo("No batch has closed yet.")
        return
    _print_table(timeline if as_json else _brief(timeline, options["limits"]), as_json)
    gate = timeline.attrs["gate"]
    if gate and any(options[name] is not None for name in _GATE_OPTIONS):
        click.echo(f"gate: {gate}", err=as_json)
        sys.exit(GATE_EXIT_CODES[gate])


@main.command()
@click.argument("model", required=False)
@click.argument("data", required=False)
@click.option("-n", "--rows", "n", default=100, show_default=True, help="How many rows to label.")
@click.option("--output", default="audit.csv", show_default=True, help="The CSV to write.")
@click.option("--labels", "sheet", help="A filled-in CSV to read back, in place of MODEL and DATA.")
@_json_flag
@_option_flags(*_ALL_STAGES, without=("segment_by", "log_samples"))
def audit(
    model: str | None, data: str | None, sheet: str | None, as_json: bool, **options: Any
) -> None:
    """Write the rows of DATA most worth labelling, or read their labels back.

    With a limit at either step, reading back exits as `estimate` does.
    """
    if sheet:
        from mlflow_autoeval.tracking.auditing import settle_audit

        given = {name: options[name] for name in ("confidence_level", "metrics", *_GATE_OPTIONS)}
        metrics, gate = _quietly(settle_audit, sheet, Options.parse(given))
        click.echo(json.dumps(metrics) if as_json else "\n".join(_figures(metrics, ["audit"])))
        if gate:
            click.echo(f"gate: {gate}", err=as_json)
        sys.exit(GATE_EXIT_CODES[gate or "pass"])
    if not (model and data):
        raise click.UsageError("Give MODEL and DATA to choose rows, or --labels to read them back.")
    path = _quietly(autoeval.audit, None if model == "none" else model, data, **_given(options))
    next_step = (
        f"Fill in the label column of {path}, then run: mlflow-autoeval audit --labels {path}"
    )
    click.echo(json.dumps({"sheet": str(path)}) if as_json else next_step)
