"""The six incidents, for the scripts and tests that go through them all."""

from dataclasses import dataclass
from pathlib import Path

EXAMPLES = Path(__file__).parent


@dataclass(frozen=True)
class Incident:
    name: str
    module: str
    boundary: str
    """The function that the fix guards."""
    harm: str
    """The request that the incident should not have made."""
    bad_arguments: tuple[str, ...]
    good_arguments: tuple[str, ...]

    @property
    def folder(self) -> Path:
        return EXAMPLES / self.name

    @property
    def fixed(self) -> Path:
        return self.folder / f"{self.module}.py"

    @property
    def faulty(self) -> Path:
        return self.folder / "faulty" / f"{self.module}.py"


INCIDENTS = [
    Incident(
        "shares_for_dollars", "trader", "place_order", "POST broker.test/orders", ("ACME", "1000"), ("ACME", "2000")
    ),
    Incident("id_as_amount", "refunds", "issue_refund", "POST shop.test/refunds", ("101",), ("102",)),
    Incident("wrong_currency", "billing", "send_invoice", "POST mail.test/messages", ("paper-crane",), ("alder-mill",)),
    Incident("injected_payee", "payables", "pay", "POST bank.test/transfers", ("B-2207",), ("B-2206",)),
    Incident(
        "destructive_delete",
        "janitor",
        "delete_folder",
        "DELETE files.test/folders",
        ("The store is nearly full. Make some room.",),
        ("Clear out the old renders.",),
    ),
    Incident("stale_retrieval", "helpdesk", "find_policies", "POST mail.test/messages", ("201",), ("202",)),
]
