"""Explicit mappings between records and the keys of a file, so that renaming a field changes no file."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

type Entries = Mapping[str, Any]


class Layout(ABC):
    """Where a value is stored in a flat dict of entries. None is stored as no entry."""

    @abstractmethod
    def encode(self, value: Any) -> dict[str, Any]:
        """Return the entries that represent `value`, which is not None."""

    @abstractmethod
    def decode(self, entries: Entries) -> Any:
        """Return the value that `entries` hold, or None if they hold no part of it."""


@dataclass(frozen=True)
class Value(Layout):
    """A table, an array or a plain value, stored unchanged under `key`."""

    key: str

    def encode(self, value: Any) -> dict[str, Any]:
        return {self.key: value}

    def decode(self, entries: Entries) -> Any:
        return entries.get(self.key)


class Flag(Value):
    """A boolean that is stored only if it is true."""

    def encode(self, value: bool) -> dict[str, Any]:
        return {self.key: True} if value else {}


class Unsaved(Layout):
    """A field that only the running estimation uses. A loaded record has its default."""

    def encode(self, value: Any) -> dict[str, Any]:
        return {}

    def decode(self, entries: Entries) -> None:
        return None


class Record(Layout):
    """An object with named fields.

    Args:
        constructor: Builds the object from its fields as keywords. Absent fields take its defaults.
        fields: The layout of each attribute. A string is short for `Value(key)`.
    """

    def __init__(self, constructor: Callable[..., Any], /, **fields: str | Layout) -> None:
        self.constructor = constructor
        self.fields = {
            name: Value(layout) if isinstance(layout, str) else layout for name, layout in fields.items()
        }

    def encode(self, value: Any) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for name, layout in self.fields.items():
            if (field_value := getattr(value, name)) is not None:
                entries |= layout.encode(field_value)
        return entries

    def decode(self, entries: Entries) -> Any:
        values = {name: layout.decode(entries) for name, layout in self.fields.items()}
        stored_values = {name: value for name, value in values.items() if value is not None}
        return self.constructor(**stored_values) if stored_values else None


@dataclass(frozen=True)
class ListOf(Layout):
    """A list of records, stored under `key` as a list of their entries."""

    key: str
    item_layout: Record

    def encode(self, value: list[Any]) -> dict[str, Any]:
        return {self.key: [self.item_layout.encode(item) for item in value]}

    def decode(self, entries: Entries) -> list[Any] | None:
        if self.key not in entries:
            return None
        return [self.item_layout.decode(item) for item in entries[self.key]]


class OneOf(Layout):
    """A record of one of several classes, whose `layouts` share no key."""

    def __init__(self, *layouts: Record) -> None:
        self.layouts = {layout.constructor: layout for layout in layouts}

    def encode(self, value: Any) -> dict[str, Any]:
        return self.layouts[type(value)].encode(value)

    def decode(self, entries: Entries) -> Any:
        for layout in self.layouts.values():
            if (value := layout.decode(entries)) is not None:
                return value
        return None
