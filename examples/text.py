"""DistilBERT, tuned on film reviews, meets reviews of products and restaurants.

python examples/text.py --data DIR

DIR holds text/sst2_dev.parquet, amazon_sentences.parquet and yelp_sentences.parquet, with the
columns text and label (1 is positive). The model is downloaded from huggingface.co.
"""

from pathlib import Path

import click
import mlflow
import transformers

import mlflow_autoeval as autoeval


@click.command()
@click.option("--data", type=Path, required=True)
def main(data: Path) -> None:
    pipeline = transformers.pipeline(
        "text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    )
    model_uri = mlflow.transformers.log_model(
        pipeline, name="sentiment", pip_requirements=["transformers", "torch"]
    ).model_uri
    autoeval.log_reference(model_uri, data / "text/sst2_dev.parquet", "label")
    config = {"dal": {"meta_sets": 100}}  # a quarter of the default, for a laptop's CPU
    for name in ("amazon_sentences", "yelp_sentences"):
        batch = data / f"text/{name}.parquet"
        found = mlflow.evaluate(
            model_uri, batch, targets="label", evaluators=["dal"], evaluator_config=config
        ).metrics
        estimate, truth = found["dal/estimated_accuracy"], found["dal/actual_accuracy"]
        print(f"{name}: estimate {estimate:.1%}, truth {truth:.1%}")


if __name__ == "__main__":
    main()
