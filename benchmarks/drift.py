"""False alarms, delays and culprits of the drift monitors, on seeded, simulated traffic.

    python benchmarks/drift.py [PART]... [--millions N]

Each look goes through the monitors and `Incidents`, as in the collector. `cost` uses the store.
"""

import argparse
import sys
import time
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import chi2

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from goldspan_stats.drift.incidents import Incidents
from goldspan_stats.drift.traffic import Slice
from support.drifting import Fault, follow, look, simulate
from support.outages import (
    OUTAGES,
    broken,
    false_alarms_of,
    first_false_alarm,
    in_conversations,
    modes_taken_for_new,
    rise_before_release,
    runs_until_alert,
    small_service,
)

VOLUMES = (20, 200, 20_000)  # Runs a day.
RELEASE = Slice("version", "1.1")
HISTORY = 10_000
SERVICE_RUNS = 100_000
FIVE_MINUTES = 15_000  # Of runs, at 50 a second.
STEADY = {
    "independent turns, releases": {"releases": True},
    "correlated turns, releases": {"correlated": True, "releases": True},
    "correlated turns, daily cycle": {"correlated": True, "cycle": True, "per_day": 25_000},
}


def at_most(count):
    """The 95% upper bound on the mean of a Poisson count."""
    return chi2.ppf(0.95, 2 * count + 2) / 2


def false_alarms(options):
    """Every monitor but `topics`, with a look each 250 runs: five seconds at 50 runs a second."""
    runs, alarms = Counter(), Counter()
    for seed in range(round(options.millions * 1e6 / SERVICE_RUNS)):
        name = list(STEADY)[seed % len(STEADY)]
        traffic = simulate(options.first_seed + seed, SERVICE_RUNS, **STEADY[name])
        found = [(each.lead.monitor, each.lead.detail) for each in false_alarms_of(traffic)]
        found += modes_taken_for_new(options.first_seed + seed, traffic)
        runs[name] += SERVICE_RUNS
        alarms[name] += len(found)
        print(f"  {runs.total():,} runs: {alarms.total()} {found or ''}", file=sys.stderr)
    for name in runs:
        print(f"{name}: {alarms[name]} false alarms in {runs[name]:,} runs")
    print(f"per million runs: at most {at_most(alarms.total()) / runs.total() * 1e6:.2f} (95%)")


def topics(_):
    """Apart, because reading text is slow. The first day only gives the baseline."""
    alarms, services, day = 0, 5, 25_000
    for seed in range(services):
        traffic = simulate(5_000 + seed, day + SERVICE_RUNS, per_day=day)
        *_, (_, incidents) = follow(traffic, every=250, first=day, monitors=["topics"])
        alarms += len(incidents.alerts)
    runs = services * SERVICE_RUNS
    print(
        f"{alarms} in {runs:,} runs: at most {at_most(alarms) / runs * 1e6:.1f} per million (95%)"
    )


def delivered(_):
    """A false alarm is delivered only if steady traffic leaves it firing for five minutes.

    Too few come by chance to be timed, so they are provoked by a short run of bad luck.
    """
    lengths = []
    monitors = ["errors", "tool_errors", "failover", "grounding", "llm_fallback", "latency"]
    for seed in range(720):
        monitor = monitors[seed % len(monitors)]
        factor = {"failover": 25, "errors": 10, "latency": 2, "llm_fallback": 2}.get(monitor, 4)
        luck = Fault(4_000, factor, monitor=monitor, until=4_400)
        traffic = simulate(2_000 + seed, 4_400 + FIVE_MINUTES, correlated=True, fault=luck)
        incidents = look(traffic.take(slice(4_400)), Incidents("simulated", ""), [monitor])
        if incidents.alerts:
            for runs in (500, 1_000, 2_000, 4_000, 8_000, FIVE_MINUTES):
                incidents = look(traffic.take(slice(4_400 + runs)), incidents, [monitor])
                if all(alert.state == "resolved" for alert in incidents.alerts):
                    break
            else:
                runs = np.inf
            lengths.append(runs)
    lasting = int(np.isinf(lengths).sum())
    print(f"{lasting} of {len(lengths)} provoked alarms lasted five minutes")
    print(f"resolved within (runs): {sorted(Counter(lengths).items())}")
    bound = at_most(lasting) / len(lengths) * 50 * 86_400 * 30 / 1e6
    print(f"delivered in 30 days, at one false alarm per million runs: at most {bound:.2f} (95%)")


def small_services(options):
    """Steady services of 20 to 500 runs, with every monitor but `topics` and a check each run."""
    services, alarms = Counter(), Counter()
    for seed in range(options.first_seed, options.first_seed + options.services):
        per_day = VOLUMES[seed % len(VOLUMES)]
        services[per_day] += 1
        traffic = small_service(seed, per_day)
        if found := first_false_alarm(traffic) or modes_taken_for_new(seed, traffic):
            alarms[per_day] += 1
            print(f"  seed {seed}: {found}", file=sys.stderr)
    for per_day in VOLUMES:
        print(f"{per_day:,} runs a day: {alarms[per_day]} of {services[per_day]} services alert")


def outages(options):
    """Bad runs until the alert (median / most of the trials), with a check after each run."""
    cases = [("50 good runs", per_day, 50) for per_day in VOLUMES]
    cases += [("two good days", per_day, max(2 * per_day, 50)) for per_day in VOLUMES[1:]]
    cases += [("no good run", VOLUMES[1], 0)]
    print(" | ".join(["outage", *(f"{name}, {per_day:,} a day" for name, per_day, _ in cases)]))
    for kind, columns in OUTAGES.items():
        monitors, cells = [name for name, value in columns.items() if value == 1], []
        for number, (_, per_day, good) in enumerate(cases):
            delays = []
            for seed in range(6_000 + 20 * number, 6_000 + 20 * number + options.trials):
                traffic = simulate(seed, good + 50, per_day=per_day, correlated=True)
                delays.append(runs_until_alert(broken(traffic, kind, good), good, monitors)[0])
            median = np.quantile(delays, 0.5, method="higher")
            cells.append("none" if np.isinf(median) else f"{median:.0f} / {max(delays):.0f}")
        print(" | ".join([kind, *cells]))


def noisy_baselines(_):
    """Outages after 50 runs of which some failed: median / most bad runs, and trials over 15."""
    shapes = {
        "independent turns": ({}, None),
        "correlated turns": ({"correlated": True}, None),
        "correlated, one conversation at a time": ({"correlated": True, "overlap": 1}, None),
        "outage in two conversations": ({}, 2),
        "outage in one conversation": ({}, 1),
    }
    for name, (options, conversations) in shapes.items():
        cells = []
        for rate in (0, 0.02, 0.05, 0.1, 0.2):
            delays = []
            for seed in range(7_000, 7_040):
                traffic = simulate(seed, 100, per_day=200, rates={"errors": rate}, **options)
                if conversations:
                    traffic = in_conversations(traffic, 50, conversations)
                traffic = broken(traffic, "every run raises", 50)
                delays.append(runs_until_alert(traffic, 50, ["errors"])[0])
            late = sum(runs > 15 for runs in delays)
            cells.append(f"{rate:.0%}: {np.median(delays):.0f} / {max(delays):.0f} ({late} of 40)")
        print(" | ".join([name, *cells]))


def young(_):
    """A rise right after the first 50 runs: how often it is found by run 1,000, and how soon."""
    for (before, after), correlated in product(
        [(0.001, 0.2), (0.02, 0.2), (0.02, 0.3), (0.05, 0.25), (0.05, 0.4)], (False, True)
    ):
        fault, delays = Fault(50, after / before, monitor="errors"), []
        for seed in range(8_000, 8_040):
            options = {"rates": {"errors": before}, "correlated": correlated, "fault": fault}
            traffic = simulate(seed, 1_000, per_day=200, **options)
            delays.append(first_alert(traffic, 50, 50, "errors")[0])
        found = [runs for runs in delays if np.isfinite(runs)]
        print(
            f"{before:.1%} to {after:.0%}{', correlated' if correlated else ''}: "
            f"{len(found)} of 40, in a median of {np.median(found or np.inf):.0f} runs"
        )


def releases(_):
    """How often a release is blamed, by how many runs before it the rise began. At 0 it should."""
    rises = [(0.05, 0.25), (0.02, 0.5), (0.02, 3)]  # At 3, the easiest intent always fails too.
    for (before, after), correlated in product(rises, (False, True)):
        blamed = Counter()
        for early, seed in product((0, 5, 20, 40), range(9_200, 9_300)):
            traffic = rise_before_release(seed, early, before, after, correlated=correlated)
            alerts = look(traffic, Incidents("simulated", ""), ["errors"]).alerts
            blamed[early] += any(RELEASE in alert.culprits for alert in alerts)
        kind = f"{before:.0%} to {min(after, 1):.0%}{', correlated' if correlated else ''}"
        print(f"{kind}, of 100: {dict(blamed)}")


def first_alert(traffic, history, every, monitor):
    for seen, incidents in follow(traffic, every=every, first=history, monitors=[monitor]):
        if incidents.alerts:
            return seen - history, incidents
    return np.inf, None


def delay(_):
    """Runs from a rise of a failure rate from 5% to 10% until the alert."""
    cases = {
        "every run": ("grounding", False, HISTORY, 50, 200),
        "every run, correlated turns": ("grounding", True, HISTORY, 50, 60),
        "judge only, guided 10% sample": ("hallucination", False, 40_000, 250, 60),
    }
    for (name, case), where in product(cases.items(), (None, RELEASE)):
        monitor, correlated, history, every, trials = case
        fault = Fault(history, 2, where, monitor)
        delays = []
        for seed in range(3_000, 3_000 + trials):
            traffic = simulate(seed, history + 120 * every, correlated=correlated, fault=fault)
            delays.append(first_alert(traffic, history, every, monitor)[0])
        median, late = np.quantile(delays, [0.5, 0.9], method="higher")
        cause = "with a release" if where else "unannounced"
        print(f"{name}, {cause}: median {median:,.0f}, 90% within {late:,.0f} ({trials} incidents)")


def culprits(_):
    """The first culprit when the alert opens, and 1,000 runs later. Turns are correlated."""
    faults = {
        "version": (RELEASE, 3, 1),
        "version on a fifth of the traffic": (RELEASE, 6, 0.2),
        "prompt version": (Slice("prompt_version", "b"), 3, 1),
        "model": (Slice("model", "large"), 4, 1),
        "intent": (Slice("intent", "account"), 8, 1),
        "tool": (Slice("tool", "lookup"), 5, 1),
        "sub-agent": (Slice("agent", "specialist"), 4, 1),
        "custom dimension": (Slice("region", "asia"), 5, 1),
    }
    everywhere = Counter()
    for number, (name, (where, factor, share)) in enumerate(faults.items()):
        right = Counter()
        for seed in range(4_000 + 100 * number, 4_030 + 100 * number):
            monitor = ("grounding", "tool_errors", "latency")[seed % 3]
            fault = Fault(HISTORY, factor, where, monitor, share=share)
            traffic = simulate(seed, HISTORY + 6_000, correlated=True, fault=fault)
            runs, opened = first_alert(traffic, HISTORY, 250, monitor)
            right["of"] += 1
            if opened:
                later = look(traffic.take(slice(HISTORY + runs + 1_000)), opened, [monitor])
                right["at once"] += opened.alerts[0].culprits[:1] == (where,)
                right["later"] += later.alerts[0].culprits[:1] == (where,)
        everywhere += right
        print(f"{name}: {right['at once']} at once, {right['later']} later, of {right['of']}")
    shares = [f"{everywhere[when] / everywhere['of']:.1%} {when}" for when in ("at once", "later")]
    print("all:", ", ".join(shares))


def cost(_):
    """CPU time of a whole check on embedded ClickHouse, with one scorer, as history grows."""
    from support.alerting import check, store_runs
    from support.collector import new_store

    with new_store() as store:
        runs, first = 16_000, None
        store_runs(store, range(runs), seconds=0.02, verdict=lambda n, _: {"passed": n % 20 > 0})
        for doubling in range(7):
            if doubling % 3 == 0:
                for table in ("run_rows", "score_rows"):
                    store.execute(f"OPTIMIZE TABLE {table} FINAL")
                started = time.process_time()
                for _ in range(3):
                    check(store)
                spent = (time.process_time() - started) / 3
                first = first or spent
                print(f"{runs:,} runs: {spent:.2f} s, {spent / first:.2f} times the first")
            for table in ("run_rows", "score_rows") if doubling < 6 else ():
                earlier = f"time - toIntervalMillisecond({20 * runs}) AS time"
                store.execute(f"INSERT INTO {table} SELECT * REPLACE ({earlier}) FROM {table}")
            runs *= 2


def main():
    functions = [false_alarms, small_services, outages, noisy_baselines, young, releases]
    functions += [topics, delivered, delay, culprits, cost]
    parts = {f.__name__.replace("_", "-"): f for f in functions}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--millions", type=float, default=3, help="of steady runs")
    parser.add_argument("--services", type=int, default=1_000, help="small, steady ones")
    parser.add_argument("--trials", type=int, default=20, help="of each outage, 20 at most")
    parser.add_argument("--first-seed", type=int, default=60_000, help="of the steady services")
    options = parser.parse_args()
    for name in set(options.parts) - parts.keys():
        parser.error(f"unknown part {name!r}")
    for name in options.parts or parts:
        started = time.process_time()
        print(f"== {name}")
        parts[name](options)
        print(f"({time.process_time() - started:.0f} s of CPU)", flush=True)


if __name__ == "__main__":
    main()
