import re
import runpy
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (code := "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = EXAMPLES[page] if find_spec("torch") else EXAMPLES[page].partition("import torch")[0]
    exec(compile(code, page, "exec"), {})


def test_imports_go_down_the_list_of_packages():
    table = (ROOT / "docs/internals.md").read_text(encoding="utf-8").split("\n\n")[2]
    rows = [re.findall(r"`(\w+)`", line.split("|")[1]) for line in table.splitlines()]
    level = {name: k for k, names in enumerate(rows) for name in names}
    for path in (ROOT / "src/qperceptron").rglob("*.py"):
        own = path.relative_to(ROOT / "src/qperceptron").parts[0].removesuffix(".py")
        lines = re.findall(
            r"^ *from qperceptron(?:\.(\w+)| import (.*))", path.read_text("utf-8"), re.MULTILINE
        )
        used = {name for package, names in lines for name in (package or names).split(", ")}
        assert own.startswith("__") or all(level[name] >= level[own] for name in used), path


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_the_example_programs_learn(path, tmp_path, monkeypatch):
    if "torch" in path.name:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(str(path))["score"] > 0.9
