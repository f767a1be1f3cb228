import goldspan


@goldspan.tool
def find_order(order_id: str) -> dict:
    if order_id != "7":
        return {"error": f"order {order_id} not found"}
    return {"order": order_id, "status": "shipped"}


@goldspan.llm
def scripted_model(order_id: str, status: str) -> str:
    goldspan.record_usage(model="claude-haiku-4-5", input_tokens=1000, output_tokens=50)
    return f"Order {order_id} has {status}."


@goldspan.agent
def answer(question: str) -> str:
    goldspan.record(intent="tracking", confidence=0.9, tier="gold")
    order_id = question.rstrip("?").split()[-1]
    return scripted_model(order_id, find_order(order_id).get("status", "not been found"))
