"""Print the project's dependencies except torch, for a bot that uses a remote worker.

torch cannot be an optional extra, because the default installation must support every command.
"""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
for requirement in project["project"]["dependencies"]:
    if not requirement.startswith("torch"):
        print(requirement)
