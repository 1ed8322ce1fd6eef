[
  inputs: [
    "{mix,.formatter}.exs",
    "{bindings,tests}/elixir/**/*.{ex,exs}",
    "{bench,examples}/*.exs",
    "tests/{board,docs,nerves,packages}/*.exs"
  ],
  locals_without_parens: [native: 1]
]
