"""Where a metric was taken, such as a coverage or a level."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import core_schema

Value = int | float | str


class Setting(Mapping[str, Any]):
    """A mapping that can be a dict's key. Files hold it as `key=value;key=value`."""

    def __init__(self, **pairs: Value) -> None:
        self._pairs = pairs

    @classmethod
    def parse(cls, text: "str | Setting") -> "Setting":
        pairs = (pair.partition("=") for pair in re.split(r";(?=\w+=)", str(text)) if pair)
        return cls(**{key: _typed(value) for key, _, value in pairs})

    def __getitem__(self, key: str) -> Any:
        return self._pairs[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._pairs)

    def __len__(self) -> int:
        return len(self._pairs)

    def __hash__(self) -> int:
        return hash(frozenset(self._pairs.items()))

    def __str__(self) -> str:
        return ";".join(f"{key}={value}" for key, value in self._pairs.items())

    __repr__ = __str__

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(cls.parse)


def _typed(text: str) -> Value:
    """A number only if it would be written back the same: 007 stays text."""
    for kind in (int, float):
        with suppress(ValueError):
            if str(kind(text)) == text and text != "nan":
                return kind(text)
    return text
