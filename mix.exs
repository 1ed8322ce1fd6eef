Code.require_file("bindings/elixir/compiler.exs", __DIR__)

defmodule CixP1.MixProject do
  use Mix.Project

  def project do
    [
      app: :cix_p1_tpu,
      version: version(),
      description: "An inference runtime for edge boards",
      elixir: "~> 1.14",
      compilers: [:npu | Mix.compilers()],
      elixirc_paths: ["bindings/elixir/lib"],
      test_paths: ["tests/elixir"],
      test_ignore_filters: [&String.starts_with?(&1, "tests/elixir/support/")],
      deps: [],
      package: package()
    ]
  end

  def application, do: [mod: {CixP1.Application, []}]

  # The native code is compiled on the user's machine, from these.
  defp package do
    files = ~w(mix.exs README.md CHANGELOG.md CMakeLists.txt cmake core capi bindings/elixir docs)
    [files: files ++ Enum.filter(["LICENSE"], &File.exists?/1), links: %{}]
  end

  # npu.h holds the one copy of the version.
  defp version do
    header = File.read!(Path.join(__DIR__, "capi/include/npu.h"))
    ~r/#define NPU_VERSION_\w+ (\d+)/ |> Regex.scan(header) |> Enum.map_join(".", &List.last/1)
  end
end
