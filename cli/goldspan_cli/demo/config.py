"""How the demo's collector is set up."""

from pathlib import Path

from goldspan_collector.config import Config

ANSWER_KEY_VERSION = "scripted-answer-key"


def demo_config(*, real_judge: bool = False) -> Config:
    unasked = {"enabled": False}  # Whatever key is set, the demo spends nothing unless asked.
    scorers: dict[str, object] = {"golden_output": unasked, "rubric": unasked}
    if not real_judge:
        answer_key = "goldspan_cli.demo.scripted_model:answer_key"
        scorers["hallucination"] = {"use": answer_key, "version": ANSWER_KEY_VERSION}
    return Config.model_validate(
        {
            "runs": {"settle_seconds": 0, "conversation_quiet_seconds": 3},
            "sampling": {"rate": 0.2, "daily_budget_usd": 1},
            "cases": {"path": Path(__file__).with_name("golden.jsonl")},
            "scorers": scorers,
        }
    )
