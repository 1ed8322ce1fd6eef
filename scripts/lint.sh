# shellcheck shell=bash disable=SC2154
# The checks behind ./dev lint, quickest first.

sources() { git ls-files --cached --others --exclude-standard -- "$@"; }

lint_includes() {
  step "The direction of includes"
  sources {core,capi,bindings,examples,bench}/'*'.{c,cc,h,inc} |
    xargs "$python" scripts/check_includes.py
}

lint_shell() {
  step "shellcheck"
  sources dev .ci/run '*.sh' | xargs shellcheck --external-sources
}

lint_formats() {
  step "clang-format, mix format and ruff"
  sources '*.c' '*.cc' '*.h' | xargs clang-format --dry-run --Werror
  mix format --check-formatted
  "$python" -m ruff format --check .
  "$python" -m ruff check .
}

lint_types() {
  step "mypy"
  "$python" -m mypy bindings/python/npu bench examples scripts

  step "Dialyzer"
  mix run bindings/elixir/dialyzer.exs
}

lint_native() {
  step "clang-tidy"
  # One folder, configured but never built, has a command for the core, the tests and the bindings.
  configure_everything default -B build/tidy -DNPU_WERROR=OFF -DNPU_HDF5_STATIC=OFF
  cmake --build build/tidy --target npu_schemas
  # The files that are really compiled: C++ sources are included by one file for each group.
  {
    sed -n 's/^ *"file": "\([^"]*\)".*/\1/p' build/tidy/compile_commands.json
    sources 'examples/*.c' 'bench/*.c'
  } | xargs -d '\n' -P "$jobs" -n 1 clang-tidy -p build/tidy --quiet 2>&1 |
    sed '/warnings\{0,1\} generated\.$/d'
}

lint() {
  need git clang-format clang-tidy erlang-dialyzer shellcheck
  build_library
  build_elixir
  build_python lint
  lint_includes
  lint_shell
  lint_formats
  lint_types
  lint_native
}
