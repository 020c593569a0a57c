"""The hidden names under which files and folders are written until they are complete."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFTS: set[Path] = set()  # those being written now


@contextmanager
def draft_of(target: Path, name: str) -> Iterator[Path]:
    """A free path beside `target`. What is left there goes afterwards, and errors speak of `name`."""
    draft = target.with_name(f".qperceptron-{secrets.token_hex(8)}.tmp")
    try:
        DRAFTS.add(draft)
        yield draft
    except OSError as error:  # a full disk names no file
        raise OSError(error.errno, error.strerror or str(error), name) from error
    finally:
        try:
            if draft.is_dir():
                shutil.rmtree(draft, ignore_errors=True)
            else:
                draft.unlink(missing_ok=True)
        finally:
            DRAFTS.discard(draft)
