"""Every package that the source imports is declared in pyproject.toml, with a minimum version."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
USER_EXTRAS = PROJECT["optional-dependencies"].keys() - {"test", "docs", "bench", "dev"}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=module, level=0):
                yield module
            case ast.Call(func=ast.Name(id="require"), args=[ast.Constant(value=module), _]):
                yield module


def test_every_imported_package_is_declared():
    extras = [line for extra in USER_EXTRAS for line in PROJECT["optional-dependencies"][extra]]
    declared = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"] + extras}
    providers, missing = packages_distributions(), set()
    for path in (ROOT / "src").rglob("*.py"):
        packages = {module.partition(".")[0] for module in imported_modules(path)}
        if path.parent.name == "foreign":  # such a file runs only if the user has brought its library
            packages.discard(path.stem.removesuffix("_objects"))
        for package in packages - sys.stdlib_module_names - {"qperceptron"}:
            if not declared & set(map(canonicalize_name, providers.get(package, [package]))):
                missing.add((package, path.name))
    assert missing == set()


def test_every_dependency_has_a_minimum():
    for requirement in map(Requirement, PROJECT["dependencies"]):
        assert {each.operator for each in requirement.specifier} & {">=", "!="}, requirement


def test_the_minimums_exclude_releases_that_fail():
    specifiers = {each.name: each.specifier for each in map(Requirement, PROJECT["dependencies"])}
    assert "0.13.0" not in specifiers["equinox"]  # it cannot be imported with JAX 0.10
    assert "1.0.1" not in specifiers["openqasm3"]  # it lacks `parse_version`
