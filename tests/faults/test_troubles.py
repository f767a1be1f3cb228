"""Scorers and traffic that are trouble, and the proof that the check after a fault can fail."""

import signal

import pytest

from support.collector import running
from support.faults import scenarios as faults
from support.faults.ledger import INPUT_USD, MODEL, OUTPUT_USD, Ledger, Parcel, new_run
from support.faults.rig import new_rig


@pytest.mark.slow
def test_bad_scorers_poison_wrong_clocks_and_an_endless_trace_harm_no_other_run(tmp_path):
    with new_rig(tmp_path, quick=True, scripted=True) as rig:
        faults.endless_trace(rig, revisions=1)
        faults.poisonous_trace(rig, others=3)
        faults.bad_scorers(rig)
        faults.clocks_days_off(rig)
        rig.check()

        rig.signal(signal.SIGTERM)
        assert rig.wait() == 0


def copy_of_a_row(table, change, where="true"):
    row = f"SELECT * FROM {table} FINAL WHERE {where} ORDER BY trace_id LIMIT 1"
    return f"INSERT INTO {table} SELECT * REPLACE ({change}, written + 1 AS written) FROM ({row})"


@pytest.mark.slow
def test_the_check_sees_each_kind_of_damage():
    ledger, parcel = Ledger(), Parcel.of([*new_run(), *new_run()])
    tables = {
        "sampling": {"rate": 1},
        "scorers": {"hallucination": {"use": "builtins:callable"}},
        "prices": {MODEL: {"input": INPUT_USD, "output": OUTPUT_USD}},
    }
    damages = [
        ("", set()),
        (copy_of_a_row("run_rows", f"cost_usd + {INPUT_USD / 1e6} AS cost_usd"), {"cost"}),
        (copy_of_a_row("run_rows", "input_tokens + 1 AS input_tokens"), {"input tokens"}),
        (copy_of_a_row("score_rows", "time + 1 AS time", "name = 'grounding'"), {"grounding"}),
        ("DELETE FROM score_rows WHERE name = 'hallucination'", {"hallucination"}),
        (copy_of_a_row("run_rows", "time + 1 AS time"), {"runs", "output tokens", "surplus spans"}),
        ("DELETE FROM records WHERE payload LIKE '%find_order%'", {"spans", "lost spans"}),
    ]
    with running(**tables) as collector:
        collector.post(parcel.body).raise_for_status()
        ledger.acknowledge(parcel)
        collector.drain()

        seen = set()
        for statement, names in damages:
            if statement:
                collector.store.execute(statement)
            seen |= names
            assert set(ledger.discrepancies(collector)) == seen, statement
