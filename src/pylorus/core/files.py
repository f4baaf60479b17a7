"""Atomic writes: a reader sees the old file or the whole new one."""

import json
import math
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pylorus.core.errors import PylorusError
from pylorus.core.scratch import scratch

if TYPE_CHECKING:
    import pandas as pd

# What a spreadsheet would run as a formula. Plain signed numbers and lone signs are harmless.
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?![\d.]*(?:[eE][+-]?\d+)?$))")

# A file's name may hold bytes that are not UTF-8. They are written as `\udce9`, which JSON reads too.
_ESCAPE = "backslashreplace"
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")
# File systems allow 255, and other words are joined to these names.
_NAME_BYTES = 100


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path, with the same extension, that replaces `path` on success."""
    with scratch(path.parent, path.suffix) as partial:
        yield partial
        try:
            partial.replace(path)
        except PermissionError as error:
            raise PylorusError(
                f"{path} could not be replaced ({error.strerror}). If it is open in another "
                "program, such as Excel, close it and run the command again."
            ) from error


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors=_ESCAPE))


def write_json(path: Path, value: Any) -> None:
    """Strict JSON: NumPy values become plain ones, and NaN becomes null."""
    write_text(path, json.dumps(plain(value), indent=1, ensure_ascii=False) + "\n")


def plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """A CSV that Excel opens with its letters intact and without running any cell."""
    safe = table.copy(deep=False)
    for name in table.select_dtypes(exclude=["number", "bool"]).columns:
        safe[name] = table[name].map(_as_text)
    safe.columns = [_as_text(name) for name in table.columns]
    text = safe.to_csv(index=False, lineterminator="\n")
    # Excel needs the byte-order mark for non-ASCII text; other readers are better off without it.
    write_bytes(path, text.encode("ascii" if text.isascii() else "utf-8-sig", _ESCAPE))


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def as_written(cell: str) -> str:
    """Undo the quote that `write_csv` puts before a seeming formula, and its escaped bytes."""
    cell = _ESCAPED_BYTE.sub(lambda found: chr(int(found[1], 16)), cell) if "\\" in cell else cell
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def legible(text: str) -> str:
    """A file's name for libraries that take only Unicode. `as_written` gives it back."""
    return text.encode(errors=_ESCAPE).decode()


def safe_name(text: str) -> str:
    """A user's text as part of a file name that is legal on every system."""
    name = re.sub(r"[^\w.+-]+", "_", text).strip("._") or "_"
    if len(encoded := name.encode()) <= _NAME_BYTES:
        return name
    # The ending keeps apart long names that start alike.
    return f"{encoded[: _NAME_BYTES - 9].decode(errors='ignore')}-{zlib.crc32(encoded):08x}"
