"""The compiled extensions, whose flags depend on the compiler. The rest is in pyproject.toml."""

from pathlib import Path

import numpy as np
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("cython_src/simstat/_core")
# For GCC and clang. None names a processor: clones.h picks the instruction set at run time.
GNU_FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math"]


class BuildExtensions(build_ext):
    # setuptools files a command's options under this name, which defaults to the class's.
    command_name = "build_ext"

    def build_extension(self, extension):
        # setuptools already gives MSVC /O2, its highest level.
        if self.compiler.compiler_type != "msvc":
            extension.extra_compile_args = GNU_FLAGS
        super().build_extension(extension)


setup(
    ext_modules=[
        Extension(
            f"simstat._core.{source.stem}",
            [source.as_posix()],
            include_dirs=[CORE.as_posix(), np.get_include()],
            define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
            depends=[header.as_posix() for header in sorted(CORE.glob("*.h"))],
        )
        for source in sorted(CORE.glob("*.pyx"))
    ],
    cmdclass={"build_ext": BuildExtensions},
    # Generated C stays out of the sources, which the R package copies as they are.
    options={"build_ext": {"cython_c_in_temp": True}},
)
