"""A few dozen requests to a shop's support desk, written and labelled by a model."""

EXAMPLES = {
    "order_status": [
        "Where is my order 1001?",
        "Has my order shipped yet?",
        "Can you track my package?",
        "When will my parcel arrive?",
        "My order has not arrived",
        "What is the status of order 77?",
        "I want to track my delivery",
        "Where is my package right now?",
    ],
    "refund": [
        "I want a refund",
        "Can I get my money back?",
        "Please refund order 12",
        "How do I return this for a refund?",
        "The item is broken, I want my money back",
        "When do I get my refund?",
        "I would like to return these shoes",
        "Refund my purchase please",
    ],
    "password": [
        "I forgot my password",
        "How do I reset my password?",
        "I can't log in to my account",
        "My password does not work",
        "Help me change my password",
        "I am locked out of my account",
        "The password reset link has expired",
        "Why can't I log in?",
    ],
    "opening_hours": [
        "When are you open?",
        "What are your opening hours?",
        "Is the store open on Sunday?",
        "What time does the store close?",
        "Are you open on holidays?",
        "Opening hours of the shop",
        "How late are you open today?",
        "What time do you close?",
    ],
}
TEXTS = [text for texts in EXAMPLES.values() for text in texts]
INTENTS = [intent for intent, texts in EXAMPLES.items() for _ in texts]
UNSEEN = {
    "where's order A-4411, has it shipped?": "order_status",
    "Hi, I'd like a refund for this lamp": "refund",
    "need to reset the password": "password",
    "what time are you open tomorrow": "opening_hours",
}
OFF_TOPIC = ["Tell me a joke about penguins", "Can you write a poem?", "Who won the election?"]
