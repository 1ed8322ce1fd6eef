"""What `./dev package` has left in dist/, and an install from git, used outside the checkout."""

import hashlib
import os
import platform
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path, PurePath

import pytest
from tests.packages.examples import copy_examples

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/package"
HOST = platform.machine()
MACHINES = sorted({HOST, "aarch64"})
PYTHONS = ["3.11", "3.12", "3.13", "3.14", "3.15"]
LICENCES = {
    "libflatbuffers.txt": "Google",
    "libprotozero.txt": "Mapbox",
    "rapidjson.txt": "Milo Yip",
    "Apache-2.0.txt": "TERMS AND CONDITIONS",
    "libhdf5.txt": "HDF Group",
    "libaec.txt": "Rosenhauer",
    "zlib1g.txt": "Adler",
}
CROSS = {
    "CC": "aarch64-linux-gnu-gcc",
    "EMULATOR": "qemu-aarch64 -L /usr/aarch64-linux-gnu",
    "TARGET_ZLIB": str(BUILD / "aarch64/libraries/lib"),
}


def package(pattern):
    [path] = (ROOT / "dist").glob(pattern)
    return path


def run(*command, cwd=ROOT, **variables):
    """Runs a command that must succeed, and that can find no other build of the library."""
    hidden = ("NPU_PREFIX", "PYTHONPATH", "LD_LIBRARY_PATH")
    env = {name: value for name, value in os.environ.items() if name not in hidden} | variables
    return subprocess.check_output(command, cwd=cwd, env=env, text=True)


def install_and_use(python, folder, *requirement):
    run(python, "-m", "venv", "--without-pip", folder / "venv")
    pip = [python, "-m", "pip", "--python", folder / "venv/bin/python"]
    run(*pip, "install", "--quiet", "--no-compile", *requirement, cwd=folder)
    examples = copy_examples(folder / "examples")
    run(folder / "venv/bin/python", "as_a_user.py", cwd=examples)
    assert "s8[1,8,8,1]" in run(folder / "venv/bin/npu", "inspect", "digits.tflite", cwd=examples)


def assert_licences(files, expected):
    texts = {PurePath(name).name: text for name, text in files.items() if "/third-party/" in name}
    assert texts.keys() == expected.keys()
    for name, words in expected.items():
        assert words.encode() in texts[name]


def wheel(python, machine):
    tag = "cp" + python.replace(".", "")
    return package(f"*-{tag}-{tag}-manylinux_2_28_{machine}.whl")


def archived_files(path):
    with tarfile.open(path) as archive:
        return {file.name: archive.extractfile(file).read() for file in archive if file.isfile()}


@pytest.mark.parametrize("python", PYTHONS)
def test_a_wheel_in_a_clean_environment(python, tmp_path):
    interpreter = BUILD / f"tools/python-{python}/bin/python"
    install_and_use(interpreter, tmp_path, "--only-binary=:all:", wheel(python, HOST))


def test_pip_install_from_git(tmp_path):
    """It compiles the core, from what is committed."""
    commit = run("git", "rev-parse", "HEAD").strip()
    install_and_use(sys.executable, tmp_path, f"git+{ROOT.as_uri()}@{commit}")


@pytest.mark.parametrize("machine", MACHINES)
def test_every_package_holds_the_one_build_and_the_licences_of_what_it_bundles(machine):
    def core(files):
        names = ("libnpu.so.1", "npu-worker", "npu-hdf5")
        by_name = {PurePath(name).name: content for name, content in files.items()}
        return [hashlib.sha256(by_name[name]).hexdigest() for name in names]

    c = archived_files(package(f"npu-*-linux-{machine}.tar.gz"))
    nif = archived_files(package(f"cix_p1_tpu-*-nif-{machine}-linux-gnu.tar.gz"))
    assert core(nif) == core(c)
    assert_licences(c, LICENCES)
    assert_licences(nif, LICENCES)

    for python in PYTHONS:
        with zipfile.ZipFile(wheel(python, machine)) as archive:
            files = {name: archive.read(name) for name in archive.namelist() if name[-1] != "/"}
        assert core(files) == core(c)
        assert f"npu/_native.cpython-{python.replace('.', '')}-{machine}-linux-gnu.so" in files
        assert_licences(files, LICENCES | {"pybind11.txt": "Jakob"})


def test_the_checksums_cover_every_package():
    checked = run("sha256sum", "--check", "SHA256SUMS", cwd=ROOT / "dist").splitlines()
    assert len(checked) == len(list((ROOT / "dist").iterdir())) - 1


def test_the_nif_archive_through_mix_install(tmp_path):
    examples = copy_examples(tmp_path / "examples")
    variables = {"NPU_PRECOMPILED": str(ROOT / "dist"), "MIX_INSTALL_DIR": str(tmp_path / "mix")}
    output = run("elixir", "as_a_user.exs", ROOT, cwd=examples, **variables)
    assert "Using the precompiled" in output and "CMake" not in output


def test_the_sdist_holds_all_that_git_does_and_no_build():
    """So it builds if the install from git does."""
    with tarfile.open(package("npu_runtime-*.tar.gz")) as sdist:
        packed = {name.partition("/")[2] for name in sdist.getnames()}
    sources = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    assert packed == {*sources.strip("\0").split("\0"), "PKG-INFO"}


@pytest.mark.parametrize("machine", MACHINES)
def test_a_c_archive_through_pkg_config_and_find_package(machine):
    path = package(f"npu-*-linux-{machine}.tar.gz")
    run(ROOT / "tests/c/installed_test.sh", ROOT, path, **({} if machine == HOST else CROSS))


@pytest.mark.parametrize("machine", MACHINES)
def test_a_c_archive_runs_on_the_oldest_glibc(machine, tmp_path):
    run("tar", "-xf", package(f"npu-*-{machine}.tar.gz"), "--strip-components=1", cwd=tmp_path)
    tools = BUILD / f"tools/gcc-{machine}"
    compiler = tools / f"bin/{machine}-conda-linux-gnu-gcc"
    [loader] = tools.glob("*/sysroot/lib64/ld-2.28.so")
    libgcc = Path(run(compiler, "-print-file-name=libgcc_s.so.1").strip())
    folders = f"{loader.parent}:{libgcc.parent}:{BUILD}/{machine}/libraries/lib:{tmp_path}/lib"

    program = tmp_path / "classify"
    flags = [f"-I{tmp_path}/include", f"-L{tmp_path}/lib", "-lnpu", f"-Wl,-rpath-link,{folders}"]
    run(compiler, "examples/classify.c", *flags, "-o", program)
    emulator = [] if machine == HOST else [f"qemu-{machine}"]
    command = [*emulator, loader, "--inhibit-cache", "--library-path", folders, program]
    assert "7.pgm: 7 " in run(*command, "examples/digits.tflite", "examples/digits/7.pgm")


@pytest.mark.parametrize(
    "flags, complaint",
    [
        ([], ""),
        (["-DNEW"], "needs GLIBC_2.36, and the floor is GLIBC_2.28"),
        (["-Wl,--no-as-needed", "-lstdc++"], "needs libstdc++.so.6, which"),
        (["-Wl,-rpath,/opt/tools"], "needs /opt/tools, which"),
    ],
)
def test_packaging_refuses_what_the_floor_lacks(flags, complaint, tmp_path):
    source = tmp_path / "x.c"
    source.write_text("#include <stdlib.h>\n#ifdef NEW\nint f() { return arc4random(); }\n#endif")
    run("cc", "-shared", "-fPIC", source, *flags, "-o", tmp_path / "libx.so")
    script = f'set -euo pipefail; source scripts/package.sh; check_self_contained "{tmp_path}"'
    result = subprocess.run(["bash", "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == bool(complaint)
    assert complaint in result.stderr
