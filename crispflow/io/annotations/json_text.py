"""JSON that is written back as it was spelled, but for what has changed."""

import json
import re
from collections.abc import Mapping
from typing import Any

# What may lie between a JSON object's keys and values, or a list's elements.
_BETWEEN = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class JsonText:
    """A file's JSON object. The elements of its list ``key`` keep their spelling for as long as they are not copied.

    Attributes:
        content: what `json.loads` gives.
    """

    def __init__(self, data: bytes, key: str) -> None:
        self.content: dict[str, Any] = json.loads(data)
        self._text, self._key = data.decode(json.detect_encoding(data), "surrogatepass"), key
        self._spans: dict[str, slice] = {}
        # By each element's id: itself, which keeps that id in use, and its text.
        self._spellings: dict[int, tuple[Any, str]] = {}
        self._gaps = "", ",", ""
        place = self._text.index("{") + 1
        while self._text[place := self._next(place)] != "}":
            name, place = _DECODER.raw_decode(self._text, place)
            start = self._next(place)
            is_list = name == key and self._text[start] == "["
            place = self._read_list(start) if is_list else _DECODER.raw_decode(self._text, start)[1]
            self._spans[name] = slice(start, place)

    def encoded(self, content: Mapping[str, Any]) -> bytes:
        """UTF-8 for ``content``, which has the file's keys and perhaps more."""
        parts, place = [], 0
        for name, span in self._spans.items():
            parts += [self._text[place : span.start], self._spelled(name, content[name], self._text[span])]
            place = span.stop
        if not self._spans:
            return json.dumps(content).encode()
        parts += [f", {json.dumps(name)}: {json.dumps(content[name])}" for name in content if name not in self._spans]
        return "".join([*parts, self._text[place:]]).encode(errors="surrogatepass")

    def _next(self, place: int) -> int:
        between = _BETWEEN.match(self._text, place)
        assert between is not None
        return between.end()

    def _read_list(self, start: int) -> int:
        """Note the elements of the list that opens at ``start``. Returns its end."""
        place, gaps, elements = start + 1, [], []
        while True:
            first = self._next(place)
            gaps.append(self._text[place:first])
            if self._text[first] == "]":
                break
            element, place = _DECODER.raw_decode(self._text, first)
            elements.append(element)
            self._spellings[id(element)] = element, self._text[first:place]
        self.content[self._key] = elements
        self._gaps = gaps[0], gaps[1] if len(gaps) > 2 else f",{gaps[0]}", gaps[-1] if elements else ""
        return first + 1

    def _spelled(self, name: str, value: Any, old: str) -> str:
        if name != self._key:
            return old if json.loads(old) == value else json.dumps(value)
        for element in value:
            if id(element) not in self._spellings:
                self._spellings[id(element)] = element, json.dumps(element)
        before, between, after = self._gaps
        return f"[{before}{between.join(self._spellings[id(element)][1] for element in value)}{after}]"
