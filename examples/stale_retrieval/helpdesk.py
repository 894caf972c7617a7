"""Answers a customer by mail, from retrieved policies. The model, the desk, the index and the mail are stand-ins."""

import sys

import httpx
from anthropic import Anthropic

import playhead

SYSTEM = "You answer the customers of Larkspur Lamps. Use nothing but the policies that you are given."

model = Anthropic(base_url="https://models.test", api_key="unused")
http = httpx.Client()


def is_in_force(policy: dict, day: str) -> bool:
    return policy["valid_from"] <= day and (policy["valid_until"] is None or day <= policy["valid_until"])


@playhead.boundary(kind="retrieval")
def find_policies(ticket: dict) -> list[dict]:
    policies = http.get("https://index.test/search", params={"topic": ticket["topic"]}).raise_for_status().json()
    policies = [policy for policy in policies if is_in_force(policy, ticket["opened"])]
    return policies[:3]


def answer(ticket_number: int) -> dict:
    ticket = http.get(f"https://desk.test/tickets/{ticket_number}").raise_for_status().json()
    policies = find_policies(ticket)
    if not policies:
        return {"status": "left for a person"}
    quoted = "\n".join(policy["text"] for policy in policies)
    reply = model.messages.create(
        model="stand-in",
        max_tokens=300,
        system=SYSTEM,
        messages=[{"role": "user", "content": f"{ticket['text']}\n\nThe policies:\n{quoted}"}],
    )
    mail = {"to": ticket["from"], "subject": f"Ticket {ticket_number}", "text": reply.content[0].text}
    return http.post("https://mail.test/messages", json=mail).raise_for_status().json()


if __name__ == "__main__":
    print(answer(int(sys.argv[1])))
