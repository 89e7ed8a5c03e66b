"""Models that give each row any number of labels."""

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from scipy import sparse
from sklearn import metrics as sk
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC

import mlflow_autoeval as autoeval
from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.data.targets import split_labels
from mlflow_autoeval.models.registry import adapt
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.reference import prepare_reference
from mlflow_autoeval.tasks.multilabel.task import Multilabel
from plugin_tests import support
from plugin_tests.encoders import text_encoder
from plugin_tests.support import QUICK, QUICK_FLAGS, command, evaluate

pytestmark = pytest.mark.usefixtures("store")
NAMES = ["art", "food", "sport", "travel"]


def posts(rows, seed):
    rng = np.random.default_rng(seed)
    inputs = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("abcdef"))
    logits = inputs.to_numpy() @ np.random.default_rng(9).normal(0, 1.5, (6, 4)) - [1, 2, 2, 3]
    return inputs, pd.DataFrame((logits + rng.logistic(size=logits.shape) > 0) * 1, columns=NAMES)


TRAINING, REFERENCE, NEW = (posts(1200, seed) for seed in range(3))


def as_lists(flags):
    return [list(flags.columns[row == 1]) for row in flags.to_numpy()]


def by_scikit_learn(truth, decided):
    return {
        "micro_f1": sk.f1_score(truth, decided, average="micro"),
        "macro_f1": sk.f1_score(truth, decided, average="macro"),
        "hamming_loss": sk.hamming_loss(truth, decided),
        "accuracy": sk.accuracy_score(truth, decided),
    }


@pytest.fixture(scope="module")
def model():
    return OneVsRestClassifier(LogisticRegression()).fit(*TRAINING)


@pytest.fixture(scope="module")
def uri(store, model):
    uri = support.log_sklearn(model)
    autoeval.log_reference(uri, *REFERENCE)
    return uri


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        MultiOutputClassifier(LogisticRegression()),
        OneVsRestClassifier(LinearSVC()),
        ClassifierChain(LogisticRegression()),
        RandomForestClassifier(10, random_state=0),
        MLPClassifier(16, random_state=0),
    ],
    ids=lambda each: type(each).__name__,
)
def test_values_equal_scikit_learns_and_are_estimated(estimator):
    estimator.fit(*TRAINING)
    found = evaluate(estimator, NEW[0], targets=NEW[1], reference=REFERENCE, **QUICK)
    for kind, (inputs, truth) in (("reference", REFERENCE), ("actual", NEW)):
        for name, value in by_scikit_learn(truth, estimator.predict(inputs)).items():
            assert found[f"{kind}_{name}"] == pytest.approx(value)
            assert found[f"estimated_{name}"] == pytest.approx(value, abs=0.05)


def test_each_label_has_its_own_threshold_and_figures(uri, model):
    thresholds = dict(zip(NAMES[::-1], [0.2, 0.3, 0.6, 0.8], strict=True))
    config = {"dal": {"threshold": thresholds, "metrics": ["f1_samples", "roc_auc"], **QUICK}}
    result = mlflow.models.evaluate(
        uri, NEW[0], targets=NEW[1], evaluators=["dal"], evaluator_config=config
    )
    scores = model.predict_proba(NEW[0])
    decided = scores >= [0.8, 0.6, 0.3, 0.2]
    expected = by_scikit_learn(NEW[1], decided) | {
        "roc_auc": sk.roc_auc_score(NEW[1], scores),
        "f1_samples": sk.f1_score(NEW[1], decided, average="samples", zero_division=0),
    }
    for name, value in expected.items():
        assert result.metrics[f"dal/actual_{name}"] == pytest.approx(value, abs=1e-6)
        assert result.metrics[f"dal/estimated_{name}"] == pytest.approx(value, abs=0.04)
    labels = result.artifacts["dal_per_label"].content
    assert list(labels.label) == NAMES
    assert list(labels.recall) == pytest.approx(
        sk.recall_score(NEW[1], decided, average=None), abs=0.08
    )
    named = ["; ".join(row) or "none" for row in as_lists(pd.DataFrame(decided, columns=NAMES))]
    assert list(result.artifacts["dal_rows"].content.predicted) == named
    assert "Estimated metrics by label" in support.report()


FLAGS = NEW[1][:40]
FORMS = {
    "matrix": FLAGS.to_numpy(),
    "booleans": FLAGS.to_numpy(bool).tolist(),
    "tensor": torch.tensor(FLAGS.to_numpy(), dtype=torch.float32),
    "sparse": sparse.csr_matrix(FLAGS),
    "other column order": FLAGS[NAMES[::-1]].add_prefix("label_"),
    "lists": as_lists(FLAGS),
    "sets": pd.Series(map(set, as_lists(FLAGS))),
    "positions": [np.flatnonzero(row) for row in FLAGS.to_numpy()],
    "text": ["; ".join(row).upper() or "none" for row in as_lists(FLAGS)],
    "written lists": list(map(str, as_lists(FLAGS))),
    "by id": dict(enumerate(as_lists(FLAGS))),
    "table of ids": FLAGS.rename_axis("row").reset_index()[::-1],
}


@pytest.mark.parametrize("form", FORMS)
def test_targets_in_any_form_are_the_same(form):
    _, raw = split_labels(collect(NEW[0][:40]), FORMS[form])
    assert (Multilabel(NAMES).read_targets(raw) == FLAGS.to_numpy()).all()


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ([["art", "cars"]] * 1200, "'cars' is not among"),
        (NEW[1].drop(columns="art"), "Give each label one column"),
        (NEW[1].to_numpy()[:, :3], "3 columns, but the model has 4"),
        (NEW[1].assign(art=np.nan), "some labels and none for others"),
        (NEW[1][::-1], "ambiguous"),
    ],
)
def test_bad_targets_are_refused(uri, targets, message):
    with pytest.raises(autoeval.AutoEvalError, match=message):
        evaluate(uri, NEW[0], targets=targets, **QUICK)


def test_names_come_from_lists_and_a_wrong_order_is_refused(model):
    uri = autoeval.log_reference(model, REFERENCE[0], as_lists(REFERENCE[1]))
    found = evaluate(model, NEW[0], targets=NEW[1], reference=uri, **QUICK)
    assert found["actual_micro_f1"] == pytest.approx(
        by_scikit_learn(NEW[1], model.predict(NEW[0]))["micro_f1"]
    )
    with pytest.raises(autoeval.AutoEvalError, match="order of the labels"):
        autoeval.log_reference(model, *REFERENCE, classes=[*NAMES[1:], NAMES[0]])
    with pytest.raises(autoeval.AutoEvalError, match="one for each of the 4 labels"):
        autoeval.log_reference(model, *REFERENCE, threshold=[0.5, 0.5])


def test_damage_to_a_table_is_seen(uri):
    found = evaluate(uri, NEW[0] + [2, -2, 0, 0, 2, 0], targets=NEW[1], meta_sets=200)
    assert found["actual_micro_f1"] < found["reference_micro_f1"] - 0.15
    assert found["estimated_micro_f1"] == pytest.approx(found["actual_micro_f1"], abs=0.08)


def test_logged_scores_in_a_file_are_gated_by_the_command(model):
    for name, (inputs, truth) in (("reference", REFERENCE), ("new", NEW)):
        scores = pd.DataFrame(model.predict_proba(inputs), columns=NAMES).add_prefix("score_")
        scores.join(truth.add_prefix("label_")).to_csv(f"{name}.csv", index=False)
    uri = command("log-reference", "none", "reference.csv", "--predictions=score_*").stdout.strip()
    arguments = ("estimate", "none", "new.csv", "--reference", uri, "--threshold=0.4,0.4,0.5,0.5")
    assert command(*arguments, "--limit=hamming_loss=0.3", *QUICK_FLAGS).exit_code == 0
    failed = command(*arguments, "--labels=label_*", "--limit=micro_f1=0.99", *QUICK_FLAGS)
    assert failed.exit_code == 3 and "from 1200 labels" in failed.stdout


def test_an_image_model_with_sigmoids_is_followed_under_damage(cnn, digits):
    members = np.array([[d % 2, d > 4, d in (2, 3, 5, 7)] for d in range(10)], np.float32)
    network = support.Wrapped(cnn, lambda logits: logits.softmax(1) @ torch.tensor(members)).eval()
    autoeval.log_reference(network, digits.reference[0], members[digits.reference[1]])
    images, labels = digits.new
    for radius in (0, 2):
        found = evaluate(
            network, support.blurred(images, radius), targets=members[labels], meta_sets=200
        )
        assert found["micro_f1_lower"] < found["actual_micro_f1"] < found["micro_f1_upper"]
        assert found["estimated_micro_f1"] == pytest.approx(found["actual_micro_f1"], abs=0.1)
    assert found["actual_micro_f1"] < found["reference_micro_f1"] - 0.1


def test_it_is_monitored_backtested_and_audited(experiment, uri, model):
    inputs, truth = NEW
    timeline = autoeval.monitor(uri, inputs, size=600, labels=truth[:700], max_drop=0.2, **QUICK)
    assert list(timeline.labels) == [600, 100] and list(timeline.gate) == ["pass", "pass"]
    expected = by_scikit_learn(truth[:600], model.predict(inputs[:600]))
    assert timeline.actual_hamming_loss[0] == pytest.approx(expected["hamming_loss"])
    assert set(autoeval.backtest(uri, {"new": NEW}, **QUICK).evaluator) == {"dal", "cbpe"}
    sheet = autoeval.audit(uri, inputs, 200, **QUICK)
    rows = pd.read_csv(sheet)
    written = [", ".join(names) or "none" for names in as_lists(truth.loc[rows.row])]
    rows.assign(label=written).to_csv(sheet, index=False)
    found = autoeval.audit_result(sheet, confidence_level=0.99)
    for name, value in by_scikit_learn(truth, model.predict(inputs)).items():
        assert found[f"audit/{name}_lower"] < value < found[f"audit/{name}_upper"]


def test_a_transformers_pipeline_is_read_alike_bare_or_through_its_own_call(tmp_path):
    rng = np.random.default_rng(0)
    flags = pd.DataFrame((rng.random((900, 4)) < 0.3) * 1, columns=NAMES)
    said = flags * (rng.random(flags.shape) < 0.85)
    texts = [" ".join(["news", *names]) for names in as_lists(said)]
    folder = text_encoder(tmp_path, ["news", *NAMES])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        folder, problem_type="multi_label_classification", id2label=dict(enumerate(NAMES[::-1]))
    ).train()
    tokens = tokenizer(texts[:300], padding=True, return_tensors="pt")
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(60):
        optimizer.zero_grad()
        network(
            **tokens, labels=torch.tensor(flags[NAMES[::-1]][:300].to_numpy(np.float32))
        ).loss.backward()
        optimizer.step()
    pipeline = transformers.pipeline("text-classification", network.eval(), tokenizer=tokenizer)

    def called(batch):
        return pipeline(batch, top_k=None, batch_size=64)

    truth = flags[600:]
    scores = pd.DataFrame(
        [{each["label"]: each["score"] for each in row} for row in called(texts[600:])]
    )
    expected = sk.f1_score(truth, scores[NAMES] > 0.5, average="micro")
    for given in (pipeline, called):
        reference = (texts[300:600], as_lists(flags[300:600]))
        found = evaluate(given, texts[600:], targets=as_lists(truth), reference=reference, **QUICK)
        assert found["actual_micro_f1"] == pytest.approx(expected)
        assert found["micro_f1_lower"] < found["estimated_micro_f1"] < found["micro_f1_upper"]
        assert found["estimated_micro_f1"] == pytest.approx(found["reference_micro_f1"], abs=0.03)


def test_one_label_for_each_row_stays_a_classifiers(cnn, digits):
    images, labels = digits.reference
    named = np.where(np.arange(len(labels)) < 5, "other", labels.astype(str))
    for targets in (named[:, None], np.eye(10)[labels], pd.get_dummies(labels)):
        reference = prepare_reference(adapt(cnn), images, Options(targets=targets))
        assert reference.task.name == "classification"
