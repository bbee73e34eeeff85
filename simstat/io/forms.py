"""Two-way translations between our objects and the sections of a file. None stays None."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sized
from typing import Any

from simstat.io.codec import Section


class Form:
    """A value that is written as it is."""

    def write(self, value: Any) -> Any:
        return None if value is None else self._write(value)

    def read(self, saved: Any) -> Any:
        return None if saved is None else self._read(saved)

    def _write(self, value: Any) -> Any:
        return value

    def _read(self, saved: Any) -> Any:
        return saved


AS_IS = Form()


class Each(Form):
    """A tuple, or another ``kind`` of sequence, as a list of its items' forms."""

    def __init__(self, item: Form = AS_IS, kind: Callable[..., Any] = tuple) -> None:
        self.item, self.kind = item, kind

    def _write(self, value: Any) -> Any:
        return list(map(self.item.write, value))

    def _read(self, saved: Any) -> Any:
        return self.kind(map(self.item.read, saved))


class Named(Form):
    """A tuple as a section, with a key for each of its items."""

    def __init__(self, **items: Form) -> None:
        self.items = items

    def _write(self, value: Any) -> Any:
        pairs = zip(self.items.items(), value, strict=True)
        return Section({key: form.write(item) for (key, form), item in pairs})

    def _read(self, saved: Any) -> Any:
        return tuple(form.read(saved[key]) for key, form in self.items.items())


class ByName(Form):
    """A dict with users' names for keys, as a list of sections."""

    def __init__(self, **value: Form) -> None:
        self.entries = Each(Named(name=AS_IS, **value), dict)

    def _write(self, value: Any) -> Any:
        return self.entries.write(value.items())

    def _read(self, saved: Any) -> Any:
        return self.entries.read(saved)


class Fields(Form):
    """An object's attributes as a section. They are read as keywords for ``build``.

    Each keyword here is a key in the file. Its value is the attribute, alone or with its form.
    """

    def __init__(self, build: Callable[..., Any] = dict, /, **keys: str | tuple[str, Form]) -> None:
        self.build = build
        self.keys = {k: (v, AS_IS) if isinstance(v, str) else v for k, v in keys.items()}
        self.added: dict[str, tuple[str, Form]] = {}

    def optional(self, **keys: str | tuple[str, Form]) -> Fields:
        """With keys that are left out where a dataclass's attribute has its default."""
        self.added |= Fields(**keys).keys
        return self

    def _write(self, value: Any) -> Any:
        keys = self.keys | {k: v for k, v in self.added.items() if not _is_default(value, v[0])}
        return Section({k: form.write(getattr(value, at)) for k, (at, form) in keys.items()})

    def _read(self, saved: Any) -> Any:
        return self.build(**self.attributes(saved))

    def attributes(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        keys = self.keys | {key: held for key, held in self.added.items() if key in saved}
        return {at: form.read(saved[key]) for key, (at, form) in keys.items()}


class OneOf(Form):
    """An object of one of several classes, as its section with a ``kind``."""

    def __init__(self, **kinds: Fields) -> None:
        self.kinds = kinds

    def _write(self, value: Any) -> Any:
        [kind] = (kind for kind, form in self.kinds.items() if form.build is type(value))
        return Section(kind=kind, **self.kinds[kind].write(value))

    def _read(self, saved: Any) -> Any:
        return self.kinds[saved["kind"]].read(saved)


def _is_default(owner: Any, attribute: str) -> bool:
    value = getattr(owner, attribute)
    default = getattr(owner, "_field_defaults", {}).get(attribute, getattr(type(owner), attribute))
    if type(value) is not type(default):
        return False
    return (
        len(value) == len(default) == 0
        if isinstance(value, Sized) and not len(default)
        else value == default
    )
