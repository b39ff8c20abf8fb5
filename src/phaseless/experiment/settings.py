"""Settings: tables of values, from an experiment file and from the command line."""

import os
import tomllib
from json import detect_encoding
from pathlib import Path
from typing import Any, TypeAlias

from phaseless.errors import InputError, choose
from phaseless.io import inputs

Settings: TypeAlias = dict[str, Any]
SECTIONS = ("instrument", "data", "solve", "prior")
_LONGEST = 1 << 22  # bytes


class Text(str):
    """A word of an experiment file. If it names a file, that is looked for beside the other."""

    folder: Path


def located(text: str) -> str:
    """Join a source to its folder as text. On Windows, a `Path` would turn the / of FILE:a/b."""
    folder = getattr(text, "folder", Path())
    return os.path.join(folder if folder.parts else "", os.path.expanduser(text))


def read(path: Path) -> Settings:
    try:
        if path.stat().st_size > _LONGEST:
            raise InputError(
                f"{path} is too large for an experiment file. Put arrays in files of their own."
            )
        inputs.note(path)
        data = path.read_bytes()
        settings: Settings = _placed(tomllib.loads(data.decode(detect_encoding(data))), path.parent)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(
            f'Cannot read {path} as TOML: {error}. Text needs quotes, as in "532 nm"; '
            "write / in paths."
        ) from error
    return settings


def _placed(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {key: _placed(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [_placed(item, folder) for item in value]
    if isinstance(value, str):
        value = Text(value)
        value.folder = folder
    return value


def assignment(line: str) -> Settings:
    """`a.b=value` as nested tables. The value is TOML, or else text."""
    key, equals, text = line.partition("=")
    if not equals or "." not in key:
        raise InputError(f"--set {line} must be SECTION.KEY=VALUE, as in --set data.crop=128.")
    try:
        value: Any = tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        value = text.strip()
    for name in reversed(key.split(".")):
        value = {name.strip(): value}
    return value


def merged(*layers: Settings) -> Settings:
    """Later values take the place of earlier ones, key by key. None is no value."""
    settings: Settings = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict):
                earlier = settings.get(key)
                value = merged(earlier if isinstance(earlier, dict) else {}, value)
            if value is not None:
                settings[key] = value
    return settings


def sections(settings: Settings) -> Settings:
    """Each section as a table of its own, though it be empty."""
    for name, table in settings.items():
        if not isinstance(table, dict):
            raise InputError(f"{name} must stand under a heading: [{'], ['.join(SECTIONS)}].")
        choose("section", name, dict.fromkeys(SECTIONS))
    return {name: dict(settings.get(name, {})) for name in SECTIONS}


def flattened(settings: Settings, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, dict) and (value or not prefix)
        flat |= flattened(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat
