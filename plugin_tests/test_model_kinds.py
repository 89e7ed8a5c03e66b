"""Ordinary models that need handling of their own, and those that are not supported."""

from importlib.util import find_spec

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
import xgboost
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import mlflow_autoeval as autoeval
from mlflow_autoeval import AutoEvalError
from plugin_tests import support
from plugin_tests.support import QUICK, evaluate

pytestmark = pytest.mark.usefixtures("store")


def lightgbm_classifier(x, y):
    model = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(x, y)
    return model, model.predict


def lightgbm_booster(x, y):
    model = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(x, y), 20)
    return model, lambda frame: model.predict(frame) > 0.5


def xgboost_classifier(x, y):
    model = xgboost.XGBClassifier(n_estimators=20, enable_categorical=True, n_jobs=1).fit(x, y)
    return model, model.predict


def xgboost_booster(x, y):
    model = xgboost.train(
        {"objective": "binary:logistic"}, xgboost.DMatrix(x, y, enable_categorical=True), 20
    )
    return model, lambda frame: model.predict(xgboost.DMatrix(frame, enable_categorical=True)) > 0.5


@pytest.mark.parametrize(
    "train", [lightgbm_classifier, lightgbm_booster, xgboost_classifier, xgboost_booster]
)
@pytest.mark.parametrize("logged", [True, False])
def test_boosters_on_category_columns_with_a_csv_reference(table, train, logged):
    whole = pd.concat(table)
    whole = whole.assign(
        region=whole.region.mask(whole.index % 700 == 0, "island").astype("category"),
        years=(whole.years // 6).astype("category"),
        label=(whole.label == "repaid").astype(int),
    )
    training, reference, new = (whole.loc[part.index] for part in table)
    model, predict = train(training.drop(columns="label"), training.label)
    if logged:
        flavor = getattr(mlflow, type(model).__module__.partition(".")[0])
        model = flavor.log_model(model, name="boosted", pip_requirements=[]).model_uri
    reference.to_csv("reference.csv", index=False)
    autoeval.log_reference(model, "reference.csv")
    for batch in (new, new[new.region != "island"]):
        batch.to_csv("new.csv", index=False)
        found = evaluate(model, "new.csv", targets="label", **QUICK)
        assert found["actual_accuracy"] == np.mean(
            predict(batch.drop(columns="label")) == batch.label
        )
    assert found["reference_accuracy"] == np.mean(
        predict(reference.drop(columns="label")) == reference.label
    )


@pytest.mark.parametrize("classes", [3, 5])
def test_an_svc_that_scores_pairs_of_classes(digits, classes):
    training, reference, new = ((x.reshape(len(x), -1)[:, ::8], y % classes) for x, y in digits)
    model = make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo")).fit(*training)
    found = evaluate(model, new[0], targets=new[1], reference=reference, **QUICK)
    assert found["actual_accuracy"] == model.score(*new)
    assert found["estimated_accuracy"] == pytest.approx(model.score(*new), abs=0.1)
    assert model[-1].decision_function_shape == "ovo"


@pytest.mark.parametrize("family", ["Roberta", "XLNet"])
def test_text_models_whose_tokenizer_states_no_length(family):
    words = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *"abcdefgh"]
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    tokenizer.padding_side = "left" if family == "XLNet" else "right"
    sizes = {
        "Roberta": {
            "hidden_size": 8,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "intermediate_size": 8,
            "max_position_embeddings": 34,
        },
        "XLNet": {"d_model": 8, "n_layer": 1, "n_head": 1, "d_inner": 8},
    }[family]
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(
        vocab_size=len(words), pad_token_id=1, initializer_range=0.5, **sizes
    )
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    pipeline = transformers.pipeline("text-classification", model=model, tokenizer=tokenizer)
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(list("abcdefgh"), rng.integers(1, 60))) for _ in range(60)]
    cut = {"truncation": True, "max_length": 32} if family == "Roberta" else {}
    labels = np.array([int(row["label"][-1]) for row in pipeline(texts, **cut)])
    labels[:6] ^= 1
    found = evaluate(pipeline, texts, reference=(texts, labels), meta_sets=8, meta_set_size=16)
    assert found["reference_accuracy"] == 0.9


@pytest.mark.skipif(not find_spec("tensorflow"), reason="TensorFlow is not installed")
def test_keras_on_tensorflow(digits):
    np.savez("digits.npz", x=digits.reference[0], y=digits.reference[1])
    # In a process of its own, since TensorFlow can crash one in which torch has loaded Triton.
    output = support.run_python(f"""
        import keras, mlflow, numpy as np, mlflow_autoeval
        images, labels = np.load("digits.npz").values()
        x = images[..., None] / np.float32(255)
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Flatten(), keras.layers.Dense(10, "softmax")]
        model = keras.Sequential([keras.Input((16, 16, 1)), *layers])
        model.compile("adam", "sparse_categorical_crossentropy")
        model.fit(x, labels, epochs=10, verbose=0)
        forms = [model] + [
            flavor.log_model(model, name="keras", pip_requirements=[]).model_uri
            for flavor in (mlflow.tensorflow, mlflow.keras)
        ]
        call = dict(evaluators="dal", evaluator_config={QUICK} | dict(reference=(images, labels)))
        results = [mlflow.evaluate(form, images, **call) for form in forms]
        print(np.mean(model.predict(x, verbose=0).argmax(1) == labels))
        print(*(result.metrics["dal/reference_accuracy"] for result in results))
    """)
    assert len(set(output.split()[-4:])) == 1


@pytest.mark.parametrize("url", ["http://127.0.0.1:1/invocations", "endpoints:/shop"])
def test_a_url_is_told_how_to_be_wrapped(table, url):
    with pytest.raises(AutoEvalError, match="Wrap it in a function"):
        evaluate(url, table.new)


@pytest.mark.parametrize("rounded", [1.0000002, -1e-9])
@pytest.mark.parametrize("where", ["reference", "batch"])
def test_a_probability_just_out_of_range_is_still_one(pipeline, table, rounded, where):
    log = pd.DataFrame({"score": pipeline.predict_proba(table.new)[:, 1], "label": table.new.label})
    off = log.assign(score=[rounded, *log.score[1:]])
    reference, batch = (off, log) if where == "reference" else (log, off)
    found = evaluate(None, batch, targets="label", reference=reference, **QUICK)
    assert found["actual_accuracy"] == np.mean((batch.score > 0.5) == (batch.label == "repaid"))


def test_independent_sigmoids_are_not_read_as_logits(cnn, digits):
    with pytest.raises(AutoEvalError, match=r"do not add up to 1.*task='multilabel'"):
        autoeval.log_reference(support.Wrapped(cnn, torch.sigmoid), *digits.reference)
