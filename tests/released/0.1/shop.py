import goldspan


@goldspan.tool
def find_order(order_id: str) -> dict:
    return {"order": order_id, "status": "shipped"}


@goldspan.llm
def scripted_model(status: str) -> str:
    goldspan.record_usage(model="claude-haiku-4-5", input_tokens=1000, output_tokens=50)
    return f"Order 7 has {status}."


@goldspan.agent
def answer(question: str) -> str:
    goldspan.record(intent="tracking", confidence=0.9, tier="gold")
    return scripted_model(find_order("7")["status"])
