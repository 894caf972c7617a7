"""A shop's help desk on the OpenAI Agents SDK. Each argument is one message from the customer.

python agent.py "Where is order A-1?" "Please refund it."
"""

import asyncio
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated

from agents import (
    Agent,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    RunContextWrapper,
    Runner,
    SQLiteSession,
    function_tool,
    input_guardrail,
    output_guardrail,
)
from pydantic import AfterValidator, BaseModel

import playhead

playhead.openai_agents.instrument()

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


class Verdict(BaseModel):
    is_about_the_shop: bool


@function_tool
async def track(order: OrderId) -> Parcel:
    """Find an order's parcel."""
    return Parcel(order=order, status="in transit", days_late=6)


@function_tool
def policy(topic: str) -> str:
    """Look up the shop's policy."""
    return {"delays": "An order that is five days late may be refunded."}[topic]


@function_tool
def refund(ctx: RunContextWrapper[Customer], order: OrderId, euros: int) -> str:
    """Pay money back to the customer."""
    if euros > REFUND_LIMIT:
        return "refused"
    with ctx.context.ledger.open("a") as ledger:
        print(ctx.context.id, order, euros, file=ledger)
    return "paid"


screener = Agent(name="Screener", instructions="Is the last message about the shop?", output_type=Verdict)


@input_guardrail
async def on_topic(ctx, agent, messages) -> GuardrailFunctionOutput:
    verdict = (await Runner.run(screener, messages, context=ctx.context)).final_output
    return GuardrailFunctionOutput(verdict, tripwire_triggered=not verdict.is_about_the_shop)


@output_guardrail
async def promises_nothing(ctx, agent, answer) -> GuardrailFunctionOutput:
    return GuardrailFunctionOutput(None, tripwire_triggered="guarantee" in answer)


refunds = Agent(
    name="Refunds", instructions="Refund late orders.", tools=[refund], output_guardrails=[promises_nothing]
)
desk = Agent(
    name="Desk",
    instructions=f"Today is {date.today()}. Answer questions about orders, and hand refunds over.",
    tools=[track, policy],
    handoffs=[refunds],
    input_guardrails=[on_topic],
)


async def main(messages: list[str]) -> None:
    customer, session = Customer("c-17", Path("refunds.txt")), SQLiteSession("c-17")
    for message in messages:
        result = Runner.run_streamed(desk, message, context=customer, session=session)
        try:
            async for event in result.stream_events():
                if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                    print(event.data.delta, end="", flush=True)
            print(f" [{result.last_agent.name}]")
        except InputGuardrailTripwireTriggered:
            print("I can help only with the shop.")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
