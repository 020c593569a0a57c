"""HTML pages that need no other file. Text is escaped here, and nowhere else."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qperceptron.io.files import PathLike, atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SIGNATURE = '<meta name="generator" content="qperceptron">'
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100%; font-size: 0.9rem; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: 0.35rem 0.6rem; border-bottom: 1px solid #ddd }
tbody th { background: #f1f3f6 }
tr.missed { background: #fde3e1 }
img { display: block; max-width: 100%; max-height: 42rem; margin: 1.5rem auto }
.grid { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); gap: 0 1rem }
h2 { margin-top: 3rem }
"""


def panels(title: str, columns: int = 1, rows: int = 1, **sharing: Any) -> tuple[Figure, Any]:
    """A titled figure, and its axes in a flat array."""
    from matplotlib.figure import Figure  # slow to import, and most commands draw nothing

    figure = Figure((min(13, 1.5 + 3.8 * columns), 0.5 + 3.2 * rows), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing).ravel()


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": "qperceptron"})
    return buffer.getvalue()


def is_our_png(path: PathLike) -> bool:
    """Whether this file came from `png`."""
    with Path(path).open("rb") as file:
        return b"Software\0qperceptron" in file.read(200)


def element(tag: str, text: Any, **attributes: str) -> str:
    pairs = "".join(f' {name}="{escape(value)}"' for name, value in attributes.items())
    return f"<{tag}{pairs}>{escape(str(text))}</{tag}>"


def image(figure: Figure) -> str:
    content = base64.b64encode(png(figure)).decode()
    return f'<img alt="{escape(figure.get_suptitle())}" src="data:image/png;base64,{content}">'


def row(cells: Iterable[Any], tag: str = "td", missed: bool = False) -> str:
    opening = '<tr class="missed">' if missed else "<tr>"
    return opening + "".join(element(tag, cell) for cell in cells) + "</tr>\n"


def table(header: Sequence[Any], rows: Iterable[str]) -> str:
    """`rows` come from `row`."""
    return f"<table><thead>{row(header, 'th')}</thead><tbody>{''.join(rows)}</tbody></table>"


def is_ours(path: PathLike, title: str | None = None) -> bool:
    """Whether `write_page` wrote this file, and with this `title` if one is given."""
    with Path(path).open("rb") as file:
        head = file.read(1000)
    return _SIGNATURE.encode() in head and (title is None or element("title", title).encode() in head)


def write_page(path: PathLike, title: str, parts: Iterable[str]) -> None:
    body = "\n".join([element("h1", title), *parts])
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
{_SIGNATURE}
{element("title", title)}<style>{_STYLE}</style></head><body>
{body}
</body></html>
"""
    with atomic_write(path) as file:
        file.write(page.encode())
