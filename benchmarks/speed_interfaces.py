"""Python, the command line and `mlflow run`, on small and large inputs of each kind."""

from pathlib import Path

import mlflow
import numpy as np
import pandas as pd

import mlflow_autoeval as autoeval
from benchmarks.scoring import print_table
from benchmarks.suites import read_npz
from benchmarks.table_suites import table_cases, text_case
from benchmarks.tables import run_cbpe
from benchmarks.timing import ROOT, evaluate, run, seconds
from examples.cifar_resnet import PREPROCESS, pretrained_resnet


def report(data: Path, nannyml: str | None) -> None:
    table, text = next(table_cases(data)), text_case(data)
    images, labels = read_npz(data / "cifar10/test.npz")
    example = np.zeros((2, 3, 32, 32), np.float32)
    uri = mlflow.pytorch.log_model(
        pretrained_resnet(data, 20), name="m", input_example=example, pip_requirements=[]
    ).model_uri
    autoeval.log_reference(uri, images[:5000], labels[:5000], preprocess=PREPROCESS)
    jobs = {"images (ResNet-20)": (uri, images, 10_000)}
    for name, case, large in (("table", table, 1_000_000), ("text", text, 100_000)):
        uri = mlflow.sklearn.log_model(
            case.model, name="m", serialization_format="cloudpickle", pip_requirements=[]
        ).model_uri
        autoeval.log_reference(uri, case.reference, "label")
        jobs[name] = (uri, pd.concat(case.batches.values()).drop(columns="label"), large)
    figures = {}
    for name, (uri, pool, large) in jobs.items():
        fit = seconds(autoeval.fit_regressor, uri)
        for count in (100, large):
            path = _saved(pool, count)
            project = [
                "run",
                ROOT,
                "-e",
                "estimate",
                "--env-manager",
                "local",
                "-P",
                f"model_uri={uri}",
                "-P",
                f"data={path}",
            ]
            figures[f"{name}, {count:,} rows"] = {
                "fit": fit,
                "Python": seconds(evaluate, uri, path),
                "command": seconds(run, "mlflow-autoeval", "estimate", uri, path),
                "mlflow run": seconds(run, "mlflow", *project),
            }
    print_table("Seconds through each interface", pd.DataFrame(figures).T)
    helps = {
        name: min(seconds(run, name, "--help") for _ in range(3))
        for name in ("mlflow-autoeval", "mlflow")
    }
    print_table("--help", pd.Series(helps, name="seconds").to_frame(), 2)
    _logged_predictions(
        table.probabilities(table.reference), table.reference.label.to_numpy(), nannyml
    )


def _saved(pool: np.ndarray | pd.DataFrame, count: int) -> str:
    rows = np.arange(count) % len(pool)
    if isinstance(pool, np.ndarray):
        np.save("batch.npy", pool[rows])
        return "batch.npy"
    pool.iloc[rows].to_parquet("batch.parquet", index=False)
    return "batch.parquet"


def _logged_predictions(scores: np.ndarray, labels: np.ndarray, nannyml: str | None) -> None:
    rng = np.random.default_rng(0)
    positive = (rng.choice(scores[:, 1], 1_000_000) + rng.normal(0, 1e-3, 1_000_000)).clip(
        1e-4, 1 - 1e-4
    )
    reference = autoeval.log_reference(None, pd.DataFrame({"scores": scores[:, 1]}), labels)
    autoeval.fit_regressor(None, reference)
    log = pd.DataFrame({"scores": positive})
    times = {"dal, with its report and logging": seconds(evaluate, None, log, reference=reference)}
    if nannyml:
        times["CBPE"] = run_cbpe(
            nannyml, scores, labels, {"log": np.column_stack([1 - positive, positive])}
        )["log"][3]
    print_table("1,000,000 logged predictions", pd.Series(times, name="seconds").to_frame(), 2)
