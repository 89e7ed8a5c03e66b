"""The DAL paper's own protocol: fit on some transformed sets, and test on others made alike."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cache import OUTPUTS, RESULTS, SUITES, cached_table
from benchmarks.image_results import PUBLISHED
from benchmarks.measured import Bench
from benchmarks.scoring import print_table, rmse
from benchmarks.suites import load_suite, read_photos
from examples.cifar_resnet import PREPROCESS
from mlflow_autoeval.estimators.row_statistics import is_correct

_SETS, _ROWS, _TEST_SETS = 200, 1000, 50
_MODELS = {"mnist": "digits", "cifar-10": "resnet20", "imagenet": None}
_IMAGENET_SIDE = 128


def report(data: Path, cache: Path, only: tuple[str, ...]) -> None:
    results = pd.concat(
        cached_table(
            cache / RESULTS / f"paper-{name}.parquet", lambda name=name: _run(name, data, cache)
        ).assign(data=name)
        for name in _MODELS
        if not only or name in only
    )
    groups = results.groupby(["method", "data"], sort=False)
    print_table("The paper's protocol: RMSE", groups.apply(rmse).unstack())
    correlations = groups.apply(lambda each: each.score.corr(each.truth)).unstack()
    print_table(
        "The paper's protocol: correlation", correlations.filter(["fid", "rotation"], axis=0), 2
    )


def _run(name: str, data: Path, cache: Path) -> pd.DataFrame:
    methods, folder = list(PUBLISHED), cache / OUTPUTS / f"paper-{name}"
    options = {"recipe": "paper", "meta_sets": _SETS, "meta_set_size": _ROWS}
    if model := _MODELS[name]:
        suite = load_suite(model, data, cache / SUITES)
        photos = data / "photos/imagenette/ilsvrc_val" if name == "mnist" else None
        options |= {
            "preprocess": suite.preprocess or None,
            "train_data": suite.train_images,
            "backgrounds": photos,
        }
        bench = Bench(suite.model, suite.reference, folder, methods, **options)
    else:
        import timm

        # Rotation costs three more passes, and k-means needs several images of each class.
        methods = [method for method in methods if method not in ("rotation", "kcfca")]
        network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
        reference = read_photos(data / "photos/imagenet_samples/sample", _IMAGENET_SIDE)
        bench = Bench(
            network,
            reference,
            folder,
            methods,
            preprocess=PREPROCESS,
            classes=np.arange(1000),
            **options,
        )
    measured = bench.measure(methods)
    fitting = replace(
        measured, meta_sets=measured.meta_sets[_TEST_SETS:], sets=measured.sets[_TEST_SETS:]
    )
    return pd.DataFrame(
        {
            "method": method,
            "truth": is_correct(each).mean(),
            "estimate": found.value,
            "score": found.statistics["score"],
        }
        for method, estimator in bench.learn(fitting, methods).estimators.items()
        for each in measured.sets[:_TEST_SETS]
        for found in [estimator.estimate_outputs(each.outputs, 0.9)]
    )
