"""The command line and `mlflow run`."""

import json
import re

import mlflow
import pandas as pd
import pytest

from plugin_tests import support
from plugin_tests.support import command as run

QUICK = ["--meta-sets", "40", "--meta-set-size", "32"]


def test_from_class_folders_to_a_gate(store, cnn, digits):
    uri, names = support.log_torch(cnn), "zero one two three four five six seven eight nine".split()  # noqa: SIM905
    for folder, (images, labels) in {"reference": digits.reference, "new": digits.new}.items():
        support.write_images(folder, images, [names[label] for label in labels])
    assert "near chance" in run("log-reference", uri, "reference").stderr
    logged = run(
        "log-reference",
        uri,
        "reference",
        "--classes",
        ",".join(names),
        "--preprocess",
        '{"resize": 16}',
    )
    assert logged.stdout.startswith("runs:/")
    assert "Logged the regressor" in run("fit", uri, "--evaluators", "dal,atc", *QUICK).stdout

    found = json.loads(run("estimate", uri, "new", "--labels", "folder", "--json", *QUICK).stdout)
    assert found["gate"] is None and found["metrics"]["dal/actual_accuracy"] == support.accuracy(
        cnn, *digits.new
    )
    for limit, code in ((0.5, 0), (found["metrics"]["dal/estimated_accuracy"], 4), (1, 3)):
        result = run(
            "estimate", uri, "new", "--min-accuracy", limit, "--confidence-level", 0.3, *QUICK
        )
        assert result.exit_code == code and ("audit" in result.stdout) == (code == 4)
    ranking = json.loads(
        run("backtest", uri, "new", "--evaluators", "dal,atc", "--json", *QUICK).stdout
    )
    assert {row["evaluator"] for row in ranking} == {"dal", "atc"}
    assert support.regressor_count(uri) == 1


def test_monitor_and_audit(table_uri, table):
    frame = table.new.assign(day=[f"2026-05-0{1 + row // 500}" for row in range(1000)])
    frame.to_csv("log.csv", index=False)
    result = run(
        "monitor",
        table_uri,
        "log.csv",
        "--time-column",
        "day",
        "--period",
        "day",
        "--labels",
        "label",
        "--min-accuracy",
        0.999,
        "--json",
        *QUICK,
    )
    assert result.exit_code == 3 and [row["rows"] for row in json.loads(result.stdout)] == [
        500,
        500,
    ]

    assert "--labels audit.csv" in run("audit", table_uri, "log.csv", "-n", 40, *QUICK).stdout
    sheet = pd.read_csv("audit.csv")
    sheet.assign(label=frame.label.to_numpy()[sheet.row]).to_csv("audit.csv")
    assert json.loads(run("audit", "--labels", "audit.csv", "--json").stdout)["audit/labels"] == 40


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["none", "nowhere"], 1, "no file or folder at nowhere"),
        (["none", "x", "--evaluators", "dall"], 1, "Unknown evaluator 'dall'"),
        (["none", "x", "--preprocess", "{"], 2, "--preprocess"),
    ],
)
def test_errors_are_one_line(store, arguments, code, message):
    result = run("estimate", *arguments)
    assert (
        result.exit_code == code and message in result.stderr and "Traceback" not in result.stderr
    )


def test_both_project_entry_points(store, digits):
    def project(entry_point, *parameters):
        flags = [word for each in (*parameters, "meta_sets=24") for word in ("-P", each)]
        command = [
            "-m",
            "mlflow",
            "run",
            support.ROOT,
            "-e",
            entry_point,
            "--env-manager",
            "local",
            "--experiment-name",
            "project",
        ]
        output = support.finish(
            support.start(*command, *flags, MLFLOW_EXPERIMENT_ID="", MLFLOW_EXPERIMENT_NAME="")
        )
        query = f"tags.`mlflow.project.entryPoint` = '{entry_point}'"
        return output, mlflow.search_runs(
            experiment_names=["project"], filter_string=query, output_format="list"
        )[0]

    output, fit_run = project("fit_regressor")
    assert "the demo's digit classifier" in output and "dal/heldout_rmse" in fit_run.data.metrics
    model_uri = re.search(r"evaluate\('(.*?)'", output)[1]
    _, estimate_run = project(
        "estimate", f"model_uri={model_uri}", f"data={support.write_images('new', digits.new[0])}"
    )
    assert estimate_run.data.metrics["dal/estimated_accuracy"] > 0.7
    assert support.regressor_count(model_uri) == 1
