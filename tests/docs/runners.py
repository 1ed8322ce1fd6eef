"""Runs blocks of one language in one process, and gives what each of them printed."""

import os
import subprocess
import sys
from pathlib import Path

from .pages import ROOT

HERE = Path(__file__).parent
# Every driver prints this line after each block.
END = "-- end of block --"
NOE_LOG = "[UMD INF] the stand-in greets stdout\n"

C_PRELUDE = """\
#include <npu.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Short examples leave statuses unchecked, so a new message is how their failure shows. */
static void end_block(void) {
  static char seen[1024];
  const char* message = npu_last_error();
  if (strncmp(seen, message, sizeof seen - 1) != 0) printf("failed: %%s", message);
  snprintf(seen, sizeof seen, "%%s", message);
  puts("\\n%s");
}
"""


def execute(command, folder):
    done = subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, f"exit code {done.returncode}:\n{done.stdout}"
    return done.stdout.replace(NOE_LOG, "")


def split(printed, blocks):
    outputs = printed.split(END)[:-1]
    assert len(outputs) == len(blocks), f"{blocks[len(outputs)]} ended the program:\n{printed}"
    return outputs


def run_driver(driver, blocks, folder):
    """Each block is padded to its place in the page, so that errors give the page's lines."""
    sources = ["\n" * (block.line - 1) + block.code for block in blocks]
    return split(execute([*driver, END, blocks[0].page, *sources], folder), blocks)


def run_python(blocks, folder):
    return run_driver([sys.executable, "-u", HERE / "driver.py"], blocks, folder)


def run_elixir(blocks, folder):
    application = ROOT / "_build/dev/lib/cix_p1_tpu/ebin"
    assert application.exists(), "run mix compile first"
    stand_ins = ROOT / "tests/elixir/support/*_stand_in.exs"
    driver = ["elixir", "-pa", application, "-r", stand_ins, HERE / "driver.exs", "--"]
    return run_driver(driver, blocks, folder)


def run_shell(blocks, folder):
    script = "".join(f"{block.code}echo '{END}'\n" for block in blocks)
    report = "trap 'echo \"failed: $BASH_COMMAND\"' ERR\n"
    return split(execute(["bash", "-euo", "pipefail", "-c", report + script], folder), blocks)


def run_c_program(source, folder):
    prefix = os.environ["NPU_PREFIX"]
    (folder / "block.c").write_text(source)
    flags = [
        "-std=c99",
        "-Wall",
        "-Werror",
        "-Wno-unused",
        f"-I{prefix}/include",
        f"-L{prefix}/lib",
    ]
    execute(["cc", *flags, "block.c", "-lnpu", "-lm", "-o", "block"], folder)
    return execute(["stdbuf", "-o0", "./block"], folder)


def run_c(blocks, folder):
    outputs, declarations, statements = {}, "", ""
    for block in blocks:
        code = f'#line {block.line} "{block.page}"\n{block.code}'
        if " main(" in block.code:
            outputs[block.line] = run_c_program(code, folder)
        elif block.code.startswith(("static ", "#include")):
            declarations += code
            outputs[block.line] = ""
        else:
            statements += code + "end_block();\n"
    rest = [block for block in blocks if block.line not in outputs]
    if declarations or statements:
        source = f"{C_PRELUDE % END}{declarations}int main(void) {{\n{statements}}}\n"
        for block, printed in zip(rest, split(run_c_program(source, folder), rest), strict=True):
            outputs[block.line], _, failure = printed.partition("failed: ")
            assert failure.strip() in outputs[block.line], f"{block}: {failure}"
    return [outputs[block.line] for block in blocks]


RUNNERS = {"c": run_c, "elixir": run_elixir, "python": run_python, "sh": run_shell}
