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
      # The tests use Nx and others if they are on the code path.
      prune_code_paths: false,
      package: package(),
      docs: docs()
    ]
  end

  def application, do: [mod: {CixP1.Application, []}]

  # The native code is compiled on the user's machine, from these.
  defp package do
    files = ~w(mix.exs README.md CHANGELOG.md CMakeLists.txt cmake core capi bindings/elixir docs)
    [files: files ++ Enum.filter(["LICENSE"], &File.exists?/1), links: %{}]
  end

  # For `mix docs`, where ExDoc is installed. It is no dependency, so that we need no Hex package.
  defp docs do
    [
      main: "readme",
      extras: ~w(README.md CHANGELOG.md examples/detect.livemd) ++ Path.wildcard("docs/**/*.md"),
      groups_for_modules: [
        Nx: [CixP1.Compiler, CixP1.Nx, CixP1.Serving],
        Serving: ~r/^CixP1\.Server/,
        "Spiking networks": ~r/^CixP1\.NIR/
      ]
    ]
  end

  # npu.h holds the one copy of the version.
  defp version do
    header = File.read!(Path.join(__DIR__, "capi/include/npu.h"))
    ~r/#define NPU_VERSION_\w+ (\d+)/ |> Regex.scan(header) |> Enum.map_join(".", &List.last/1)
  end
end
