"""Builds the C library and the executable with make, and puts them in the package. See pyproject.toml."""

import os
import re
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

NATIVE_FILES = ("libtpusim.so", "tpusim")
BUILD_FAILURE_MESSAGE = (
    "tpusim: the C build failed. It needs GCC 16, make, protoc-c and the development files of protobuf-c, "
    "jansson, inih, libyaml, expat, libcsv, utf8proc, xxHash and zlib. On Debian or Ubuntu:\n"
    "  apt-get install make protobuf-c-compiler libprotobuf-c-dev libjansson-dev libinih-dev libyaml-dev "
    "libexpat1-dev libcsv-dev libutf8proc-dev libxxhash-dev zlib1g-dev"
)


class BuildWithMake(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        # An editable install finds the files in build/, so that `make` keeps it up to date.
        build = "build" if self.editable_mode else "build/wheel"
        targets = [f"{build}/{name}" for name in NATIVE_FILES]
        command = ["make", "-s", f"-j{os.cpu_count() or 1}", f"BUILD={build}", *targets]
        try:
            subprocess.run(command, check=True, env={"CFLAGS": "-O2", **os.environ})
        except (OSError, subprocess.CalledProcessError):
            raise SystemExit(BUILD_FAILURE_MESSAGE) from None
        if not self.editable_mode:
            native = os.path.join(self.build_lib, "tpusim", "native")
            self.mkpath(native)
            for target in targets:
                self.copy_file(target, native)


class NativeDistribution(Distribution):  # type: ignore[misc]
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):  # type: ignore[misc]
    """ctypes does not use Python's ABI, so only the platform matters."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    version=re.findall(r'#define TPUSIM_VERSION "(.*)"', Path("include/tpusim.h").read_text())[0],
    distclass=NativeDistribution,
    cmdclass={"build_py": BuildWithMake, "bdist_wheel": WheelForAnyPython},
)
