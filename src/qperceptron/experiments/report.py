"""All results as one HTML page."""

from pathlib import Path

from qperceptron.experiments.results import CLAIM_HEADER, Results, check_replaceable
from qperceptron.io.pages import element, image, is_ours, row, table, write_page

_TITLE = "Quantum perceptrons, reproduced"


def check_report(out: Path) -> None:
    """Fail now if the report would replace another page, such as one from `train`."""
    out.mkdir(parents=True, exist_ok=True)
    check_replaceable(out / "report.html", lambda path: is_ours(path, _TITLE))


def write_report(results: dict[str, Results], out: Path) -> Path:
    """Write `out / "report.html"`."""
    check_report(out)
    claims = [claim for each in results.values() for claim in each.claims]
    rows, sections = [], []
    for name, each in results.items():
        rows.append(f'<tr><th colspan="6">{element("a", each.title, href=f"#{name}")}</th></tr>')
        rows += [row((*claim.cells(), claim.why), missed=not claim.met) for claim in each.claims]
        sections.append(element("h2", each.title, id=name))
        sections += [
            *(element("p", text) for text in (each.method, *each.notes)),
            *map(image, each.figures.values()),
        ]
    introduction = f"""<p>Paper 1 is <cite>Universal Quantum Perceptrons for Quantum Machine Learning</cite>,
and paper 2 is <cite>Extending Quantum Perceptrons</cite>.
Every figure below was computed by <code>qperceptron reproduce</code>.
{sum(claim.met for claim in claims)} of {len(claims)} targets are met.</p>"""
    parts = [introduction, table((*CLAIM_HEADER, "Why they differ"), rows), *sections]
    write_page(out / "report.html", _TITLE, parts)
    return out / "report.html"
