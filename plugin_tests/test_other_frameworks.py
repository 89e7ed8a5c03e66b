"""Image and text models that are not plain torch modules."""

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import mlflow_autoeval as autoeval
from mlflow_autoeval import AutoEvalError
from plugin_tests import support
from plugin_tests.support import QUICK, evaluate

pytestmark = pytest.mark.usefixtures("store")
WORDS = {
    "bad": "awful dull poor weak slow",
    "good": "fine great warm smart fun",
    "": "the film was a plot cast",
}


def reviews(seed, rows=600):
    """Made-up texts in which most sentiment words agree with the label."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(["bad", "good"], rows)
    pools = {
        label: f"{' '.join(WORDS.values())} {WORDS[label]} {WORDS[label]}".split()
        for label in WORDS
    }
    return pd.DataFrame(
        {"text": [" ".join(rng.choice(pools[label], 7)) for label in labels], "label": labels}
    )


def test_an_onnx_model(cnn, digits):
    example = (torch.rand(2, 1, 16, 16),)
    exported = torch.onnx.export(cnn, example, dynamic_shapes=({0: "rows"},), verbose=False)
    uri = mlflow.onnx.log_model(
        exported.model_proto, name="onnx", pip_requirements=["onnx"]
    ).model_uri
    autoeval.log_reference(uri, *digits.reference)
    found = evaluate(uri, support.blurred(digits.new[0], 2), targets=digits.new[1], meta_sets=100)
    assert found["actual_accuracy"] < 0.85
    assert found["estimated_accuracy"] == pytest.approx(found["actual_accuracy"], abs=0.12)
    assert "feature_shift" not in found


def test_a_custom_pyfunc_with_channels_last(cnn, digits):
    class Scorer(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return pd.DataFrame(support.logits(cnn, model_input[..., 0]))

    example = digits.new[0][:2, :, :, None]
    uri = mlflow.pyfunc.log_model(
        name="custom", python_model=Scorer(), input_example=example, pip_requirements=[]
    ).model_uri
    found = evaluate(uri, digits.new[0], reference=digits.reference, **QUICK)
    assert found["reference_accuracy"] == support.accuracy(cnn, *digits.reference)


def test_a_transformers_image_pipeline_brings_its_preprocessing_and_classes():
    import transformers

    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        hidden_sizes=[8], depths=[1], embedding_size=8, id2label={0: "dark", 1: "light"}
    )
    model = transformers.ResNetForImageClassification(config).eval()
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 16})
    pipeline = transformers.pipeline("image-classification", model=model, image_processor=processor)
    colours = np.random.default_rng(0).integers(0, 256, (120, 3, 3, 3), np.uint8)
    images = [Image.fromarray(pixels).resize((30, 24)) for pixels in colours]
    with torch.no_grad():
        model.classifier[1].bias -= model(**processor(images, return_tensors="pt")).logits.mean(0)
    labels = np.array([found[0]["label"] for found in pipeline(images)])
    assert 0.2 < np.mean(labels == "dark") < 0.8
    labels[:12] = np.where(labels[:12] == "dark", "light", "dark")
    found = evaluate(pipeline, images, reference=(images, labels), **QUICK)
    assert found["reference_accuracy"] == pytest.approx(0.9, abs=0.02) and "feature_shift" in found


def test_a_scikit_learn_text_pipeline_in_every_form():
    training, reference, new = map(reviews, range(3))
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(
        training.text, training.label
    )
    uri = support.log_sklearn(model)
    autoeval.log_reference(uri, reference)
    clipped = new.assign(text=new.text.str.split().str[:2].str.join(" "))
    found = evaluate(uri, clipped, targets="label")
    assert found["actual_accuracy"] < found["reference_accuracy"] - 0.08
    assert found.pop("actual_accuracy") == pytest.approx(found["estimated_accuracy"], abs=0.06)
    assert found.pop("actual_macro_f1") == pytest.approx(found["estimated_macro_f1"], abs=0.06)
    assert found.pop("labels") == len(clipped)
    found = {key: value for key, value in found.items() if not key.startswith("actual_")}
    clipped.assign(source="web").to_csv("texts.csv", index=False)
    for form in (list(clipped.text), clipped.text, clipped.text.to_numpy(), "texts.csv"):
        assert evaluate(uri, form) == found
    with pytest.raises(AutoEvalError, match="row 1 holds None"):
        evaluate(uri, ["fine", None])


def test_a_logged_transformers_text_classifier():
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *" ".join(WORDS.values()).split()]
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 16,
    }
    config = transformers.BertConfig(
        vocab_size=len(words), max_position_embeddings=32, id2label={0: "good", 1: "bad"}, **sizes
    )
    model, training = transformers.BertForSequenceClassification(config), reviews(0)
    tokens, optimizer = (
        tokenizer(list(training.text), return_tensors="pt"),
        torch.optim.Adam(model.parameters(), 0.01),
    )
    for _ in range(40):
        optimizer.zero_grad()
        model(
            **tokens, labels=torch.tensor((training.label == "bad").to_numpy(int))
        ).loss.backward()
        optimizer.step()
    pipeline = transformers.pipeline("text-classification", model=model.eval(), tokenizer=tokenizer)
    uri = mlflow.transformers.log_model(
        pipeline, name="text", pip_requirements=["transformers"]
    ).model_uri
    reference, new = reviews(1), reviews(2)
    new.loc[0, "text"] = "fine " * 100
    autoeval.log_reference(uri, reference)
    found = evaluate(uri, new, targets="label", **QUICK)
    assert found["reference_accuracy"] == np.mean(
        [row["label"] for row in pipeline(list(reference.text))] == reference.label
    )
    assert found["estimated_accuracy"] == pytest.approx(found["actual_accuracy"], abs=0.08)
