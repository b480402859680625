"""One decision: order the candidates, hold the winner, and count what happened. No I/O."""

from extender.scheduling.question import Outcome, Question
from extender.scheduling.scheduler import Scheduler

__all__ = ["Outcome", "Question", "Scheduler"]
