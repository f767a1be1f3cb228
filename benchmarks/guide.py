"""The learned guide on public sets, whose people's labels stand in for the judge's verdicts.

OMP_NUM_THREADS=1 python benchmarks/guide.py PART DATA [--cache DIR]

`accuracy` measures on the dev parts, and `transfer` does so with `grounding` trained without each
set. `tuning` reads only the train parts. `saving` gives the judge calls saved, and coverage.
`learning` gives the bias and coverage of a rate over a period in which guides are being learnt.
`conversations` simulates a scorer of whole conversations, and reads no data.
"""

import argparse
import pickle
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from grounding import left_out_models, show
from grounding_data import read_set
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold
from train_grounding import PUBLIC

from goldspan_collector.judging.features import RunSummary, features_of
from goldspan_scorers.grounding import Grounding
from goldspan_stats.clustered import GROUPS, Floats
from goldspan_stats.intervals import wilson
from goldspan_stats.learning import Choice, Features, Indices, Verdicts, choose_guide, is_due
from goldspan_stats.sampling import Guide

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.reference_rates import Sample, estimate_rate
from support.sampled import judge_conversations

NEVER_TRAINED_ON = ("faithbench", "mtrag")  # They have a dev part only.
SETS = (*PUBLIC, *NEVER_TRAINED_ON)
VERDICTS, SEEDS, RATE = 500, 5, 0.1


@dataclass(frozen=True)
class Rows:
    features: Features
    failed: Floats
    source: Indices

    def __getitem__(self, rows: Indices) -> "Rows":
        return Rows(self.features[rows], self.failed[rows], self.source[rows])


def read_rows(data: Path, name: str, part: str, scorer: Grounding, cache: Path) -> Rows:
    """The rows that `grounding` scores. The task stands in for the intent."""
    path = cache / f"{name}.{part}.{scorer.version}.pickle"
    if not path.exists():
        scored = []
        for example in read_set(data, name, part):
            run = example.run
            if (value := scorer(run).value) is not None:
                summary = (value, scorer.features(run), run.input, run.output, example.task)
                scored.append((RunSummary(*summary), not example.grounded, example.source))
        path.write_bytes(pickle.dumps(scored))
    summaries, failed, sources = zip(*pickle.loads(path.read_bytes()), strict=True)
    numbered = np.unique(sources, return_inverse=True)[1]
    return Rows(features_of(summaries), np.array(failed, float), numbered)


def play(
    rng: np.random.Generator, rows: Rows, rate: float, *, most: int = 10**9
) -> tuple[Sample, Choice | None]:
    """Samples the rows in order as the collector would, until there are `most` verdicts."""
    count = len(rows.failed)
    probability, prediction, luck = np.zeros(count), np.full(count, np.nan), rng.random(count)
    configured, learned, choice, learnt_from = Guide(), Guide(), None, 0
    for batch in np.array_split(np.arange(count), max(1, round(count * rate / 20))):
        features = rows.features[batch]
        values = choice.guide.values(features) if choice else features.guide_values
        guide = learned if choice else configured
        prediction[batch], probability[batch] = guide.assign(values, rate)
        known = np.flatnonzero(luck < probability)[:most]
        configured.learn(rows.features.guide_values[known], rows.failed[known])
        if is_due(len(known), len(known) - learnt_from):
            judged, learnt_from = rows[known], len(known)
            sources = judged.source.astype(str).tolist()
            verdicts = Verdicts(judged.features, judged.failed, probability[known], sources, known)
            before, choice = choice, choose_guide(verdicts, choice and choice.guide)
            if choice:
                learned = learned if before and before.guide is choice.guide else Guide()
                learned.learn(choice.values, choice.failed)
        if len(known) == most:
            break
    return as_sample(rng, rows.failed, probability, prediction, luck), choice


def as_sample(
    rng: np.random.Generator, failed: Floats, probability: Floats, prediction: Floats, luck: Floats
) -> Sample:
    drawn = luck < probability
    return Sample(
        probability=probability,
        drawn=drawn,
        failed=np.where(drawn, failed, np.nan),
        skipped=np.zeros(len(failed), bool),
        prediction=prediction,
        group=rng.integers(GROUPS, size=len(failed)),
    )


def learn(rng: np.random.Generator, rows: Rows) -> Choice | None:
    """The guide in use after 500 verdicts, or all that there are. Sources come one by one."""
    order = np.argsort(rng.permutation(rows.source.max() + 1)[rows.source], kind="stable")
    return play(rng, rows[order], min(1, 1.05 * VERDICTS / len(order)), most=VERDICTS)[1]


def splits(
    data: Path, name: str, scorer: Grounding, cache: Path, *, tuning: bool = False
) -> Iterator[tuple[Rows, Rows]]:
    """Rows to learn from, and rows of other sources to measure on."""
    if name in PUBLIC and not tuning:
        train, dev = (read_rows(data, name, part, scorer, cache) for part in ("train", "dev"))
        yield train, dev
        return
    rows = read_rows(data, name, "train" if tuning else "dev", scorer, cache)
    for seen, unseen in GroupKFold(4).split(rows.failed, groups=rows.source):
        yield rows[seen], rows[unseen]


def accuracy(
    data: Path, scorers: dict[str, Grounding], cache: Path, *, tuning: bool = False
) -> None:
    show("set", "verdicts", "grounding", "with the learned guide", "gain", "least", "adopted")
    show(*["---"] * 7)
    means = []
    for name, scorer in scorers.items():
        trials, parts = [], list(splits(data, name, scorer, cache, tuning=tuning))
        for seed in range(1 if tuning else SEEDS):
            rng, folds = np.random.default_rng(seed), []
            for seen, unseen in parts:
                choice, before = learn(rng, seen), unseen.features.guide_values
                after = choice.guide.values(unseen.features) if choice else before
                aurocs = [roc_auc_score(unseen.failed, -values) for values in (before, after)]
                folds.append([*aurocs, choice is not None])
            trials.append(np.mean(folds, axis=0))
        before, after, adopted = np.mean(trials, axis=0)
        least = min(trial[1] - trial[0] for trial in trials)
        verdicts = min(VERDICTS, round(np.mean([len(seen.failed) for seen, _ in parts])))
        gains = (f"{after - before:+.3f}", f"{least:+.3f}")
        show(name, verdicts, f"{before:.3f}", f"{after:.3f}", *gains, f"{adopted:.0%}")
        means.append((before, after, after - before))
    before, after, gain = np.mean(means, axis=0)
    show("mean", "", f"{before:.3f}", f"{after:.3f}", f"{gain:+.3f}", "", "")


def saving(data: Path, scorer: Grounding, cache: Path, trials: int = 100) -> None:
    """After learning, 1,000 verdicts are drawn from traffic resampled from the other sources."""
    show("set", "failing", "saving: grounding", "learned", "covered: grounding", "learned")
    show(*["---"] * 6)
    for name in SETS:
        rng, parts = np.random.default_rng(0), list(splits(data, name, scorer, cache))
        results = []
        for seen, unseen in parts * (4 // len(parts)):
            configured, learned, choice = Guide(), Guide(), learn(rng, seen)
            earlier = seen[rng.permutation(len(seen.failed))[:VERDICTS]]
            configured.learn(earlier.features.guide_values, earlier.failed)
            guides = [(configured, unseen.features.guide_values)] * 2
            if choice:
                learned.learn(choice.values, choice.failed)
                guides[1] = learned, choice.guide.values(unseen.features)
            results += [estimates(rng, unseen.failed, guides) for _ in range(trials)]
        uniform, *ours = np.mean(results, axis=0)
        savings = (f"{uniform / width:.2f}" for width in ours[::2])
        failing = np.mean([unseen.failed.mean() for _, unseen in parts])
        show(name, f"{failing:.0%}", *savings, *(f"{share:.1%}" for share in ours[1::2]))


def estimates(
    rng: np.random.Generator, failed: Floats, guides: list[tuple[Guide, Floats]]
) -> list[float]:
    """The squared width of a uniform sample's interval; then each guide's, and if it covers."""
    rows = rng.integers(len(failed), size=round(1000 / RATE))
    low, high = wilson(failed.mean() * 1000, 1000)
    found, luck = [(high - low) ** 2], rng.random(len(rows))
    for guide, values in guides:
        prediction, probability = guide.assign(values[rows], RATE)
        rate = estimate_rate(as_sample(rng, failed[rows], probability, prediction, luck))
        found += [(rate.high - rate.low) ** 2, rate.low <= failed.mean() <= rate.high]
    return found


def while_learning(rows: Rows, truth: float = 0.2, trials: int = 200) -> None:
    """About 250 verdicts from a cold start, on traffic resampled so that `truth` of it fails."""
    rng, results = np.random.default_rng(0), []
    shares = np.where(rows.failed, truth / rows.failed.sum(), (1 - truth) / (1 - rows.failed).sum())
    for _ in range(trials):
        traffic = rows[rng.choice(len(shares), 1250, p=shares)]
        sample, choice = play(rng, replace(traffic, source=np.arange(1250)), 0.2)
        rate = estimate_rate(sample)
        results.append((rate.estimate, rate.low <= truth <= rate.high, choice is not None))
    estimate, covered, adopted = np.mean(results, axis=0)
    print(f"True rate {truth:.1%}, mean estimate {estimate:.1%}, covered {covered:.1%}")
    print(f"A learned guide was in use at the end of {adopted:.0%} of {trials} trials")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ("accuracy", "transfer", "tuning", "saving", "learning", "conversations")
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, help="holds grounding/ and trajectories/")
    parser.add_argument("--cache", type=Path, help="a folder that keeps features between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data, cache, shipped = options.data, options.cache or Path(folder), Grounding()
        if options.part == "saving":
            saving(data, shipped, cache)
        elif options.part == "learning":
            while_learning(read_rows(data, "summedits", "train", shipped, cache))
        elif options.part == "conversations":
            found = judge_conversations(np.random.default_rng(0), trials=1000)
            print(", ".join(f"{name} {value:.3f}" for name, value in found.items()))
        elif options.part == "tuning":
            accuracy(data, dict.fromkeys(PUBLIC, shipped), cache, tuning=True)
        else:
            left_out = left_out_models(data) if options.part == "transfer" else {}
            accuracy(data, dict.fromkeys(SETS, shipped) | left_out, cache)


if __name__ == "__main__":
    main()
