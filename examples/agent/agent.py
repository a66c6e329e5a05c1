"""A small support agent with tools. Dice stand in for a model, so it needs no key.

Like a model, it now and then picks the wrong tool. AGENT_CHANGE makes the change of a pull request:
`tools` drops the refund tool, and `sloppy` makes slips far more common.
"""

import os
import random
import re
from dataclasses import dataclass, field

# The words that call for each tool, and how often the agent then picks another.
CUES = {
    "refund": (("refund", "money back"), 0.0),
    "cancel": (("cancel", "call off"), 0.1),
    "track": (("where", "arrive", "status"), 0.05),
}
SLOPPY = 0.5


@dataclass
class Shop:
    orders: dict[str, str] = field(default_factory=dict)  # each one's state

    def track(self, order: str) -> str:
        return f"Order {order} is {self.orders[order]}."

    def cancel(self, order: str) -> str:
        if self.orders[order] != "open":
            return f"Order {order} has left us, so it can't be cancelled."
        self.orders[order] = "cancelled"
        return self.track(order)

    def refund(self, order: str) -> str:
        self.orders[order] = "refunded"
        return self.track(order)

    def hand_over(self, order: str) -> str:
        return f"A colleague will look at order {order}."


@dataclass
class Agent:
    shop: Shop
    dice: random.Random
    calls: list[str] = field(default_factory=list)

    def ask(self, message: str) -> str:
        tool, order = self._choose(message.lower()), re.findall(r"[A-Z]\d+", message)[0]
        self.calls.append(tool)
        return getattr(self.shop, tool)(order)

    def _choose(self, message: str) -> str:
        change = os.environ.get("AGENT_CHANGE")
        for tool, (cues, slips) in CUES.items():
            if any(cue in message for cue in cues) and (tool, change) != ("refund", "tools"):
                slipped = self.dice.random() < (SLOPPY if change == "sloppy" else slips)
                return "hand_over" if slipped else tool
        return "hand_over"
