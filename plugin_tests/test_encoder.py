"""The pretrained second opinion: what it adds, where it comes from, and life without it."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import mlflow_autoeval as autoeval
from mlflow_autoeval.modalities.images.embedding import ImageEmbedder
from mlflow_autoeval.models.encoder import Encoder
from mlflow_autoeval.tracking.regressors import open_regressor
from plugin_tests import encoders, support
from plugin_tests.support import QUICK, evaluate

TOPICS = {"sport": "goal match team coach", "money": "bank loan price share"}
FILLERS = "the a of and"
STRANGE = "xylem quark fjord nymph glyph waltz"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, digits):
    return encoders.image_encoder(tmp_path_factory.mktemp("encoder"), *digits.training)


@pytest.fixture(scope="module")
def regressor(store, cnn, digits, folder):
    uri = support.log_with_reference(cnn, digits)
    return uri, autoeval.fit_regressor(uri, meta_sets=120, encoder=folder).model_uri


def estimate(regressor, images, **options):
    return evaluate(regressor[0], images, regressor=regressor[1], **options)


def articles(seed, rows=500):
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(TOPICS), rows)
    everything = " ".join([FILLERS, *TOPICS.values()])
    pools = {
        label: f"{everything} {words} {words} {words}".split() for label, words in TOPICS.items()
    }
    texts = [" ".join(rng.choice(pools[label], 9)) for label in labels]
    return pd.DataFrame({"text": texts, "label": labels})


def test_clean_rows_are_read_closely_and_as_known(regressor, cnn, digits):
    found = estimate(regressor, digits.new[0])
    truth = support.accuracy(cnn, *digits.new)
    assert found["estimated_accuracy"] == pytest.approx(truth, abs=0.025)
    assert found["accuracy_lower"] < truth < found["accuracy_upper"]
    assert found["estimated_unknown_share"] < 0.02


def test_the_regressor_records_its_encoder_and_needs_no_reference(regressor, digits, folder):
    stored = open_regressor(regressor[1])[0]
    assert stored.encoder == Encoder.named(str(folder)).located()[0] and stored.encoder.revision
    assert mlflow.get_logged_model(regressor[1][8:]).tags["autoeval.encoder"] == str(stored.encoder)
    loaded = mlflow.pyfunc.load_model(regressor[1]).predict(digits.new[0]).iloc[0]
    found = estimate(regressor, digits.new[0][::-1])
    assert loaded["dal/estimated_accuracy"] == pytest.approx(found["estimated_accuracy"], abs=1e-6)


def test_it_sees_a_bounded_sample(regressor, digits, monkeypatch):
    seen = []
    embed = ImageEmbedder.__call__
    monkeypatch.setattr(
        ImageEmbedder, "__call__", lambda self, rows: seen.append(len(rows)) or embed(self, rows)
    )
    estimate(regressor, np.concatenate([digits.new[0], digits.training[0], digits.reference[0]]))
    assert seen == [512]


@pytest.mark.parametrize("rows", [1, 2, 9])
def test_a_handful_of_rows_has_a_wide_interval(regressor, digits, rows):
    found = estimate(regressor, digits.new[0][:rows])
    assert 0 <= found["accuracy_lower"] <= found["estimated_accuracy"] <= found["accuracy_upper"]
    assert found["accuracy_upper"] - found["accuracy_lower"] > 0.1


@pytest.mark.parametrize("share", [0.1, 0.3, 0.5])
def test_texts_of_no_known_class_are_counted_as_wrong(store, tmp_path, share):
    words = " ".join([FILLERS, STRANGE, *TOPICS.values()]).split()
    folder = encoders.text_encoder(tmp_path / "encoder", words)
    training, reference, new = (articles(seed) for seed in range(3))
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    model.fit(training.text, training.label)
    rng = np.random.default_rng(0)
    count = round(share * len(new))
    new.loc[: count - 1, "text"] = [" ".join(rng.choice(STRANGE.split(), 9)) for _ in range(count)]
    new.loc[: count - 1, "label"] = "other"
    options = {"encoder": folder, "meta_sets": 120, "meta_set_size": None, "confidence_level": 0.99}
    assess = support.core_estimator(model, reference[["text"]], reference.label, **options)
    assessment = assess(new[["text"]])
    found = assessment.estimates["dal"]
    truth = np.mean(model.predict(new.text) == new.label)
    assert found.statistics["estimated_unknown_share"] == pytest.approx(share, abs=0.08)
    assert found.lower < truth < found.upper and found.value == pytest.approx(truth, abs=0.08)
    assert "no known class" in found.remarks[0]
    assert found.distribution.per_class().share.sum() == pytest.approx(1 - share, abs=0.08)
    rows = assessment.tables()["rows"]
    assert rows.probability_right[:count].median() == 0


def test_without_the_default_the_fit_goes_on_and_says_so(store, cnn, digits):
    uri = support.log_with_reference(cnn, digits)
    with pytest.warns(UserWarning, match="facebook/dinov2-small cannot be had"):
        found = evaluate(uri, digits.new[0], **QUICK)
    assert "estimated_unknown_share" not in found
    stored = open_regressor(support.tags()["autoeval.regressor_uri"])[0]
    assert stored.encoder is None and "cannot be had" in stored.encoder_absence
    evaluate(uri, digits.new[0], **QUICK)
    assert support.regressor_count(uri) == 1


def test_a_name_loads_at_a_recorded_revision_and_is_used_once_it_can_be_had(
    store, cnn, digits, folder, tmp_path, monkeypatch
):
    uri = support.log_with_reference(cnn, digits)
    with pytest.warns(UserWarning, match="cannot be had"):
        evaluate(uri, digits.new[0], encoder="lab/digits", **QUICK)
    commit = "0123456789" * 4
    repository = tmp_path / "hub/models--lab--digits"
    shutil.copytree(folder, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    assert "estimated_unknown_share" in evaluate(uri, digits.new[0], encoder="lab/digits", **QUICK)
    stored = open_regressor(support.tags()["autoeval.regressor_uri"])[0]
    assert stored.encoder == Encoder("lab/digits", commit)


def test_an_encoder_that_has_changed_since_the_fit_is_not_used(
    store, cnn, digits, folder, tmp_path
):
    copy = shutil.copytree(folder, tmp_path / "encoder")
    uri = support.log_with_reference(cnn, digits)
    pinned = autoeval.fit_regressor(uri, encoder=copy, **QUICK).model_uri
    encoders.image_encoder(copy, digits.new[0][:64], digits.new[1][:64])
    with pytest.warns(UserWarning, match="holds other weights"):
        assert "estimated_unknown_share" not in evaluate(uri, digits.new[0], regressor=pinned)
    assert "estimated_unknown_share" in evaluate(uri, digits.new[0], encoder=copy, **QUICK)
    assert support.regressor_count(uri) == 2


def test_pickles_and_remote_code_are_never_loaded(cnn, digits, folder, tmp_path):
    pickled = shutil.copytree(folder, tmp_path / "pickled")
    (pickled / "model.safetensors").unlink()
    torch.save({}, pickled / "pytorch_model.bin")
    with pytest.raises(autoeval.AutoEvalError, match="Pickled weights are never loaded"):
        support.core_estimator(cnn, *digits.reference, encoder=pickled)

    custom = shutil.copytree(folder, tmp_path / "custom")
    own = {"AutoConfig": "code.Config", "AutoModel": "code.Model"}
    (custom / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": own}))
    (custom / "code.py").write_text("open('ran', 'w')")
    with pytest.raises(autoeval.AutoEvalError, match="cannot be used"):
        support.core_estimator(cnn, *digits.reference, encoder=custom)
    assert not Path("ran").exists()


def test_an_encoder_that_cannot_apply_is_named(cnn, digits, pipeline, table, tmp_path):
    for_text = encoders.text_encoder(tmp_path / "text", ["a"])
    with pytest.raises(autoeval.AutoEvalError, match="takes no images"):
        support.core_estimator(cnn, *digits.reference, encoder=for_text)
    with pytest.raises(autoeval.AutoEvalError, match="is no folder"):
        support.core_estimator(cnn, *digits.reference, encoder=tmp_path / "mistyped")
    with pytest.raises(autoeval.AutoEvalError, match="does not apply to table data"):
        support.core_estimator(pipeline, table.reference, "label", encoder=for_text)
