"""Changes to text that leave its label as it was, while the model sees less or other evidence."""

from collections.abc import Callable

import numpy as np

from mlflow_autoeval.modalities.shift import Draw, Shift, keeping_targets

Words = list[str]
WordChange = Callable[[Words, Words, float, np.random.Generator], Words]
SHIFTS: dict[str, Shift] = {}


def _shift(change: WordChange) -> WordChange:
    """`change` gets one text's words and all the words in the set."""

    def shift(texts: np.ndarray, severity: float, draw: Draw) -> np.ndarray:
        split = [text.split() or [""] for text in texts]
        corpus = [word for words in split for word in words]
        changed = (change(words, corpus, severity, draw.per_row) for words in split)
        return np.array([" ".join(words) for words in changed], object)

    SHIFTS[change.__name__] = keeping_targets(shift)
    return change


def _hit(words: Words, share: float, rng: np.random.Generator) -> list[tuple[str, bool]]:
    return list(zip(words, (rng.random(len(words)) < share).tolist(), strict=True))


def _drawn(corpus: Words, count: int, rng: np.random.Generator) -> Words:
    return [corpus[i] for i in rng.integers(len(corpus), size=count)]


@_shift
def typos(words: Words, corpus: Words, severity: float, rng: np.random.Generator) -> Words:
    def mistyped(word: str) -> str:
        at = int(rng.integers(max(len(word) - 1, 1)))
        return word[:at] + word[at + 1 : at + 2] + word[at : at + 1] + word[at + 2 :]

    return [mistyped(word) if hit else word for word, hit in _hit(words, 0.8 * severity, rng)]


@_shift
def omissions(words: Words, corpus: Words, severity: float, rng: np.random.Generator) -> Words:
    return [word for word, hit in _hit(words, 0.7 * severity, rng) if not hit] or words[:1]


@_shift
def truncation(words: Words, corpus: Words, severity: float, rng: np.random.Generator) -> Words:
    kept = max(1, round(len(words) * (1 - 0.8 * severity)))
    start = int(rng.integers(len(words) - kept + 1))
    return words[start : start + kept]


@_shift
def word_order(words: Words, corpus: Words, severity: float, rng: np.random.Generator) -> Words:
    return [words[i] for i in np.argsort(rng.normal(np.arange(len(words)), 3 * severity))]


@_shift
def other_words(words: Words, corpus: Words, severity: float, rng: np.random.Generator) -> Words:
    others = iter(_drawn(corpus, len(words), rng))
    return [next(others) if hit else word for word, hit in _hit(words, 0.6 * severity, rng)]


@_shift
def padding(words: Words, corpus: Words, severity: float, rng: np.random.Generator) -> Words:
    return words + _drawn(corpus, round(2 * severity * len(words)), rng)


@_shift
def capitals(words: Words, corpus: Words, severity: float, rng: np.random.Generator) -> Words:
    return [word.swapcase() if hit else word for word, hit in _hit(words, severity, rng)]


def boilerplate(texts: np.ndarray, severity: float, draw: Draw) -> np.ndarray:
    """The same few words in every text, as a new topic or template brings."""
    corpus = " ".join(texts).split() or [""]
    return texts + " " + " ".join(_drawn(corpus, 1 + round(12 * severity), draw.per_set))


SHIFTS["boilerplate"] = keeping_targets(boilerplate)
