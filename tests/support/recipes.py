"""The code blocks of docs/recipes.md, run as they stand."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.program import DEADLINE_SECONDS, PROGRAM, ROOT, is_mounted, unmount


def read_recipes() -> dict[str, list[tuple[str, str]]]:
    """The language and text of each block, by the heading above it."""
    sections = re.split(r"^#+ (.*)\n", (ROOT / "docs/recipes.md").read_text(), flags=re.M)[1:]
    return {
        heading: re.findall(r"^```(\w+)\n(.*?)^```", body, flags=re.M | re.S)
        for heading, body in zip(sections[::2], sections[1::2], strict=True)
    }


def run_recipe(heading: str, folder: Path, *programs: Path, block: int = 0, status: int = 0) -> str:
    """What a block prints in `folder`. `programs` are further folders for PATH."""
    language, text = read_recipes()[heading][block]
    interpreter = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}[language]
    path = os.pathsep.join(map(str, [PROGRAM.parent, *programs, os.environ["PATH"]]))
    result = subprocess.run(
        [*interpreter, text],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
        check=False,
    )
    assert result.returncode == status, result.stderr
    return result.stdout


@contextmanager
def recipe_mounts(folder: Path) -> Iterator[None]:
    """The mounts that the page begins with."""
    try:
        run_recipe("Recipes", folder)
        yield
    finally:
        for root in filter(is_mounted, folder.iterdir()):
            unmount(root)
