"""A label selector as kubectl's `--selector` takes it."""

import re

from extender.model import api
from extender.model.constraints.selectors import Selector, read_selector
from extender.model.errors import BadInputError

_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_KEY = rf"(?P<key>(?:{_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_NAME})"
_VALUE = rf" ?(?:{_NAME} ?)?"
_SET = rf" ?\((?P<values>{_VALUE}(?:,{_VALUE})*)\)"
_FORMS = {
    _KEY: "Exists",
    rf"! ?{_KEY}": "DoesNotExist",
    rf"{_KEY} ?==?(?P<values>{_VALUE})": "In",
    rf"{_KEY} ?!=(?P<values>{_VALUE})": "NotIn",
    rf"{_KEY} in{_SET}": "In",
    rf"{_KEY} notin{_SET}": "NotIn",
    rf"{_KEY} ?>(?P<values> ?[0-9]{{1,18}})": "Gt",
    rf"{_KEY} ?<(?P<values> ?[0-9]{{1,18}})": "Lt",
}
_COMMA_OUTSIDE_A_SET = r",(?![^()]*\))"


def parse_selector(text: str) -> Selector:
    """Parse a selector. An empty one is refused: it is likely an unset variable, and would select all."""
    parts = re.split(_COMMA_OUTSIDE_A_SET, text)
    requirements = [_requirement(" ".join(part.split())) for part in parts]
    return read_selector(api.LabelSelector(match_expressions=requirements))


def _requirement(text: str) -> api.Requirement:
    for form, operator in _FORMS.items():
        if match := re.fullmatch(form, text):
            values = match.groupdict().get("values")
            return api.Requirement(
                match["key"], operator, None if values is None else values.replace(" ", "").split(",")
            )
    raise BadInputError(f"{text!r} is not a label selector, such as app=web, tier!=db or 'env in (dev,test)'")
