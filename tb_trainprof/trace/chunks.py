"""Cuts a trace's text into runs of whole events, without relying on lines or key order."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from tb_trainprof.errors import NotATraceError, TrainprofError
from tb_trainprof.trace.limits import EVENT_MIB
from tb_trainprof.trace.possessive import re
from tb_trainprof.units import MIB

# A chunk and its decoded events then fit in a core's cache; chunks of 1 MiB take half as long again.
CHUNK_BYTES = 2**18

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_FLAT = rb'[^{}"]++|' + _STRING


def _object(depth: int) -> bytes:
    inner = _FLAT + (b"|" + _object(depth - 1) if depth > 1 else b"")
    return rb"\{(?:" + inner + rb"){0,400}+\}"


# An event is an object with "ph" among its own keys. The counts bound the search in damaged text.
EVENT_START = re.compile(rb'\{(?=(?:(?!"ph"\s*:)(?:%s|%s)){0,100}+"ph"\s*:)' % (_FLAT, _object(4)), re.DOTALL)
_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')
_BARE_LIST = re.compile(rb"\s*\[\s*(?=" + EVENT_START.pattern + rb")", re.DOTALL)
# The list's bracket follows an event, and the file's end or a top-level key follows it.
_LIST_END = re.compile(rb'(?:\}|\A)[\s,]*+(\])\s*+(?:,\s*+"[^"\n]*+"\s*:|,?\s*+\}[\s\0]*+\Z|,?[\s\0]*+\Z)')
_WHOLE_EVENT = re.compile(_object(6), re.DOTALL)
_NEAR_END = 512


def events_start(text: bytes) -> int | None:
    """Where the list of events opens, if `text`, a file's beginning, reaches that far."""
    match = _BARE_LIST.match(text) or _EVENTS_KEY.search(text)
    return match.end() if match else None


def _closes_no_list(text: bytes, at: int) -> bool:
    return text.count(b"[", 0, at) <= text.count(b"]", 0, at)


class Envelope(Struct):
    """The text around the list of events."""

    before: bytes = b""
    after: bytes = b""
    cut_off: bool = False


class Chunks:
    """Yields events separated by commas. Afterwards its `envelope` is complete."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = iter(blocks)
        self._largest = EVENT_MIB.value * MIB
        self.envelope = Envelope()

    def __iter__(self) -> Iterator[bytes]:
        pending = self._read_header()
        searched = 0
        for block in self._blocks:
            pending += block
            # While one huge event arrives, search again only each time it has doubled.
            if len(pending) < 2 * searched and len(pending) <= self._largest:
                continue
            cut = self._last_event_start(pending)
            if cut:
                yield pending[:cut]
                pending = pending[cut:]
            searched = 0 if cut else len(pending)
        cut = self._last_event_start(pending)
        yield pending[:cut] + self._last_event(pending[cut:])

    def _read_header(self) -> bytes:
        text = b""
        for block in self._blocks:
            text += block
            if (start := events_start(text)) is not None:
                self.envelope.before = text[:start]
                return text[start:]
            if len(text) > self._largest:
                break
        if not text.strip():
            raise TrainprofError("the file is empty")
        if first := EVENT_START.search(text, 0, MIB):  # the header is damaged or gone
            self.envelope.before = text[: first.start()]
            return text[first.start() :]
        raise NotATraceError('it is not a profiler trace: it has no "traceEvents" list')

    def _last_event_start(self, text: bytes) -> int:
        span, starts = _NEAR_END, []
        while True:
            starts = [match.start() for match in EVENT_START.finditer(text, max(0, len(text) - span))]
            if starts or span >= len(text):
                break
            span *= 4
        cut = starts[-1] if starts else 0
        second = EVENT_START.search(text, 1) if len(text) > self._largest else None
        if len(text) - cut > self._largest or (second and second.start() > self._largest):
            EVENT_MIB.refuse()
        return cut

    def _last_event(self, text: bytes) -> bytes:
        whole = _WHOLE_EVENT.match(text)
        ends = _LIST_END.finditer(text, whole.end() - 1 if whole else 0)
        if end := next((end for end in ends if whole or _closes_no_list(text, end.start(1))), None):
            self.envelope.after = text[end.start(1) :]
            return text[: end.start(1)]
        if whole and text[whole.end() :].lstrip().startswith(b"]"):  # only the trailer is cut or damaged
            self.envelope.after = text[whole.end() :]
        else:
            self.envelope.cut_off = True
        return whole.group() if whole else b""
