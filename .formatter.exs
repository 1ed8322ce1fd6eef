[
  inputs: [
    "{mix,.formatter}.exs",
    "{bindings,tests}/elixir/**/*.{ex,exs}",
    "{bench,examples}/*.exs",
    "tests/{board,docs,nerves}/*.exs"
  ],
  locals_without_parens: [native: 1]
]
