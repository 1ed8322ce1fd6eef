for name <- ~w(case expressions onnx recording samples surface wrong_terms),
    do: Code.require_file("support/#{name}.exs", __DIR__)

# `mix test --include full` adds the slow tests.
ExUnit.start(exclude: [:full], timeout: 120_000, assert_receive_timeout: 30_000)
