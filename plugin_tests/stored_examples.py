"""The models behind the stored examples, and how those were made.

After a new format version, add its examples beside the old ones, which never change:
python -m plugin_tests.stored_examples
"""

import json

import numpy as np
import torch
from torch import nn

from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.estimators.fitting import fit
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.models.registry import adapt
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.reference import prepare_reference
from mlflow_autoeval.storage.manifest import FORMAT_VERSION
from mlflow_autoeval.storage.reference import save_reference
from mlflow_autoeval.storage.regressor import Origin, save_regressor
from mlflow_autoeval.workflows.assessor import Assessor
from plugin_tests import support

FIXTURES = support.ROOT / "plugin_tests/fixtures"
OPTIONS = Options(meta_sets=12, meta_set_size=16, encoder="none")


def image_example():
    """A model that matches each class's mean image, so that no training can make it differ."""
    training, reference, new = support.digit_splits()
    model = (
        nn.Sequential(nn.Conv2d(1, 1, 4, 4), nn.Flatten(), nn.Linear(16, 10))
        .eval()
        .requires_grad_(False)
    )
    model[0].weight.fill_(1 / 16), model[0].bias.zero_()
    pooled = model[:2](torch.from_numpy(support.as_input(training[0])))
    means = torch.stack([pooled[training[1] == label].mean(0) for label in range(10)])
    model[2].weight.copy_(40 * means), model[2].bias.copy_(-20 * (means**2).sum(1))
    return model, (reference[0][:80], reference[1][:80]), new[0][:100]


def table_example():
    _, reference, new = support.loan_table(300)

    def scores(frame):
        return ((frame.income - frame.debt.fillna(20) - 30) / 5 + (frame.region == "NA")).to_numpy()

    return Model(predict=scores), (reference.drop(columns="label"), reference.label), new


def text_example():
    rng = np.random.default_rng(0)
    labels = rng.choice(["glad", "sad"], 200)
    words = ["it", "was", "so", "glad", "sad"]
    texts = np.array([" ".join([*rng.choice(words, 6), label]) for label in labels], object)

    def scores(batch):
        return np.array([[text.count("glad"), 0.9 * text.count("sad")] for text in batch])

    return Model(predict=scores), (texts[:100], labels[:100]), texts[100:]


def scores_example():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=200)
    logits = rng.normal(2 * np.eye(3)[labels])
    return Model(), (logits[:100], labels[:100]), 0.8 * logits[100:]


def regression_example():
    _, reference, new = support.loan_table(300)

    def debt(frame):
        return 10 + 0.2 * frame.income.fillna(50).to_numpy()

    inputs = reference[["income", "years"]]
    return Model(predict=debt), (inputs, reference.debt.fillna(20)), new


def multilabel_example():
    rng = np.random.default_rng(0)
    flags = rng.integers(2, size=(200, 3))
    logits = rng.normal(2 * flags - 1)
    return Model(), (logits[:100], flags[:100]), 0.8 * logits[100:]


FROM_FORMAT_2 = {"regression": regression_example, "multilabel": multilabel_example}
EXAMPLES = {
    "images": image_example,
    "table": table_example,
    "text": text_example,
    "scores": scores_example,
}
EVALUATORS = {
    "images": list(support.EVALUATORS),
    "table": ["dal", "fid"],
    "regression": ["dal", "dle"],
    "multilabel": ["dal", "cbpe"],
}


def as_model(model):
    return model if isinstance(model, Model) else adapt(model)


def metrics(regressor, model, batch):
    rows, options = (
        regressor.format.read(collect(batch)),
        dict.fromkeys(regressor.estimators, Options()),
    )
    assessor = Assessor.of(regressor, as_model(model), rows, options)
    assessment = assessor.assess(assessor.observe(rows))
    return {key: value for name in options for key, value in assessment.metrics(name).items()}


if __name__ == "__main__":
    for kind, example in (EXAMPLES | FROM_FORMAT_2).items():
        model, (data, labels), batch = example()
        folder = FIXTURES / f"format-{FORMAT_VERSION}" / kind
        for part in ("reference", "regressor"):
            (folder / part).mkdir(parents=True)
        reference = prepare_reference(
            as_model(model), data, Options(targets=np.asarray(labels), train_data=data[:30])
        )
        evaluators = EVALUATORS.get(kind, ["dal", "atc"])
        regressor = fit(as_model(model), reference, evaluators, OPTIONS)
        identity = "logged-predictions" if as_model(model).is_absent else None
        save_reference(reference, folder / "reference")
        save_regressor(regressor, Origin(identity, None, reference.digest), folder / "regressor")
        (folder / "expected.json").write_text(
            json.dumps(metrics(regressor, model, batch), indent=1)
        )
