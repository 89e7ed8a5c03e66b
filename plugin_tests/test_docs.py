"""The manual's code and the examples that need no download, run as they stand."""

import re
from dataclasses import fields

import pytest

from mlflow_autoeval.cli import main
from mlflow_autoeval.metasets.meta_set import wide_shifts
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


def test_the_recipe_for_a_new_method(cnn, digits, monkeypatch):
    from mlflow_autoeval.methods.published import PUBLISHED

    monkeypatch.setitem(PUBLISHED, "mean-gap", run("docs/architecture.md")["METHOD"])
    assess = support.core_estimator(cnn, *digits.reference, ("mean-gap",))
    clean, damaged = (
        assess(support.blurred(digits.new[0], r)).estimates["mean-gap"] for r in (0, 3)
    )
    assert clean.accuracy > damaged.accuracy + 0.1


@pytest.mark.parametrize("name", ["table.py", "logged_predictions.py"])
def test_examples_print_estimates_near_the_truth(name, capsys):
    pairs = re.findall(r"estimate ([\d.]+)%, truth ([\d.]+)%", run_example(name, capsys))
    assert pairs and all(abs(float(estimate) - float(truth)) < 15 for estimate, truth in pairs)


def test_the_alias_moves_only_where_the_lower_bound_passes(capsys):
    output = run_example("promote.py", capsys)
    assert "north: now points" in output and "south: held back" in output


def test_the_better_version_gets_the_higher_estimate(capsys):
    output = run_example("compare_versions.py", capsys)
    for key in ("estimated_accuracy", "actual_accuracy"):
        first, second = map(float, re.findall(rf"{key}: ([\d.]+)%", output))
        assert second > first


def test_a_models_own_rotation_head_is_used(capsys):
    import mlflow

    from mlflow_autoeval.tracking.regressors import open_regressor

    assert "rotation/score" in run_example("rotation_head.py", capsys)
    regressor, _ = open_regressor(mlflow.last_active_run().data.tags["autoeval.regressor_uri"])
    assert "own_order" in regressor.states["rotation"]


def test_the_manual_names_every_option_command_and_shift():
    reference, methods = (
        (ROOT / f"docs/{page}.md").read_text() for page in ("reference", "methods")
    )
    assert all(
        f"`{name}" in reference for name in [*(f.name for f in fields(Options)), *main.commands]
    )
    shifts = [name for kind in ("images", "table", "text", "scores") for name in wide_shifts(kind)]
    assert all(name.replace("_", " ") in methods for name in shifts)
