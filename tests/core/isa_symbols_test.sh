#!/usr/bin/env bash
# Usage: isa_symbols_test.sh ISA OBJECT...
# The linker keeps one copy of each inline function. If an object that was compiled for ISA defined
# one outside ISA's namespace, a CPU that lacks those instructions might be handed that copy.
set -euo pipefail
isa=$1
shift
symbols=$(nm --demangle --defined-only --extern-only "$@")
grep -q "npu::cpu::$isa::" <<<"$symbols"
! grep -E ' [TW] ' <<<"$symbols" | grep -v "npu::cpu::$isa::"
