"""Which regressor a call gets, and what happens to stored artifacts that are not right."""

import json
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pytest

import mlflow_autoeval as autoeval
from mlflow_autoeval import AutoEvalError
from plugin_tests import support
from plugin_tests.support import QUICK, evaluate


@pytest.fixture
def model_uri(store, cnn, digits):
    return support.log_with_reference(cnn, digits, serialization_format="pickle")


def regressor_used(model_uri, digits, **options):
    evaluate(model_uri, digits.new[0][:40], "atc", **QUICK | options)
    return mlflow.last_active_run().data.tags["autoeval.regressor_uri"]


def test_any_change_that_matters_gets_a_new_regressor(model_uri, cnn, digits):
    images, labels = digits.reference
    used = [regressor_used(model_uri, digits)]
    assert regressor_used(model_uri, digits, batch_size=5, confidence_level=0.8) == used[0]
    used += [
        regressor_used(model_uri, digits, **change) for change in ({"seed": 1}, {"buckets": 5})
    ]
    edited = images.copy()
    edited[-1, -1, -1] ^= 1
    for reference, keywords in ((edited, {}), (images, {"preprocess": {"std": 0.9}})):
        autoeval.log_reference(model_uri, reference, labels, **keywords)
        used.append(regressor_used(model_uri, digits))
    used.append(
        regressor_used(
            support.log_with_reference(cnn, digits, serialization_format="pickle"), digits
        )
    )
    assert len(set(used)) == len(used)
    autoeval.log_reference(model_uri, images[::-1], labels[::-1])
    assert regressor_used(model_uri, digits) == used[0]


@pytest.mark.parametrize("deleted", ["model", "run"])
def test_a_deleted_regressor_is_refitted(model_uri, digits, deleted):
    first, client = regressor_used(model_uri, digits), mlflow.MlflowClient()
    logged = mlflow.get_logged_model(first.split("/")[-1])
    if deleted == "model":
        client.delete_logged_model(logged.model_id)
    else:
        client.delete_run(logged.source_run_id)
    assert regressor_used(model_uri, digits) != first


def test_fit_regressor_links_a_reference_given_as_a_file(store, cnn, digits, capsys):
    uri = support.log_torch(cnn, serialization_format="pickle")
    with pytest.raises(AutoEvalError, match=r"No reference is linked.*log_reference"):
        evaluate(uri, digits.new[0])
    np.savez("reference.npz", x=digits.reference[0], y=digits.reference[1])
    info = autoeval.fit_regressor(uri, "reference.npz", evaluators=["atc"], **QUICK)
    assert "import mlflow_autoeval" in capsys.readouterr().out
    assert regressor_used(uri, digits) == info.model_uri


def test_a_model_saved_outside_the_store_can_be_linked_too(store, cnn, digits):
    mlflow.pytorch.save_model(
        cnn, "saved", serialization_format="pickle", pip_requirements=["torch"]
    )
    autoeval.log_reference("saved", *digits.reference)
    assert regressor_used("saved", digits) == regressor_used("saved", digits)


def test_a_model_given_by_its_run(store, cnn, digits):
    with mlflow.start_run() as run:
        uri = support.log_with_reference(cnn, digits, serialization_format="pickle")
    (logged,) = mlflow.get_run(run.info.run_id).inputs.dataset_inputs
    assert logged.tags[0].value == "reference"
    assert regressor_used(f"runs:/{run.info.run_id}/classifier", digits) == regressor_used(
        uri, digits
    )


def test_a_pinned_regressor_must_fit(model_uri, cnn_uri, digits):
    pinned = regressor_used(model_uri, digits)
    with pytest.raises(AutoEvalError, match="belongs to another classifier"):
        evaluate(cnn_uri, digits.new[0], "atc", regressor=pinned)
    with pytest.raises(AutoEvalError, match="holds 'atc', but not 'dal'"):
        evaluate(model_uri, digits.new[0], regressor=pinned)
    with pytest.raises(AutoEvalError, match="is no regressor"):
        evaluate(model_uri, digits.new[0], regressor=model_uri)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"meta_set": 5}, "Unknown option 'meta_set'. Did you mean 'meta_sets'"),
        ({"confidence_level": 90}, "confidence_level must be a fraction"),
        ({"binning": "quantile"}, "equal-frequency"),
        ({"meta_sets": 10_000, "meta_set_size": 10_000}, "the limit is"),
        ({"classes": list("abc")}, "logged already"),
        ({"device": "tpu9"}, "device 'tpu9'"),
    ],
)
def test_bad_options_are_named(cnn_uri, digits, options, message):
    with pytest.raises(AutoEvalError, match=message):
        evaluate(cnn_uri, digits.new[0], **options)


def test_bad_data_fails_before_the_fit(model_uri, digits):
    with pytest.raises(AutoEvalError, match="another scale"):
        evaluate(model_uri, digits.new[0].astype(float))
    with pytest.raises(AutoEvalError, match="'ten' are not among"):
        evaluate(model_uri, digits.new[0][:1], targets=["ten"])
    assert support.regressor_count(model_uri) == 0


def edit_manifest(folder, change):
    (path,) = folder.glob("re*.json")
    manifest = json.loads(path.read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))


def link_outside(folder):
    path = next(folder.glob("*.np?"))
    path.symlink_to(Path(shutil.move(path, "elsewhere")).absolute())


DAMAGE = {
    "cut short": (
        lambda folder: next(folder.glob("*.np?")).write_bytes(b"PK"),
        "damaged.*has changed",
    ),
    "file missing": (lambda folder: next(folder.glob("*.np?")).unlink(), "damaged"),
    "manifest missing": (lambda folder: next(folder.glob("*.json")).unlink(), "damaged"),
    "edited": (
        lambda folder: edit_manifest(folder, lambda m: m["task"]["classes"].reverse()),
        "damaged",
    ),
    "newer": (
        lambda folder: edit_manifest(folder, lambda m: m.update(format_version=99)),
        "newer format",
    ),
    "path outside": (
        lambda folder: edit_manifest(folder, lambda m: m["files"].update({"../x": ""})),
        "outside",
    ),
    "link outside": (link_outside, "outside"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", ["reference", "regressor"])
def test_a_damaged_artifact_is_refused_by_name(cnn_uri, digits, kind, damage):
    uri = (
        regressor_used(cnn_uri, digits)
        if kind == "regressor"
        else autoeval.log_reference(cnn_uri, *digits.reference)
    )
    Path(mlflow.artifacts.download_artifacts(uri, dst_path="download")).rename("copy")
    spoil, message = DAMAGE[damage]
    spoil(Path("copy/data/regressor" if kind == "regressor" else "copy"))
    with pytest.raises(AutoEvalError, match=f"The {kind} copy .*{message}"):
        evaluate(cnn_uri, digits.new[0], "atc", **{kind: "copy"})
