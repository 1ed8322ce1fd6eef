Code.require_file("support/case.exs", __DIR__)
Code.require_file("support/recording.exs", __DIR__)

# `mix test --include full` adds the slow tests.
ExUnit.start(exclude: [:full], timeout: 120_000, assert_receive_timeout: 30_000)
