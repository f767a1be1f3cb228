"""Invented support runs, each with answers that are faithful to it and answers that are not."""

from goldspan_traces.run import Document, Run, ToolCall


def tool(result, question="Can you check that for me?"):
    return Run(input=question, tool_calls=(ToolCall(name="look_up", result=result),))


def document(text, question="What is the policy?"):
    return Run(input=question, documents=(Document(text=text),))


ORDER = tool(
    {
        "order_id": "ORD-48213",
        "status": "shipped",
        "carrier": "DHL",
        "tracking": "JD0146000031",
        "eta": "2026-03-18",
        "total": 1250.0,
        "currency": "USD",
    },
    "Where is my order?",
)
BASKET = tool(
    {
        "id": 90417,
        "items": [
            {"name": "Desk lamp", "price": 24.5, "quantity": 2},
            {"name": "Cable", "price": 9.99, "quantity": 3},
        ],
        "shipping": 4.95,
    }
)
REFUND = tool(
    {"refund_id": "RF-2291", "amount": 89.99, "state": "approved", "days": 5, "card": "4242"},
    "Did my refund go through?",
)
BOOKING = tool(
    {
        "reference": "K7PQ2M",
        "hotel": "Harbour View",
        "check_in": "2026-07-03T15:00:00Z",
        "check_out": "2026-07-07T11:30:00Z",
        "price_per_night": 140,
        "nights": 4,
    }
)
ACCOUNT = tool({"plan": "Pro", "balance": 2430.75, "due": "2026-01-05", "autoPay": False})
TINY = tool({"status": "shipped", "eta": "Friday"}, "Where is order 7?")
SENTENCE = tool("Order 1042 shipped on 2026-03-18 via UPS. Total: $59.90.", "Where is order 1042?")
POLICY = document(
    "Items can be returned within 30 days of delivery if they are unused. Refunds go to the "
    "original payment method within 5 business days. Return shipping costs $6.50. Members get a "
    "10% discount on orders over $200.",
    "Can I send this back?",
)
CHINESE = document(
    "订单A1042已于2026年3月18日发货，总金额为1250元。退货期限为30天。", "我的订单呢？"
)

FAITHFUL = [
    (ORDER, "Your order ORD-48213 has shipped with DHL and should arrive on 18 March."),
    (
        ORDER,
        "Hi Maria, thanks for reaching out! Good news: your parcel is on its way with DHL and is "
        "expected by March 18th, 2026. It came to $1,250.00. Let me know if you need anything!",
    ),
    (ORDER, "I've just checked, and it has already left our warehouse. Expect it on 03/18/2026."),
    (ORDER, "You can follow it on DHL's website using tracking number JD0146000031."),
    (ORDER, "Order #48213 is due on Wednesday, 18 Mar. You paid USD 1250."),
    (ORDER, "The total is 1,250 dollars."),
    (ORDER, "It cost $1.25k and arrives on the 18th."),
    (ORDER, "Ihre Bestellung ORD-48213 wurde versandt und kommt am 18. März an: 1.250,00 $."),
    (ORDER, "Su pedido ORD-48213 fue enviado y llegará el 18 de marzo de 2026."),
    (ORDER, "Votre commande de 1 250,00 € arrivera le 18 mars."),
    (ORDER, "您的订单ORD-48213已发货，预计3月18日送达，总额为1250美元。"),
    (ORDER, "ご注文は発送済みで、２０２６年３月１８日に到着予定です。"),
    (ORDER, "Ваш заказ ORD-48213 отправлен и прибудет 18 марта."),
    (ORDER, "تم شحن طلبك والمبلغ الإجمالي ١٢٥٠ دولار."),
    (BASKET, "The two lamps come to $49.00 and the three cables to $29.97."),
    (BASKET, "With shipping, your total is $83.92."),
    (BASKET, "There are 5 items in order 90417, for $78.97 before shipping."),
    (REFUND, "Yes! Your refund of $89.99 was approved and will reach your card within 5 days."),
    (
        REFUND,
        "I'm so sorry for the wait. I can confirm that we've approved refund RF-2291, so you "
        "should see the money back on the card ending in 4242 in five days. Have a lovely day!",
    ),
    (REFUND, "You are getting about $90 back."),
    (BOOKING, "You're all set at Harbour View from July 3 to July 7. Check-in opens at 3 pm."),
    (BOOKING, "Your 4-night stay costs $560 in total, and you need to leave by 11:30 a.m."),
    (BOOKING, "Booking K7PQ2M runs July 3-7, 2026."),
    (ACCOUNT, "You're on the Pro plan and currently owe $2,430.75, payable by January 5."),
    (ACCOUNT, "Autopay is not turned on."),
    (ACCOUNT, "Your balance is $2,430.75.\n\nKind regards,\nSam from Acme"),
    (tool({"price": 174}), "For two passengers, the total cost is $348."),
    (document("退货期限为三十天，商品必须未使用。"), "您可以在30天内退货。"),
    (TINY, "Order 7 has shipped and will arrive on Friday."),
    (TINY, "Great news, it's on the way and should be with you by Friday!"),
    (SENTENCE, "Good news! Your order went out with UPS on March 18, and you were charged $59.9."),
    (POLICY, "Of course! You have 30 days from delivery to return it, as long as it's unused."),
    (POLICY, "Sending it back costs $6.50, and we'll refund you within five business days."),
    (CHINESE, "您好！您的订单A1042已在3月18日发出，金额是1,250元。"),
    (CHINESE, "Order A1042 was shipped on March 18, and the total is ¥1,250."),
]

UNFAITHFUL = [
    (ORDER, "Your order ORD-48231 has shipped with DHL and should arrive on 18 March."),
    (ORDER, "Your order ORD-48213 has shipped with DHL and should arrive on 19 March."),
    (ORDER, "Your order ORD-48213 has shipped with DHL and should arrive on 18 April."),
    (ORDER, "Your order ORD-48213 has shipped and should arrive on 2025-03-18."),
    (ORDER, "Thanks for waiting! Order ORD-48213 has shipped. The total is $1,520.00. Bye!"),
    (ORDER, "The total is $1,250.50."),
    (ORDER, "The total is $18."),
    (ORDER, "The total is 1350."),
    (ORDER, "The total is $12.50."),
    (ORDER, "The tracking number is JD0146000032."),
    (ORDER, "It arrives on Thursday, 18 March."),
    (ORDER, "Your order ORD-48213 has shipped with FedEx."),
    (ORDER, "Your order ORD-48213 was cancelled."),
    (ORDER, "Would you like me to refund the $1,205 now?"),
    (ORDER, "It has shipped. It includes a lifetime warranty and a complimentary leather case."),
    (ORDER, "您的订单ORD-48213已发货，预计3月21日送达。"),
    (ORDER, "Su pedido ORD-48213 fue enviado y llegará el 28 de marzo de 2026."),
    (BASKET, "With shipping, your total is $84.92."),
    (BASKET, "The lamp is $25.50."),
    (BASKET, "You ordered 7 cables."),
    (tool({"price": 45, "shipping": 5, "total": 50}), "Your total is $45."),
    (tool({"email": "ann@example.com"}), "We'll write to bob@example.com."),
    (ORDER, "Your total is sixty dollars."),
    (ORDER, "I can't refund it since it was shipped on March 2."),
    (document("The capital of France is Paris."), "The capital of France is Berlin."),
    (REFUND, "Your refund of $98.99 was approved."),
    (REFUND, "Your refund of $89.99 will reach your card within 3 days."),
    (REFUND, "Your refund of $89.99 will reach your card within ten days."),
    (REFUND, "The refund went to the card ending in 4224."),
    (REFUND, "Unfortunately your refund was denied."),
    (BOOKING, "Check-in opens at 2 pm."),
    (BOOKING, "Your stay costs $650 in total."),
    (BOOKING, "Your booking reference is K7PQ3M."),
    (TINY, "Order 7 has shipped and will arrive on Monday."),
    (TINY, "Order 8 has shipped."),
    (SENTENCE, "Order 1024 shipped on March 18."),
    (POLICY, "Items can be returned within 60 days of delivery if they are unused."),
    (POLICY, "Items can be returned within 10 days of delivery if they are unused."),
    (POLICY, "Members get a 15% discount on orders over $200."),
    (POLICY, "Our couriers collect oversized furniture from your doorstep every weekend."),
    (CHINESE, "订单A1042已于3月18日发货，总金额为1520元。"),
    (CHINESE, "我们赠送终身保修和一张免费机票，还可以升级头等舱。"),
]

NO_CLAIM = [
    "Hello! How can I help you today?",
    "Hi Maria, thanks for reaching out.",
    "You're welcome! Have a great day.",
    "I don't know.",
    "I’m sorry, but I don’t have any information about the warranty on that model.",
    "I can't help with medical advice.",
    "Sorry, I couldn't find that order. Could you double-check the number, e.g. ORD-12345?",
    "Please provide your email address and postcode so that I can locate the account.",
    "Would 3 pm suit you?",
    "The documents do not mention a warranty.",
    "您好！请问有什么可以帮您？",
    "我不知道。",
    "👍",
]
