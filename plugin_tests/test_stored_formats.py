"""References and regressors of every released format must open, and give what they gave."""

import json

import numpy as np
import pytest

from mlflow_autoeval.regressor.fitting import fit
from mlflow_autoeval.regressor.manifest import FORMAT_VERSION
from mlflow_autoeval.regressor.stored_reference import load_reference
from mlflow_autoeval.regressor.stored_regressor import load_regressor
from plugin_tests.stored_examples import EXAMPLES, FIXTURES, OPTIONS, as_model, metrics

pytestmark = [
    pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1)),
    pytest.mark.parametrize("kind", EXAMPLES),
]


def test_a_stored_regressor_gives_its_estimates(version, kind):
    folder, (model, _, batch) = FIXTURES / f"format-{version}" / kind, EXAMPLES[kind]()
    regressor, _ = load_regressor(folder / "regressor", kind)
    expected = json.loads((folder / "expected.json").read_text())
    assert metrics(regressor, model, batch) == pytest.approx(expected, abs=2e-3, rel=2e-3)


def test_a_stored_reference_opens_whole_and_can_be_fitted(version, kind):
    folder, (model, (data, labels), _) = FIXTURES / f"format-{version}" / kind, EXAMPLES[kind]()
    reference = load_reference(folder / "reference", kind)
    keys = reference.rows.format.keys

    def labelled(batch, names):
        return sorted(zip(keys(batch), map(str, names), strict=True))

    assert labelled(
        reference.rows.batch(), np.array(reference.classes)[reference.labels]
    ) == labelled(data, labels)
    assert sorted(keys(reference.training_rows.batch())) == sorted(keys(data[:30]))
    expected = json.loads((folder / "expected.json").read_text())["dal/reference_accuracy"]
    assert fit(as_model(model), reference, ["dal"], OPTIONS).reference_accuracy == expected
