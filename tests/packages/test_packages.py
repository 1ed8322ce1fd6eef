"""What `./dev package` has left in dist/, and an install from git, used outside the checkout."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path, PurePath

import h5py
import pytest

ROOT = Path(__file__).resolve().parents[2]
HOST = platform.machine()
HEADER_LICENCES = {
    "libflatbuffers.txt": "Google",
    "libprotozero.txt": "Mapbox",
    "rapidjson.txt": "Milo Yip",
    "Apache-2.0.txt": "TERMS AND CONDITIONS",
}
HDF5_LICENCES = {"libhdf5.txt": "HDF Group", "libaec.txt": "Rosenhauer", "zlib1g.txt": "Adler"}
CROSS = {
    "CC": "aarch64-linux-gnu-gcc",
    "EMULATOR": "qemu-aarch64 -L /usr/aarch64-linux-gnu",
    "TARGET_ZLIB": str(ROOT / "build/zlib/aarch64-linux-gnu/lib"),
}


def package(pattern):
    [path] = (ROOT / "dist").glob(pattern)
    return path


def run(*command, cwd=ROOT, **variables):
    """Runs a command that must succeed, and that can find no other build of the library."""
    hidden = ("NPU_PREFIX", "PYTHONPATH", "LD_LIBRARY_PATH")
    env = {name: value for name, value in os.environ.items() if name not in hidden} | variables
    return subprocess.check_output(command, cwd=cwd, env=env, text=True)


def compress(source, target):
    with h5py.File(shutil.copy(source, target), "r+") as file:
        name = "node/nodes/fc1/weight"
        file.create_dataset(name, data=file.pop(name)[()], compression="gzip")


def install_and_use(folder, *requirement):
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", "--quiet", *requirement, cwd=folder)
    examples = shutil.copytree(ROOT / "examples", folder / "examples")
    compress(examples / "nir_sample.nir", examples / "compressed.nir")
    script = shutil.copy(Path(__file__).with_name("as_a_user.py"), examples)
    run(folder / "venv/bin/python", script, cwd=examples)
    assert "s8[1,8,8,1]" in run(folder / "venv/bin/npu", "inspect", "digits.tflite", cwd=examples)


def assert_licences(files, expected):
    texts = {PurePath(name).name: read() for name, read in files if "/third-party/" in name}
    assert texts.keys() == expected.keys()
    for name, words in expected.items():
        assert words.encode() in texts[name]


def test_the_wheel_in_a_clean_environment(tmp_path):
    install_and_use(tmp_path, "--only-binary=:all:", package(f"*manylinux_*_{HOST}.whl"))


def test_pip_install_from_git(tmp_path):
    """It compiles the core, from what is committed."""
    commit = run("git", "rev-parse", "HEAD").strip()
    install_and_use(tmp_path, f"git+{ROOT.as_uri()}@{commit}")


def test_the_wheel_holds_the_licences_of_what_it_bundles():
    with zipfile.ZipFile(package("*.whl")) as wheel:
        files = [
            (file.filename, zipfile.Path(wheel, file.filename).read_bytes)
            for file in wheel.infolist()
            if not file.is_dir()
        ]
        assert_licences(files, HEADER_LICENCES | HDF5_LICENCES | {"pybind11.txt": "Jakob"})


def test_the_sdist_holds_all_that_git_does_and_no_build():
    """So it builds if the install from git does."""
    with tarfile.open(package("npu_runtime-*.tar.gz")) as sdist:
        packed = {name.partition("/")[2] for name in sdist.getnames()}
    sources = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    assert packed == {*sources.strip("\0").split("\0"), "PKG-INFO"}


@pytest.mark.parametrize("machine", sorted({HOST, "aarch64"}))
def test_a_c_archive_through_pkg_config_and_find_package(machine):
    path = package(f"npu-*-linux-{machine}.tar.gz")
    run(ROOT / "tests/c/installed_test.sh", ROOT, path, **({} if machine == HOST else CROSS))

    with tarfile.open(path) as archive:
        files = [(file.name, archive.extractfile(file).read) for file in archive if file.isfile()]
        reads_nir = any(name.endswith("/npu-hdf5") for name, _ in files)
        assert reads_nir or machine != HOST
        assert_licences(files, HEADER_LICENCES | (HDF5_LICENCES if reads_nir else {}))


def check_self_contained(folder, **floors):
    script = f'set -euo pipefail; source scripts/package.sh; check_self_contained "{folder}"'
    return subprocess.run(
        ["bash", "-c", script], cwd=ROOT, env=os.environ | floors, capture_output=True, text=True
    )


def test_packaging_refuses_what_the_floor_lacks(tmp_path):
    with zipfile.ZipFile(package("*.whl")) as wheel:
        wheel.extract("npu/libnpu.so.1", tmp_path)
    assert check_self_contained(tmp_path).returncode == 0

    for library, floor in [("GLIBC", "2.17"), ("GLIBCXX", "3.4.19")]:
        result = check_self_contained(tmp_path, **{f"NPU_{library}_FLOOR": floor})
        assert result.returncode == 1
        assert re.search(
            rf"needs {library}_[\d.]+, and the floor is {library}_{floor}", result.stderr
        )

    run("cc", "-shared", "-xc", os.devnull, "-Wl,--no-as-needed", "-lz", "-o", tmp_path / "libx.so")
    assert "libx.so needs libz.so.1, which" in check_self_contained(tmp_path).stderr
