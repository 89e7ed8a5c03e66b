"""Data, models and shortcuts that several test files use."""

import os
import subprocess
import sys
import textwrap
from collections import namedtuple
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import torch
from click.testing import CliRunner
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn

import mlflow_autoeval as autoeval
from mlflow_autoeval import demo, evaluator_names
from mlflow_autoeval.cli import main
from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.fitting import fit
from mlflow_autoeval.modalities.registry import infer_format, modality_named, runner_for
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.models.registry import adapt
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.measuring import Measurements
from mlflow_autoeval.pipeline.reference import prepare_reference
from mlflow_autoeval.tasks.classification.task import Classification
from mlflow_autoeval.workflows.assessor import Assessor

ROOT = Path(__file__).parent.parent
blurred = demo.blurred
EVALUATORS = [name for name in evaluator_names.EVALUATORS if name != "dle"]  # for classifiers
QUICK = {"meta_sets": 24, "meta_set_size": 32}
QUICK_FLAGS = [f"--{key}={value}" for key, value in QUICK.items()]
Splits = namedtuple("Splits", "training reference new")


class DigitNet(nn.Module):
    def __init__(self, classes=10):
        super().__init__()
        self.conv1, self.norm = nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8)
        self.conv2 = nn.Conv2d(8, 8, 3, padding=1)
        self.hidden, self.drop = nn.Linear(8 * 4 * 4, 24), nn.Dropout(0.1)
        self.head = nn.Linear(24, classes)

    def features(self, x):
        x = nn.functional.max_pool2d(self.norm(self.conv1(x)).relu(), 2)
        x = nn.functional.max_pool2d((self.conv2(x) + x).relu(), 2)
        return self.drop(self.hidden(x.view(x.size(0), -1)).relu())

    def forward(self, x):
        return self.head(self.features(x))


class Wrapped(nn.Module):
    """A model with another function applied to its logits."""

    def __init__(self, model, after):
        super().__init__()
        self.model, self.after = model, after

    def forward(self, x):
        return self.after(self.model(x))


def digit_splits():
    return Splits(*demo.digit_splits())


def as_input(images):
    return (images[:, None] / 255).astype(np.float32)


def train(model, images, labels, epochs=12):
    torch.manual_seed(0)
    for layer in model.modules():
        getattr(layer, "reset_parameters", bool)()
    inputs, targets = torch.from_numpy(as_input(images)), torch.from_numpy(labels)
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(epochs):
        for rows in torch.randperm(len(inputs)).split(50):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs[rows]), targets[rows]).backward()
            optimizer.step()
    return model.eval()


def logits(model, images):
    with torch.no_grad():
        return model(torch.from_numpy(as_input(images))).numpy()


def accuracy(model, images, labels):
    return float(np.mean(logits(model, images).argmax(1) == labels))


def log_torch(model, example_rows=2, **arguments):
    example = np.zeros((example_rows, 1, 16, 16), np.float32)
    arguments |= {"input_example": example, "pip_requirements": ["torch"]}
    return mlflow.pytorch.log_model(model, name="classifier", **arguments).model_uri


def log_sklearn(model):
    arguments = {"serialization_format": "cloudpickle", "pip_requirements": ["scikit-learn"]}
    return mlflow.sklearn.log_model(model, name="classifier", **arguments).model_uri


def log_with_reference(model, digits, **arguments):
    uri = log_torch(model, **arguments)
    autoeval.log_reference(uri, *digits.reference)
    return uri


def loan_table(rows=3000):
    """A made-up table with numbers, whole numbers, a category and gaps."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "income": rng.normal(50, 15, rows).round(2),
            "debt": rng.gamma(4, 5, rows).round(2),
            "years": rng.integers(0, 30, rows),
            "region": rng.choice(["north", "south", "NA"], rows),
        }
    )
    merit = (frame.income - frame.debt - 30) / 5 + (frame.years - 15) / 6 + (frame.region == "NA")
    frame["label"] = np.where(merit + rng.logistic(size=rows) > 0, "repaid", "default")
    frame.loc[::37, "debt"] = np.nan
    return Splits(*(frame.iloc[part] for part in np.array_split(np.arange(rows), 3)))


def table_pipeline(table):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (numbers, ["income", "debt", "years"]), (OneHotEncoder(handle_unknown="ignore"), ["region"])
    )
    model = make_pipeline(columns, LogisticRegression())
    return model.fit(table.training.drop(columns="label"), table.training.label)


def log_table_model(table):
    uri = log_sklearn(table_pipeline(table))
    autoeval.log_reference(uri, table.reference, "label")
    return uri


def evaluate(model, data, evaluator="dal", targets=None, **options):
    """One evaluator's metrics, without their prefix."""
    result = mlflow.models.evaluate(
        model, data, targets=targets, evaluators=[evaluator], evaluator_config={evaluator: options}
    )
    return {key.partition("/")[2]: value for key, value in result.metrics.items()}


def note(run_id=None):
    """A run's description, by default the last run's."""
    return tags(run_id)["mlflow.note.content"]


def tags(run_id=None):
    return mlflow.get_run(run_id or mlflow.last_active_run().info.run_id).data.tags


def command(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)


def report(evaluator="dal"):
    """The last run's HTML report."""
    run = mlflow.last_active_run().info.run_id
    folder = mlflow.MlflowClient().list_artifacts(run, "autoeval")[0].path
    return mlflow.artifacts.load_text(f"runs:/{run}/{folder}/{evaluator}_report.html")


def flipped(labels):
    return labels.map({"repaid": "default", "default": "repaid"})


def core_estimator(model, data, targets, evaluators=("dal",), **options):
    """A function from data to its assessment, fitted with no tracking store."""
    model = model if isinstance(model, Model) else adapt(model)
    options = Options(targets=targets, **QUICK | options)
    regressor = fit(model, prepare_reference(model, data, options), evaluators, options)

    def assess(batch):
        rows = regressor.format.read(collect(batch))
        assessor = Assessor.of(regressor, model, rows, dict.fromkeys(evaluators, options))
        return assessor.assess(assessor.observe(rows))

    return assess


def fit_data(reference, options, source=None, sets=(), meta_sets=()):
    """What an estimator is fitted on, from a classifier's outputs alone."""
    classes = [str(number) for number in range(reference.outputs.log_probs.shape[1])]
    measured = Measurements(reference, source or reference.outputs, {}, meta_sets, sets)
    return FitData(measured, Classification(classes), modality_named("images"), options)


def model_inputs(images, signature=None, preprocess=None):
    """What a model with this signature is given for some images."""
    seen = []
    model = Model(predict=seen.append, signature=signature)
    image_format = infer_format(collect(images), model, Options(preprocess=preprocess))
    rows = image_format.read(collect(images))
    runner_for(model, rows, Options()).raw_outputs(rows.batch())
    return seen[0]


def write_images(folder, images, subfolders=None, suffix="png"):
    for row, image in enumerate(images):
        path = Path(
            folder, "" if subfolders is None else str(subfolders[row]), f"{row:04}.{suffix}"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return Path(folder)


def start(*command, **environment):
    """A fresh Python process on the present store."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shared = {
        "MLFLOW_TRACKING_URI": mlflow.get_tracking_uri(),
        "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")]).rstrip(
            os.pathsep
        ),
        "PATH": path,
    }
    return subprocess.Popen(
        [sys.executable, *map(str, command)],
        env={key: value for key, value in (os.environ | shared | environment).items() if value},
        text=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def finish(process):
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return output


def run_python(code, **environment):
    return finish(start("-c", textwrap.dedent(code), **environment))


def regressor_count(model_uri):
    experiments = [each.experiment_id for each in mlflow.search_experiments()]
    query = f"tags.`autoeval.classifier_id` = '{model_uri.split('/')[-1]}'"
    found = mlflow.search_logged_models(experiments, query, output_format="list")
    return sum(model.status == "READY" for model in found)
