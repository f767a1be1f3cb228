"""The usual first attempt at an intent classifier, kept as the mark to beat."""

from collections.abc import Sequence

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from goldspan_scorers.intent.router import Prediction
from goldspan_text.intent_names import OUT_OF_SCOPE, intent_key
from goldspan_traces import InputError

BASELINE = "TF-IDF(100) with naive Bayes"


def predict_baseline(
    training_texts: Sequence[str], intents: Sequence[str], texts: Sequence[str]
) -> list[Prediction]:
    model = make_pipeline(TfidfVectorizer(max_features=100), MultinomialNB())
    try:
        model.fit(training_texts, [intent_key(intent) for intent in intents])
    except ValueError as error:
        raise InputError(f"{BASELINE} cannot be trained: {error}") from error
    chances = model.predict_proba(texts)
    best = map(str, model.classes_[chances.argmax(axis=1)])
    return [
        Prediction(intent, float(confidence), intent == OUT_OF_SCOPE)
        for intent, confidence in zip(best, chances.max(axis=1), strict=True)
    ]
