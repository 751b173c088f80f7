import re
import tomllib
from importlib.metadata import PackageNotFoundError, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PLATFORMS = [
    {"sys_platform": "linux", "platform_system": "Linux", "platform_machine": "x86_64"},
    {"sys_platform": "darwin", "platform_system": "Darwin", "platform_machine": "arm64"},
    {"sys_platform": "win32", "platform_system": "Windows", "platform_machine": "AMD64"},
]


def collect_dependency_names(lines, environment, visited):
    """Return the names in `lines` that apply to `environment`, and those they depend on."""
    for requirement in map(Requirement, lines):
        if requirement.marker and not requirement.marker.evaluate(environment):
            continue
        name = canonicalize_name(requirement.name)
        for extra in "", *requirement.extras:
            if (name, extra) in visited:
                continue
            visited.add((name, extra))
            try:
                dependency_lines = requires(name) or []
            except PackageNotFoundError:  # it is only installed on another platform
                continue
            collect_dependency_names(dependency_lines, environment | {"extra": extra}, visited)
    return {name for name, _ in visited}


@pytest.mark.parametrize("environment", PLATFORMS, ids=lambda value: value["sys_platform"])
def test_every_transitive_dependency_is_pinned(environment):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lines = project["dependencies"] + project["optional-dependencies"]["dev"]
    constraints = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pinned_names = {canonicalize_name(line.split("==")[0]) for line in constraints if "==" in line}
    names = collect_dependency_names(lines, environment, visited=set())
    assert {"httpcore2", "socksio"} <= names
    assert not names - pinned_names


def test_documented_torch_installs_use_pinned_version():
    constraints = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    (requirement,) = set(re.findall(r"pip install (torch\S*)", readme))
    assert requirement in constraints
