"""The policies of an invented shop: for each department, an answer for each intent."""

HANDBOOK = {
    "delivery": {
        "delivery_time": "Standard delivery takes 3 working days from when you order.",
        "shipping_cost": "Shipping costs $4.90, and is free on orders over $50.",
        "lost_parcel": "If a parcel is lost or has not arrived, we send a replacement at once.",
    },
    "money": {
        "returns": "You can return any unused item within 30 days for a full refund.",
        "payment": "You can pay by card, by PayPal or by bank transfer.",
        "invoice": "Every invoice can be downloaded as a PDF from your order history.",
    },
    "account": {
        "password": "To change a forgotten password, use the reset link on the login page.",
        "delete_account": "To close or delete your account and data, open Privacy settings.",
        "fraud": "If someone else used your account, our security team will call you today.",
    },
}
ANSWERS = {intent: text for section in HANDBOOK.values() for intent, text in section.items()}
