"""kube-scheduler's verbs: each takes a body, and gives an outcome to count and a reply."""

from collections.abc import Callable, Mapping

from extender import logs
from extender.model.errors import PlimsollError
from extender.scheduler.extender_args import Outcome
from extender.scheduler.pinning.pinner import Pinner
from extender.scheduler.scheduler import Scheduler
from extender.server import protocol as wire

Answer = tuple[str, bytes]
Verb = Callable[[bytes], Answer]


class Verbs:
    def __init__(self, scheduler: Scheduler, pinner: Pinner) -> None:
        self._scheduler = scheduler
        self._pinner = pinner

    def by_route(self) -> dict[str, Verb]:
        return {
            "/select": self._select,
            "/filter": self._filter,
            "/prioritize": self._prioritize,
            "/cores/filter": self._filter_by_cores,
            "/cores/bind": self._bind_with_cores,
        }

    def _select(self, body: bytes) -> Answer:
        call = wire.decode_call(body)
        outcome, passed = self._scheduler.select(call.question)
        return outcome, wire.encode_filter_reply(call, passed, {})

    def _filter(self, body: bytes) -> Answer:
        call = wire.decode_call(body)
        outcome, short = self._scheduler.filter(call.question)
        return outcome, _all_but(
            call, {name: f"insufficient {', '.join(lacks)}" for name, lacks in short.items()}
        )

    def _prioritize(self, body: bytes) -> Answer:
        call = wire.decode_call(body)
        outcome, scores = self._scheduler.prioritize(call.question)
        return outcome, wire.encode_scores(call, scores)

    def _filter_by_cores(self, body: bytes) -> Answer:
        call = wire.decode_call(body)
        try:
            return Outcome.FILTERED, _all_but(
                call, self._pinner.filter(call.question.pod, call.question.names)
            )
        except PlimsollError as error:
            return _failed(call.question.pod.key, error)

    def _bind_with_cores(self, body: bytes) -> Answer:
        uid, node = wire.decode_binding(body)
        try:
            self._pinner.bind(uid, node)
        except PlimsollError as error:
            return _failed(uid, error)
        return "bound", wire.encode_error(None)


def _all_but(call: wire.Call, refused: Mapping[str, str]) -> bytes:
    return wire.encode_filter_reply(
        call, [name for name in call.question.names if name not in refused], refused
    )


def _failed(pod: str, error: PlimsollError) -> Answer:
    logs.warning("cannot pin", pod=pod, reason=str(error))
    return "failed", wire.encode_error(str(error))
