"""Optional packages."""

from importlib import import_module
from types import ModuleType


class MissingExtraError(ImportError, ValueError):
    """An optional package is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This needs the package {error.name}. In a clone of qperceptron: pip install ".[{extra}]"'
        ) from None
