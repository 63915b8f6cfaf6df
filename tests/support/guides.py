"""The code blocks of the README and the guides, run as they stand."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from support import package
from support.program import PROGRAM, ROOT, is_mounted, unmount

GUIDES = ROOT / "docs/guides"


@dataclass
class Step:
    """A command of a transcript, or a whole script. `shown` is the output that the page has."""

    language: str
    text: str
    shown: str = ""
    output: str = ""
    status: int = 0


class Transcript(list[Step]):
    def of(self, words: str) -> Step:
        """The first step whose text has these words."""
        return next(step for step in self if words in step.text)


def steps_of(page: Path) -> Transcript:
    steps = Transcript()
    for language, body in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "console":
            entries = re.split(r"^\$ ", body, flags=re.M)[1:]
            steps += [Step("sh", *entry.split("\n", 1)) for entry in entries]
        else:
            steps.append(Step(language, body))
    return steps


def run_step(step: Step, folder: Path, environment: dict[str, str], last_status: int) -> None:
    if step.language == "python":
        command = [sys.executable, "-c", step.text]
    else:
        command = ["bash", "-c", f"(exit {last_status})\n{step.text}"]
    result = subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    step.output, step.status = result.stdout, result.returncode
    assert step.status in ((0, 1) if step.text.startswith("weightfs diff") else (0,)), result.stderr
    assert "weightfs:" not in result.stderr, step.text


def follow(steps: list[Step], folder: Path, cache: Path, *programs: Path) -> Transcript:
    """Runs the steps in `folder`. hf:// leads to `cache`, and `programs` are folders for PATH."""
    path = [PROGRAM.parent, Path(sys.executable).parent, *programs, os.environ["PATH"]]
    environment = os.environ | {
        "PATH": os.pathsep.join(map(str, path)),
        "HF_HUB_CACHE": str(cache),
        "HF_HUB_OFFLINE": "1",
        "LC_ALL": "C.UTF-8",
        **package.ENVIRONMENT,
    }
    try:
        status = 0
        for step in steps:
            run_step(step, folder, environment, status)
            status = step.status
    finally:
        for root in filter(is_mounted, folder.iterdir()):
            unmount(root)
    return Transcript(steps)


def is_shown_truly(step: Step) -> bool:
    """Whether the page has the step's output, in which `...` stands for any lines."""
    lines = step.shown.splitlines()
    parts = [r"(.*\n)*" if line.strip() == "..." else re.escape(line) + r" *\n" for line in lines]
    return re.fullmatch("".join(parts), step.output) is not None
