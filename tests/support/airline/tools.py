"""The airline's tools, as plain functions that each framework wraps in its own way.

Each real run of one adds a line to the file that AIRLINE_LEDGER names.
"""

import os
from pathlib import Path
from typing import NotRequired

from typing_extensions import TypedDict

POLICY = Path(os.environ["AIRLINE_POLICY"]).read_text(encoding="utf-8")
backend = None  # The driver sets this to a function of the tool's name and arguments.


class Flight(TypedDict):
    flight_number: str
    date: str
    origin: NotRequired[str]
    destination: NotRequired[str]


class Passenger(TypedDict):
    first_name: str
    last_name: str
    dob: str


class Payment(TypedDict):
    payment_id: str
    amount: int | float


def _run(name, arguments):
    with Path(os.environ["AIRLINE_LEDGER"]).open("a", encoding="utf-8") as ledger:
        ledger.write(f"{name}\n")
    return backend(name, arguments) if backend else "The real tool ran."


def get_user_details(user_id: str) -> str:
    """Look up a customer's profile and reservations."""
    return _run("get_user_details", locals())


def get_reservation_details(reservation_id: str) -> str:
    """Look up a reservation."""
    return _run("get_reservation_details", locals())


def list_all_airports() -> str:
    """List the airports that the airline serves."""
    return _run("list_all_airports", locals())


def search_direct_flight(origin: str, destination: str, date: str) -> str:
    """Find direct flights on a date."""
    return _run("search_direct_flight", locals())


def search_onestop_flight(origin: str, destination: str, date: str) -> str:
    """Find flights with one stop on a date."""
    return _run("search_onestop_flight", locals())


def book_reservation(
    user_id: str,
    origin: str,
    destination: str,
    flight_type: str,
    cabin: str,
    flights: list[Flight],
    passengers: list[Passenger],
    payment_methods: list[Payment],
    total_baggages: int,
    nonfree_baggages: int,
    insurance: str,
) -> str:
    """Book and pay for a trip."""
    return _run("book_reservation", locals())


def update_reservation_flights(
    reservation_id: str, cabin: str, flights: list[Flight], payment_id: str
) -> str:
    """Change a reservation's flights or cabin."""
    return _run("update_reservation_flights", locals())


def update_reservation_baggages(
    reservation_id: str, total_baggages: int, nonfree_baggages: int, payment_id: str
) -> str:
    """Change a reservation's checked bags."""
    return _run("update_reservation_baggages", locals())


def update_reservation_passengers(reservation_id: str, passengers: list[Passenger]) -> str:
    """Change who travels on a reservation."""
    return _run("update_reservation_passengers", locals())


def cancel_reservation(reservation_id: str) -> str:
    """Cancel a whole reservation."""
    return _run("cancel_reservation", locals())


def send_certificate(user_id: str, amount: int) -> str:
    """Give a customer a travel certificate."""
    return _run("send_certificate", locals())


def calculate(expression: str) -> str:
    """Work out an arithmetic expression."""
    return _run("calculate", locals())


def think(thought: str) -> str:
    """Note a thought, without changing anything."""
    return _run("think", locals())


def transfer_to_human_agents(summary: str) -> str:
    """Hand the customer to a person."""
    return _run("transfer_to_human_agents", locals())


TOOLS = [
    get_user_details,
    get_reservation_details,
    list_all_airports,
    search_direct_flight,
    search_onestop_flight,
    book_reservation,
    update_reservation_flights,
    update_reservation_baggages,
    update_reservation_passengers,
    cancel_reservation,
    send_certificate,
    calculate,
    think,
    transfer_to_human_agents,
]
