"""The engine's standard error, where each message is a line of JSON."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from millrace.errors import PySparkException

AS_JSON = "--log-format=json"
START = '{"time":"'
Kind = TypeVar("Kind", bound=PySparkException)


@dataclass
class Message:
    text: str  # As the engine would print it, without the place in the SQL, which the user did not write.
    level: str = ""  # Empty for a line that is no message, such as one that a user's function printed.
    condition: str = ""
    name: str = ""
    suggestion: str = ""
    has_traceback: bool = False

    def exception(self, kind: type[Kind]) -> Kind:
        error = kind(self.text, self.condition or None)
        error.subject, error.suggestion = self.name, self.suggestion
        return error


def message_of(fields: dict[str, str]) -> Message:
    condition = fields.get("class", "")
    text = f"{fields['level']}: {fields['message']}" + f" [{condition}]" * bool(condition)
    text += "".join(f"\n  {part}: {fields[part]}" for part in ("cause", "hint") if part in fields)
    has_traceback = fields.get("cause", "").startswith("Traceback:")  # As millrace.host.channel writes it.
    return Message(
        text, fields["level"], condition, fields.get("name", ""), fields.get("suggestion", ""), has_traceback
    )


def messages_in(lines: Iterable[str]) -> Iterator[Message]:
    """A user's function shares the stream, and may have left a line unfinished before a message."""
    for line in lines:
        before, start, rest = line.removesuffix("\n").partition(START)
        try:
            message = message_of(json.loads(start + rest))
        except (ValueError, KeyError, AttributeError):
            yield Message(before + start + rest)
            continue
        yield from [Message(before), message] if before else [message]


def last_error(messages: Iterable[Message]) -> Message:
    """If the engine ended without logging one, all that it printed stands for it."""
    listed = list(messages)
    errors = [each for each in listed if each.level == "error"]
    return errors[-1] if errors else Message("\n".join(each.text for each in listed).strip() or "the engine has ended")
