"""Positive controls: the same pipeline with one change whose effect is known.

If the gate can't see that effect, its "no drop" means nothing. Every control takes:

- `targets`: names of metrics that must all move. By default one of those that it should move
  is enough.
- `effect`: the change to expect, in the metric's units. By default, what the control showed when
  the baseline was recorded.
"""

from pytest_evalgate.controls.oracles import gold_answer, oracle_evidence, verbatim
from pytest_evalgate.controls.own import custom
from pytest_evalgate.controls.sabotage import (
    drop_contexts,
    reverse_ranking,
    swap_answers,
    swap_contexts,
)

__all__ = [
    "custom",
    "drop_contexts",
    "gold_answer",
    "oracle_evidence",
    "reverse_ranking",
    "swap_answers",
    "swap_contexts",
    "verbatim",
]
