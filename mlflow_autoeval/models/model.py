"""A user's model, and the ways to call it. Each framework's adapter is a subclass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.options import Options

Predict = Callable[[Any], Any]  # a batch, to whatever the model returns or to `RawOutputs`


@dataclass(frozen=True)
class ModelInput:
    """What a model says about the rows that it takes."""

    shape: tuple[int, ...] | None = None
    dtype: Any = None
    batch_size: int = 0  # the only one that it takes, if there is one
    columns: Sequence[Any] | None = None
    known_values: Mapping[Any, pd.Series] = field(default_factory=dict)  # by column, in its dtype
    takes_text: bool = False
    preprocess: Any = None


class Model:
    """A plain function, or a logged model that is known only by its pyfunc's `predict`.

    `raw` is the framework's own object. With neither, the data holds logged predictions.
    """

    classes: Sequence[Any] | None = None
    task: str | None = None  # where the model says which it is for
    has_network = False  # whether `network` can look inside it
    gives_margins = False  # whether its scores are a decision function's
    makes_own_decisions = False  # whether it has a `predict` that may not follow the top score

    def __init__(
        self, raw: Any = None, predict: Predict | None = None, signature: ModelInput | None = None
    ) -> None:
        self.raw = raw
        self.predict = predict
        self.input = self.described_input(signature or ModelInput())
        self.runners: dict[str, Any] = {}  # kept with the model, since tracing takes time

    @staticmethod
    def accepts(raw: Any) -> bool:
        """Whether this is the adapter for a framework's object."""
        return True

    @property
    def is_absent(self) -> bool:
        return self.raw is None and self.predict is None

    def described_input(self, signature: ModelInput) -> ModelInput:
        """Add what the model knows of itself to what its signature says."""
        return signature

    def fingerprint(self) -> str | None:
        """An identity for a model that was never logged."""
        return None

    def scorer(self) -> Predict:
        if self.predict is None:
            raise self.gives_no_scores()
        return self.predict

    def on_arrays(self, example: Any, options: Options) -> Predict:
        return partial(_on_array, self.scorer(), self.input.dtype)

    def on_frames(self, example: pd.DataFrame, options: Options) -> Predict:
        """For a table whose columns have names."""
        if self.input.columns or self.input.shape is None:
            return self.scorer()
        return self.on_arrays(example, options)

    def on_texts(self, options: Options) -> Predict:
        columns = None if self.input.takes_text else self.input.columns
        return partial(_on_texts, self.scorer(), columns)

    def network(self, example: Any, options: Options) -> Any:
        raise NotImplementedError

    def gives_no_scores(self) -> AutoEvalError:
        return AutoEvalError(
            f"The model ({type(self.raw).__name__}) returns only labels, or is no classifier: "
            "it has neither predict_proba nor decision_function, and is no regressor."
        )


def _on_array(predict: Predict, dtype: Any, batch: Any) -> Any:
    return predict(np.asarray(np.rint(batch) if dtype == np.uint8 else batch, dtype))


def _on_texts(predict: Predict, columns: Sequence[Any] | None, texts: Any) -> Any:
    return predict(pd.DataFrame({columns[0]: texts}) if columns else list(texts))
