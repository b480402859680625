"""The handlers of the extender's verbs, from a request's body to the reply's."""

from collections.abc import Callable, Mapping

from extender import logs
from extender.model.errors import PlimsollError
from extender.scheduler.extender_args import CallOutcome
from extender.scheduler.pinning.pinner import Pinner
from extender.scheduler.scheduler import Scheduler
from extender.server import protocol

VerbResult = tuple[str, bytes]
"""The `outcome` label for the request metrics, and the body of the reply."""
Verb = Callable[[bytes], VerbResult]


class Verbs:
    """The handlers that decode a call, pass it to the scheduler or the core pinner, and encode the reply."""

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

    def _select(self, body: bytes) -> VerbResult:
        call = protocol.decode_call(body)
        outcome, passed = self._scheduler.select(call.args)
        return outcome, protocol.encode_filter_reply(call, passed, {})

    def _filter(self, body: bytes) -> VerbResult:
        call = protocol.decode_call(body)
        outcome, shortages = self._scheduler.filter(call.args)
        refused = {node: f"insufficient {', '.join(resources)}" for node, resources in shortages.items()}
        return outcome, _reply_without(call, refused)

    def _prioritize(self, body: bytes) -> VerbResult:
        call = protocol.decode_call(body)
        outcome, scores = self._scheduler.prioritize(call.args)
        return outcome, protocol.encode_scores(call, scores)

    def _filter_by_cores(self, body: bytes) -> VerbResult:
        call = protocol.decode_call(body)
        try:
            refused = self._pinner.filter(call.args.pod, call.args.names)
        except PlimsollError as error:
            return _pinning_failed(call.args.pod.key, error)
        return CallOutcome.FILTERED, _reply_without(call, refused)

    def _bind_with_cores(self, body: bytes) -> VerbResult:
        uid, node = protocol.decode_binding(body)
        try:
            self._pinner.bind(uid, node)
        except PlimsollError as error:
            return _pinning_failed(uid, error)
        return "bound", protocol.encode_error(None)


def _reply_without(call: protocol.Call, refused: Mapping[str, str]) -> bytes:
    """A filter reply in which every node passes but those in `refused`."""
    passed = [name for name in call.args.names if name not in refused]
    return protocol.encode_filter_reply(call, passed, refused)


def _pinning_failed(pod: str, error: PlimsollError) -> VerbResult:
    logs.warning("cannot pin", pod=pod, reason=str(error))
    return "failed", protocol.encode_error(str(error))
