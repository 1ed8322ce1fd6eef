"""Judges the inner loops of the Arm matrix kernels from their machine code, with llvm-mca.

Usage: python3 bench/arm_loops.py OBJECT...

It fails if a loop touches the stack, or if one on bytes is below 80% of its model's peak.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

# The multiply-adds in one instruction.
MACS = {"fmla": 4, "smlal": 4, "smlal2": 4, "sdot": 16, "smmla": 32}
# Scheduling models. LLVM models the Pi 4's A72 as an A57, has nothing closer to the A76 than its
# server twin, the Neoverse N1, and models the A720 as a Neoverse N2 and the A520 as an A510.
WORD_CORES = ("cortex-a72", "neoverse-n1", "cortex-a720")
CORES = {"sdot": ("neoverse-n1", "cortex-a720"), "smmla": ("cortex-a720", "neoverse-v2")}
# They are not used by default, and so have no target to meet.
SLOW_CORES = {"sdot": "cortex-a55", "smmla": "cortex-a520"}
LEAST_SHARE = 0.8
# It takes 4 rows by 8 columns of 4-bit weights in blocks of 32. Its loop also scales each block's
# sums in floats, on the same pipes, so it has no target either.
BLOCK_KERNEL = "multiply_strip<32, false, false>"
ITERATIONS = 200


@dataclass
class Loop:
    function: str
    lines: list[str]

    def count(self, pattern: str) -> int:
        return sum(re.match(pattern, line) is not None for line in self.lines)

    @property
    def products(self) -> list[str]:
        found = [line for line in self.lines if line.split()[0] in MACS]
        # Beside integer products, an fmla only scales their sums.
        return [line for line in found if not line.startswith("fmla")] or found


def inner_loops(path: str) -> Iterator[Loop]:
    """Gives each kernel's innermost loop with the most products."""
    command = ["llvm-objdump-19", "-dC", "--no-show-raw-insn", "--mattr=+dotprod,+i8mm", path]
    listing = subprocess.check_output(command, text=True)
    listing = re.sub(r"npu::cpu::\w+::(\(anonymous namespace\)::)?", "", listing)
    for name, body in re.findall(
        rf"^\w+ <void (\w*gemm_rows<.*>|{BLOCK_KERNEL})\(.*>:\n((?:.+\n)+)", listing, re.M
    ):
        code = [(int(at, 16), text) for at, text in re.findall(r"(\w+):\s+([^/<\n]+)", body)]
        loops = []
        for end, text in code:
            if target := re.match(r"(?:b\.\w+|cbn?z|tbn?z)\s.*0x(\w+)", text):
                lines = [line for at, line in code if int(target[1], 16) <= at < end]
                loops.append(Loop(name, [*lines, text.replace("0x" + target[1], "0")]))
        innermost = [loop for loop in loops if loop.count(r"(b(\.\w+)?|[ct]bn?z)\s") == 1]
        yield max(innermost, key=lambda loop: len(loop.products))


def macs_per_cycle(loop: Loop, core: str) -> float:
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = subprocess.check_output(command, input="\n".join(loop.lines), text=True)
    cycles = int(re.findall(r"Total Cycles:\s+(\d+)", report)[0])
    return ITERATIONS * sum(MACS[line.split()[0]] for line in loop.products) / cycles


def peak(loop: Loop, core: str) -> float:
    """The same instruction alone, into 28 independent sums."""
    product = re.sub(r", v\d+", ", v0", loop.products[0])
    lines = [re.sub(r"v\d+", f"v{register}", product, count=1) for register in range(4, 32)]
    return macs_per_cycle(Loop("", lines), core)


def main(paths: list[str]) -> int:
    # The whole tile of each kind and width; those with fewer rows only finish an edge.
    tiles: dict[tuple[str, str, str], tuple[int, Loop]] = {}
    faults = []
    for loop in (loop for path in paths for loop in inner_loops(path)):
        if loop.count(r".*\bsp\b"):
            faults.append(f"{loop.function} spills")
        # A float kernel's last argument says whether it also fetches the next weights.
        arguments = re.sub(r"(, false|, true)?>$", "", loop.function.partition("<")[2])
        is_block = loop.function == BLOCK_KERNEL
        *weight, rows, width = ("blocks", "4", "1") if is_block else arguments.split(", ")
        key = (loop.products[0].split()[0].rstrip("2"), "".join(weight), width)
        if int(rows) > tiles.get(key, (0, loop))[0]:
            tiles[key] = (int(rows), loop)
    faults += [f"no loop has {name}" for name in CORES if all(key[0] != name for key in tiles)]

    print("| Instruction | Tile | Products | Loads | MACs per cycle, and share of the peak |")
    print("| --- | --- | ---: | ---: | --- |")
    for (instruction, weight_type, width), (height, loop) in sorted(tiles.items()):
        figures = []
        slow_core = SLOW_CORES.get(instruction, "cortex-a53")
        for core in (*CORES.get(instruction, WORD_CORES), slow_core):
            speed = macs_per_cycle(loop, core)
            share = speed / peak(loop, core)
            figures.append(f"{core} {speed:.1f} ({share:.0%})")
            # A tile of two rows is for layers that wait for their weights in any case.
            has_target = (
                core in CORES.get(instruction, ()) and height > 2 and weight_type != "blocks"
            )
            if has_target and share < LEAST_SHARE:
                faults.append(f"{loop.function} reaches {share:.0%} of the peak of {core}")
        tile = f"{height}x{int(width) * (4 if instruction == 'fmla' else 8)}"
        tile += ", s8 weights" if "char" in weight_type else ""
        tile += ", 4-bit blocks" if weight_type == "blocks" else ""
        cells = [instruction, tile, len(loop.products), loop.count("ld"), ", ".join(figures)]
        print("|", " | ".join(map(str, cells)), "|")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
