"""One decision: order the candidates, hold the winner, and record what happened. No I/O."""

from extender.scheduling.question import Mode, Outcome, Question
from extender.scheduling.scheduler import Scheduler

__all__ = ["Mode", "Outcome", "Question", "Scheduler"]
