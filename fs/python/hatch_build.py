"""Builds the program and the library for a wheel, with the project's Makefile."""

import os
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Make(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """`make wheel` has built them already, and says where. pip has not."""
        self.scratch = tempfile.TemporaryDirectory()
        folder = os.environ.get("WEIGHTFS_WHEEL_FILES")
        if not folder:
            jobs = f"--jobs={len(os.sched_getaffinity(0))}"
            command = ["make", "--silent", jobs, f"BUILD={self.scratch.name}", "wheel-files"]
            subprocess.run(command, cwd=self.root, check=True)
            folder = f"{self.scratch.name}/wheel/files"
        for path in Path(folder).iterdir():
            build_data["force_include"][str(path)] = f"weightfs/{path.name}"
        # It has no extension module, so one wheel serves every version of Python.
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
