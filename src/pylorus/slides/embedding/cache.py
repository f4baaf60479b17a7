"""Finding features that were made before, by key and never by file name.

`embed` writes to the user's folder and the cache only notes where, so features are stored once.
"""

from pathlib import Path

from pylorus.core.cache import cache_folder, while_unchanged
from pylorus.engine.memo import key_of, recall, remember
from pylorus.slides.features import matches_checksum, own_header


def cache_path(key: str) -> Path:
    return cache_folder("features") / f"{key}.h5"


def find_features(key: str) -> Path | None:
    """None too if they are damaged, so that they are made again."""
    if _holds(cache_path(key), key):
        return cache_path(key)
    noted = recall(key_of("features", key))
    return Path(noted) if noted and _holds(Path(noted), key) else None


def note_features(key: str, path: Path) -> None:
    remember(key_of("features", key), str(path.resolve()))


def budgets_made(key: str) -> list[int]:
    """The samples that have been encoded of the features with this key, largest first."""
    return recall(key_of("budgets", key)) or []


def note_budget(key: str, tiles: int) -> None:
    remember(key_of("budgets", key), sorted({tiles, *budgets_made(key)}, reverse=True))


def is_sound(path: Path) -> bool:
    return while_unchanged(path, matches_checksum)


def _holds(path: Path, key: str) -> bool:
    header = own_header(path)
    return header is not None and header[1].key == key and is_sound(path)
