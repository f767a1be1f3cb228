"""The runs of one service and environment as columns. This is all that the monitors see."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

MINUTE_NS = 60 * 10**9
DAY_NS = 24 * 60 * MINUTE_NS

# How much traffic a check reads, which keeps its cost flat as history grows.
LATEST_RUNS = 12_000
EARLIER_RUNS = 4_000  # From a day earlier, and from before each incident.

RELEASES = ("version", "prompt_version")  # The dimensions whose new values replace old ones.

_MIN_USER_CAP = 20
_USUAL_USER_MULTIPLE = 5
_STAGES = 4  # Of a conversation: turn 1, turns 2 and 3, turns 4 to 7, and later ones.


class Slice(NamedTuple):
    """The runs with one value in one dimension, such as ("version", "1.4.0")."""

    dimension: str
    value: str


class Profiles:
    """The distinct sets of slices that runs belong to, of which there are usually few."""

    def __init__(self, profiles: Sequence[Sequence[Slice]]) -> None:
        self.slices: list[Slice]
        self._slice, self.slices = numbered([part for profile in profiles for part in profile])
        self._count = len(profiles)
        sizes = np.array([len(profile) for profile in profiles], dtype=np.int64)
        self._profile = np.repeat(np.arange(self._count), sizes)

    def having(self, part: Slice) -> Mask:
        having = np.zeros(self._count, dtype=np.bool_)
        if part in self.slices:
            having[self._profile[self._slice == self.slices.index(part)]] = True
        return having

    def first(self, profile: Ints) -> Ints:
        """For each slice, the first place in `profile` that is in it; past the end if none is."""
        of_profile, of_slice = (np.full(n, len(profile)) for n in (self._count, len(self.slices)))
        np.minimum.at(of_profile, profile, np.arange(len(profile)))
        np.minimum.at(of_slice, self._slice, of_profile[self._profile])
        return of_slice

    def totals(self, profile: Ints, amount: Floats) -> Floats:
        sums = np.bincount(profile, amount, self._count)
        return np.bincount(self._slice, sums[self._profile], len(self.slices)).astype(np.float64)


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """Runs in order of time. Names are replaced by small numbers, for counting with numpy."""

    time_ns: Ints
    run_id: NDArray[np.object_]
    conversation: Ints  # A run outside any conversation has a number of its own.
    user: Ints  # Where there is no user, the conversation stands in.
    intent: Ints
    profile: Ints  # An index into `profiles`: the slices that the run belongs to.
    profiles: Profiles
    values: Mapping[str, Floats] = field(default_factory=dict)  # By monitor; NaN if unknown.
    probability: Floats | None = None  # For a sample, each run's chance of being drawn.
    complete_since_ns: int = 0  # From this time on, no stored run is left out.

    def __len__(self) -> int:
        return len(self.time_ns)

    def take(self, rows: Ints | Mask | slice) -> "Traffic":
        return replace(
            self,
            time_ns=self.time_ns[rows],
            run_id=self.run_id[rows],
            conversation=self.conversation[rows],
            user=self.user[rows],
            intent=self.intent[rows],
            profile=self.profile[rows],
            values={name: values[rows] for name, values in self.values.items()},
            probability=None if self.probability is None else self.probability[rows],
        )

    @cached_property
    def weight(self) -> Floats:
        """How many runs each stands for. A user far busier than the others is weighted down."""
        counts = np.bincount(self.user)
        returning = counts[counts > 1]
        usual = float(np.median(returning)) if len(returning) > 1 else 0.0
        alone = len(returning) == 1 and returning[0] > 0.9 * len(self)  # A service account.
        cap = len(self) if alone else max(_MIN_USER_CAP, _USUAL_USER_MULTIPLE * usual)
        weight: Floats = np.minimum(1.0, cap / counts[self.user])
        return weight if self.probability is None else weight / self.probability

    @cached_property
    def intent_and_turn(self) -> Ints:
        """Strata for levels. Later turns have longer prompts, and a new service has none yet."""
        stage = np.log2(turn_numbers(self.conversation) + 1).astype(np.int64).clip(max=_STAGES - 1)
        strata: Ints = self.intent * _STAGES + stage
        return strata

    def inside(self, part: Slice) -> Mask:
        return self.profiles.having(part)[self.profile]

    def releases(self, rows: Ints) -> Ints:
        """The places among these rows at which a version or a prompt version is first seen."""
        first = self.profiles.first(self.profile[rows])
        is_release = np.array([part.dimension in RELEASES for part in self.profiles.slices], bool)
        return np.unique(first[is_release & (first < len(rows))])

    def totals(self, rows: Ints, amount: Floats) -> Floats:
        """For each of `profiles.slices`, the sum of an amount over the rows that are in it."""
        return self.profiles.totals(self.profile[rows], amount)


def turn_numbers(conversation: Ints) -> Ints:
    """For each run, how many earlier runs belong to the same conversation."""
    order = np.argsort(conversation, kind="stable")
    place = np.arange(len(order))
    first = np.maximum.accumulate(np.where(np.diff(conversation[order], prepend=-1), place, 0))
    turn = np.empty_like(place)
    turn[order] = place - first
    return turn


def repeated_answers(question: Ints, answer: Ints) -> Floats:
    """1 for a run that gives the same answer as the run before it, to another question.

    Both are hashes, with 0 for unknown. A repeated question may well get the same answer, so such
    a run counts for nothing.
    """
    known = np.flatnonzero((question > 0) & (answer > 0))
    repeated = np.full(len(answer), np.nan)
    other_question = np.diff(question[known]) != 0
    repeated[known[1:][other_question]] = (np.diff(answer[known]) == 0)[other_question]
    return repeated


def numbered(names: Sequence[Hashable]) -> tuple[Ints, list[Any]]:
    """Returns a number for each name, and the list of names in the order of their numbers."""
    numbers: dict[Hashable, int] = {}
    codes = [numbers.setdefault(name, len(numbers)) for name in names]
    return np.array(codes, dtype=np.int64), list(numbers)


def intent_strata(intents: Sequence[str | None], crashed: Floats) -> Ints:
    """Numbers for the intents within which runs are compared.

    If runs mostly lack an intent because they crashed before routing, a stratum of their own
    would fail at the same rate before and after any incident. They then take a neighbour's.
    """
    codes, _ = numbered(intents)
    missing = np.array([intent is None for intent in intents], dtype=np.bool_)
    if missing.any() and not missing.all() and crashed[missing].mean() > 0.5:
        known = np.flatnonzero(~missing)
        nearest = np.searchsorted(known, np.flatnonzero(missing)).clip(max=len(known) - 1)
        codes[missing] = codes[known[nearest]]
    return codes
