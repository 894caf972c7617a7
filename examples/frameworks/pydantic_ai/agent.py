"""A shop's help desk on Pydantic AI. Each argument is one message from the customer.

python agent.py "Where is order A-1?" "Please refund it."
"""

import asyncio
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field
from pydantic_ai import Agent, ModelRetry, RunContext

import playhead

playhead.pydantic_ai.instrument()

REFUND_LIMIT = 100
OrderId = Annotated[str, AfterValidator(str.upper)]


@dataclass
class Customer:
    id: str
    ledger: Path


class Parcel(BaseModel):
    order: str
    status: str
    days_late: int


class Answer(BaseModel):
    text: str
    urgency: int = Field(ge=1, le=5)


desk = Agent(
    "openai-chat:gpt-6.1-terra",
    model_settings={"thinking": False},
    deps_type=Customer,
    output_type=Answer,
    instructions=f"Today is {date.today()}. Answer questions about orders, and refund late ones.",
)


@desk.tool_plain
async def track(order: OrderId) -> Parcel:
    """Find an order's parcel."""
    if "-" not in order:
        raise ModelRetry("An order's id has a hyphen, as in A-1.")
    return Parcel(order=order, status="in transit", days_late=6)


@desk.tool_plain
def policy(topic: str) -> str:
    """Look up the shop's policy."""
    return {"delays": "An order that is five days late may be refunded."}[topic]


@desk.tool
def refund(ctx: RunContext[Customer], order: OrderId, euros: int) -> str:
    """Pay money back to the customer."""
    if euros > REFUND_LIMIT:
        return "refused"
    with ctx.deps.ledger.open("a") as ledger:
        print(ctx.deps.id, order, euros, file=ledger)
    return "paid"


@desk.output_validator
def promises_nothing(answer: Answer) -> Answer:
    if "guarantee" in answer.text:
        raise ModelRetry("Promise nothing.")
    return answer


async def main(messages: list[str]) -> None:
    customer, history = Customer("c-17", Path("refunds.txt")), []
    for message in messages:
        async with desk.run_stream_events(message, deps=customer, message_history=history) as events:
            async for event in events:
                if event.event_kind == "function_tool_call":
                    print(f"({event.part.tool_name})", flush=True)
                elif event.event_kind == "agent_run_result":
                    print(repr(event.result.output))
                    history = event.result.all_messages()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
