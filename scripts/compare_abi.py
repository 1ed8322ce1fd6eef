"""Compares libnpu with the baseline of its ABI, or records that baseline.

abidiff needs debug information, which the library does not ship. So it is shown a stub instead:
the header's functions with empty bodies, exported just as the library exports them. A definition
that disagreed with the header would have been a C++ overload, and not be exported at all.
"""

import argparse
import dataclasses
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree import ElementTree

BASELINE = Path(__file__).parents[1] / "capi" / "npu.abi"

# No function's type mentions the constants, so the stub has one that does. Each is the length of an
# array there, since abidiff overlooks a change to an enumerator whose value another one shares.
_CONSTANTS = "npu_constants"
_NOT_FROZEN = re.compile(r"NPU_(H|API|INIT|VERSION_\w+)")
_LEFT_OUT = [
    "architecture",
    "corpus-path",
    "comp-dir-path",
    "elf-needed",
    "show-locs",
    "parameter-names",
]


@dataclasses.dataclass(frozen=True)
class Interface:
    """A library's header and name, and the version of each function that it exports."""

    header: str
    soname: str
    exports: Mapping[str, str]


def _output(*command: str | Path, folder: Path | None = None) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_interface(header: Path, library: Path) -> Interface:
    [soname] = re.findall(r"SONAME +(\S+)", _output("objdump", "-p", library))
    symbols = _output("nm", "-D", "--defined-only", "--with-symbol-versions", library)
    return Interface(header.read_text(), soname, dict(re.findall(r" T (\w+)@@(\w+)", symbols)))


def _without_comments(header: str) -> str:
    return re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)


def _without_appended_members(code: str, baseline: ElementTree.Element) -> str:
    """Suppressing additions in abidiff would hide other changes to the same struct."""
    counts = {
        struct.attrib["name"]: len(members)
        for struct in baseline.iter("class-decl")
        if (members := struct.findall("data-member"))
    }

    def cut(struct: re.Match[str]) -> str:
        members = struct["members"].split(";")[:-1][: counts.get(struct["name"])]
        return f"struct {struct['name']} {{{';'.join(members)};}}"

    return re.sub(r"struct (?P<name>\w+) \{(?P<members>\s*size_t struct_size;[^}]*)\}", cut, code)


def _build_stub(interface: Interface, code: str, constants: Iterable[str], folder: Path) -> Path:
    bodies = re.sub(r"^(NPU_API [^;]*);", r"\1 { __builtin_trap(); }", code, flags=re.MULTILINE)
    arrays = " ".join(f"char {name}_[{name} + 2];" for name in sorted(constants))
    gathered = f"struct constants {{ {arrays} }}; void {_CONSTANTS}(struct constants* all) {{}}"
    (folder / "stub.c").write_text(f"{bodies}\n{gathered}\n")

    versions = {"CONSTANTS": f"{_CONSTANTS}; local: *;"}
    for name, version in interface.exports.items():
        versions[version] = f"{versions.get(version, '')} {name};"
    nodes = (f"{version} {{ global: {names} }};\n" for version, names in versions.items())
    (folder / "stub.map").write_text("".join(nodes))

    link = f"-Wl,--version-script=stub.map,-soname,{interface.soname}"
    _output(
        "gcc", "-std=c99", "-g", "-shared", "-fPIC", link, "stub.c", "-o", "stub", folder=folder
    )
    return folder / "stub"


def _constants_in(code: str) -> set[str]:
    return {name for name in re.findall(r"\bNPU_\w+", code) if not _NOT_FROZEN.fullmatch(name)}


def record(interface: Interface) -> str:
    """The baseline that holds later releases to all of this interface."""
    code = _without_comments(interface.header)
    with tempfile.TemporaryDirectory() as folder:
        stub = _build_stub(interface, code, _constants_in(code), Path(folder))
        return _output(
            "abidw", *(f"--no-{part}" for part in _LEFT_OUT), "--type-id-style", "hash", stub
        )


def find_breaks(interface: Interface, baseline: Path = BASELINE) -> str:
    """abidiff's report, or "" if the interface only adds to the baseline."""
    released = ElementTree.parse(baseline).getroot()
    versions = {each.attrib["name"]: each.attrib["version"] for each in released.iter("elf-symbol")}
    # A program that needs such a function would start on an older library, and fail when it calls.
    for name, version in interface.exports.items():
        if name not in versions and version in versions.values():
            return f"{name} is new, and is exported as {version}, which has been released"
    code = _without_appended_members(_without_comments(interface.header), released)
    frozen = {item.attrib["name"].removesuffix("_") for item in released.iter("var-decl")}
    with tempfile.TemporaryDirectory() as folder:
        stub = _build_stub(interface, code, _constants_in(code) & frozen, Path(folder))
        # What abidiff calls harmless, such as a renamed member, still breaks a caller's source.
        options = ["--harmless", "--no-added-syms", "--no-architecture", "--no-default-suppression"]
        command = ["abidiff", *options, str(baseline), str(stub)]
        result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode == 0:
        return ""
    return f"{result.stdout}{result.stderr}abidiff ended with status {result.returncode}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("header", type=Path)
    parser.add_argument("library", type=Path)
    parser.add_argument("--record", action="store_true", help="replace the baseline")
    arguments = parser.parse_args()
    interface = read_interface(arguments.header, arguments.library)
    if breaks := find_breaks(interface):
        sys.exit(f"{breaks}\nThis breaks programs that were built against {BASELINE.name}.")
    if arguments.record:
        BASELINE.write_text(record(interface))


if __name__ == "__main__":
    main()
