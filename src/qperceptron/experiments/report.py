"""All results as one HTML page that needs no other file."""

import base64
from html import escape
from pathlib import Path

from qperceptron.experiments.results import CLAIM_HEADER, Claim, Results
from qperceptron.io import atomic_write

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100%; font-size: 0.9rem }
th, td { text-align: left; vertical-align: top; padding: 0.35rem 0.6rem; border-bottom: 1px solid #ddd }
td:nth-child(3), td:nth-child(4) { white-space: nowrap; font-variant-numeric: tabular-nums }
tbody th { background: #f1f3f6 }
tr.missed { background: #fde3e1 }
img { display: block; max-width: 100%; max-height: 42rem; margin: 1.5rem auto }
h2 { margin-top: 3rem }
"""


def write_report(results: dict[str, Results], out: Path) -> Path:
    """Write `out / "report.html"`, from experiments that `reproduce` wrote to `out`."""
    claims = [claim for each in results.values() for claim in each.claims]
    header = "".join(f"<th>{name}</th>" for name in (*CLAIM_HEADER, "Why they differ"))
    rows = "".join(
        f'<tr><th colspan="6"><a href="#{name}">{escape(each.title)}</a></th></tr>'
        + "".join(map(_row, each.claims))
        for name, each in results.items()
    )
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Quantum perceptrons, reproduced</title><style>{_STYLE}</style></head><body>
<h1>Quantum perceptrons, reproduced</h1>
<p>Paper 1 is <cite>Universal Quantum Perceptrons for Quantum Machine Learning</cite>, and paper 2 is
<cite>Extending Quantum Perceptrons</cite>.
Every figure below was computed by <code>qperceptron reproduce</code>.
{sum(claim.met for claim in claims)} of {len(claims)} targets are met.</p>
<table><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>
{"".join(_section(name, each, out / name) for name, each in results.items())}
</body></html>
"""
    with atomic_write(out / "report.html") as file:
        file.write(page.encode())
    return out / "report.html"


def _row(claim: Claim) -> str:
    cells = "".join(f"<td>{escape(cell)}</td>" for cell in (*claim.cells(), claim.why))
    return f'<tr class="{"met" if claim.met else "missed"}">{cells}</tr>\n'


def _section(name: str, results: Results, folder: Path) -> str:
    paragraphs = "".join(f"<p>{escape(text)}</p>" for text in (results.method, *results.notes))
    images = "".join(
        f'<img alt="{escape(figure.get_suptitle())}" '
        f'src="data:image/png;base64,{base64.b64encode((folder / f"{file}.png").read_bytes()).decode()}">'
        for file, figure in results.figures.items()
    )
    return f'<h2 id="{name}">{escape(results.title)}</h2>{paragraphs}{images}\n'
