"""Compile the Cython kernels. Everything else about the package is in pyproject.toml."""

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = [
    Extension("splicepy.sql.plain", ["splicepy/sql/plain.pyx"]),
    Extension("splicepy.storage.codec", ["splicepy/storage/codec.pyx"]),
    Extension("splicepy.storage.cells", ["splicepy/storage/cells.pyx"]),
    Extension("splicepy.importer.plain", ["splicepy/importer/plain.pyx"]),
    Extension("splicepy.importer.records", ["splicepy/importer/records.pyx"]),
]

setup(
    ext_modules=cythonize(KERNELS, build_dir="build/cython", language_level=3),
    options={"build_ext": {"parallel": len(KERNELS)}},
)
