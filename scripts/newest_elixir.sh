# shellcheck shell=bash disable=SC2154
# The Elixir binding under the newest Elixir and OTP that conda-forge has. To take newer ones than
# were fetched before, delete build/package/tools/elixir.

test_newest_elixir() (
  conda_install elixir elixir erlang
  build_library
  export PATH=$package_folder/tools/elixir/bin:$PATH MIX_BUILD_PATH=$PWD/build/newest-elixir
  step "Testing $(elixir --version | xargs)"
  mix format --check-formatted
  MIX_ENV="test" mix compile --warnings-as-errors
  mix test --warnings-as-errors
  mix test --warnings-as-errors --include full tests/elixir/{build_cache,precompiled}_test.exs
)
