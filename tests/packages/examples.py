"""Makes the folder in which the packages are tried: the examples, and the users' scripts."""

import shutil
import sys
from pathlib import Path

import h5py

HERE = Path(__file__).resolve().parent


def copy_examples(folder):
    shutil.copytree(HERE.parents[1] / "examples", folder)
    for script in HERE.glob("as_a_user.*"):
        shutil.copy(script, folder)
    with h5py.File(shutil.copy(folder / "nir_sample.nir", folder / "compressed.nir"), "r+") as file:
        name = "node/nodes/fc1/weight"
        file.create_dataset(name, data=file.pop(name)[()], compression="gzip")
    return folder


if __name__ == "__main__":
    copy_examples(Path(sys.argv[1]))
