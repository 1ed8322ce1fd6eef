"""Prints, as Markdown, what arm_counts.py left in FOLDER. Usage: arm_table FOLDER CORE..."""

import json
import sys
from pathlib import Path
from statistics import geometric_mean

from .measure import print_table


def _millions(count: int) -> str:
    return f"{count / 1e6:.{1 if count >= 1e7 else 3}f}"


def main() -> None:
    folder, *cores = sys.argv[1:]
    tables = [json.loads(Path(folder, f"{core}.json").read_text()) for core in cores]
    header = ["Model"]
    rows = {name: [name] for name in tables[0]}
    means = ["Geometric mean"]
    for core, table in zip(cores, tables, strict=True):
        header += [f"{column} ({core})" for column in ("npu", "Peer", "Ratio")]
        ratios = {name: counts["theirs"] / counts["ours"] for name, counts in table.items()}
        for name, counts in table.items():
            rows[name] += [_millions(counts["ours"]), _millions(counts["theirs"])]
            rows[name].append(f"{ratios[name]:.2f}")
        means += ["", "", f"{geometric_mean(ratios.values()):.2f}"]
    print_table(
        "Millions of instructions in one inference on one thread, under QEMU. They are not times.\n"
        "A ratio above 1 means that npu needs fewer.",
        [*header, "Peer"],
        [*([*row, tables[0][name]["peer"]] for name, row in rows.items()), [*means, ""]],
    )


main()
