"""The manual's code and the examples that need no download, run as they stand."""

import doctest
import re
from dataclasses import fields

import mlflow
import numpy as np
import pytest

import mlflow_autoeval as autoeval
from mlflow_autoeval import demo
from mlflow_autoeval.cli import main
from mlflow_autoeval.modalities.registry import MODALITIES
from mlflow_autoeval.options import Options
from plugin_tests import support
from plugin_tests.support import ROOT

pytestmark = pytest.mark.usefixtures("store")


def python_blocks(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


def run(page, **names):
    exec(python_blocks(page), names)
    return names


def run_example(name, capsys):
    exec((ROOT / "examples" / name).read_text(), {"__name__": "example"})
    return capsys.readouterr().out


def test_the_readme(cnn, digits):
    val_images, val_labels = digits.reference
    names = run(
        "README.md",
        model_uri=support.log_torch(cnn),
        val_images=val_images,
        val_labels=val_labels,
        new_images=digits.new[0],
    )
    assert names["result"].metrics["dal/estimated_accuracy"] > 0.85


def test_the_guide():
    assert run("docs/guide.md")["timeline"].actual_accuracy[0] > 0.9


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(autoeval, name) for name in autoeval.__all__ if name.islower()),
        mlflow.data.from_images,
        demo.blurred,
        demo.demo_classifier,
        demo.digit_splits,
    ],
    ids=lambda function: function.__name__,
)
def test_each_public_function_has_an_example_that_runs(function):
    example = doctest.DocTestParser().get_doctest(function.__doc__, {}, function.__name__, "", 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert result.attempted and not result.failed


def printed_figures(name, capsys):
    pairs = re.findall(r"estimate ([\d.]+)%?, truth ([\d.]+)", run_example(name, capsys))
    return np.array(pairs, float).T


def test_the_table_example_sees_the_drift_and_is_near_the_truth(capsys):
    estimates, truths = printed_figures("table.py", capsys)
    # Its reference has 300 rows and its batches 139, so sampling alone moves the gap by 2 points.
    assert estimates == pytest.approx(truths, abs=5)
    assert estimates[1] < estimates[0] - 2


def test_the_logged_example_follows_a_fall_of_twenty_points(capsys):
    (estimate,), (truth,) = printed_figures("logged_predictions.py", capsys)
    assert truth < 76 and estimate == pytest.approx(truth, abs=6)


def test_the_regression_example_tells_easier_rows_from_a_broken_column(capsys):
    estimates, truths = printed_figures("regression.py", capsys)
    assert estimates[:2] == pytest.approx(truths[:2], rel=0.15)
    assert estimates[1] < estimates[0] < estimates[2] / 3


def test_the_multilabel_example_is_near_on_clean_rows_and_sees_damage(capsys):
    estimates, truths = printed_figures("multilabel.py", capsys)
    assert estimates[0] == pytest.approx(truths[0], abs=2)
    assert truths[1] < truths[0] - 5 and estimates[1] < estimates[0] - 2


def test_the_alias_moves_only_where_the_lower_bound_passes(capsys):
    output = run_example("promote.py", capsys)
    assert "north: now points" in output and "south: held back" in output


def test_the_better_version_gets_the_higher_estimate(capsys):
    output = run_example("compare_versions.py", capsys)
    for key in ("estimated_accuracy", "actual_accuracy"):
        first, second = map(float, re.findall(rf"{key}: ([\d.]+)%", output))
        assert second > first


def test_a_models_own_rotation_head_is_used(capsys):
    from mlflow_autoeval.tracking.regressors import open_regressor

    assert "rotation/score" in run_example("rotation_head.py", capsys)
    regressor, _ = open_regressor(mlflow.last_active_run().data.tags["autoeval.regressor_uri"])
    assert regressor.estimators["rotation"].own_order is not None


def test_the_manual_names_every_option_command_and_shift():
    reference, methods = (
        (ROOT / f"docs/{page}.md").read_text() for page in ("reference", "methods")
    )
    assert all(
        f"`{name}" in reference for name in [*(f.name for f in fields(Options)), *main.commands]
    )
    shifts = [name for modality in MODALITIES for name in modality.shifts()]
    assert all(name.replace("_", " ") in methods for name in shifts)
