"""Builds the engine from this checkout, and puts it in the Python package."""

import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

CHECKOUT = Path(__file__).resolve().parent


class BuildWithEngine(build_py):
    def run(self) -> None:
        super().run()
        subprocess.run(["make", "-C", CHECKOUT, "program"], check=True)
        program = Path(self.build_lib, "millrace/bin/millrace")
        program.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / "build/millrace", program)
        subprocess.run(["strip", program], check=True)


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(cmdclass={"build_py": BuildWithEngine}, distclass=PlatformDistribution)
