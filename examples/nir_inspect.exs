# Shows a NIR file, then saves and verifies a copy: mix run nir_inspect.exs [FILE [COPY]]

defmodule NirInspect do
  alias CixP1.{NIR, Tensor}

  @spec main([String.t()]) :: :ok | {:error, String.t()}
  def main([]), do: main([Path.join(__DIR__, "nir_sample.nir")])

  def main([path]) do
    copy = Path.join(System.tmp_dir!(), "nir-copy-#{System.pid()}.nir")
    result = main([path, copy])
    File.rm(copy)
    result
  end

  def main([path, copy]) do
    with {:ok, graph} <- NIR.read(path),
         :ok <- IO.puts("#{path}, version #{graph.version || "absent"}"),
         :ok <- show(graph, ""),
         :ok <- save(copy, graph),
         {:ok, saved} <- NIR.read(copy) do
      if NIR.equal?(saved, graph),
        do: IO.puts("Saved and verified #{copy}"),
        else: {:error, "#{copy} differs from the original"}
    end
  end

  defp save(copy, graph) do
    with {:error, "invalid model" <> _cause = message} <- NIR.write(copy, graph) do
      IO.puts("Validation refused it: #{message}\nSaving in preservation mode.")
      NIR.write(copy, graph, validate: false)
    end
  end

  defp show(graph, indent) do
    for {name, node} <- Enum.sort(graph.nodes), do: show_node(name, node, indent)
    Enum.each(graph.edges, fn {source, target} -> IO.puts("#{indent}#{source} -> #{target}") end)
  end

  defp show_node(name, %NIR{} = graph, indent) do
    IO.puts("#{indent}#{name}: NIRGraph")
    show(graph, indent <> "  ")
  end

  defp show_node(name, node, indent) do
    IO.puts("#{indent}#{name}: #{node.type}")

    for field <- ~w(tau r v_leak v_threshold v_reset), node.type == "LIF" do
      IO.puts("#{indent}  #{field}: #{describe(node.fields[field])}")
    end
  end

  defp describe(nil), do: "absent"

  defp describe(%Tensor{} = tensor) do
    {first, rest} = tensor |> Tensor.to_flat_list() |> Enum.split(8)
    "#{tensor.typespec} #{Enum.map_join(first, " ", &inspect/1)}#{if rest != [], do: " ..."}"
  end

  defp describe(other), do: inspect(other)
end

with {:error, message} <- NirInspect.main(System.argv()) do
  IO.puts(:stderr, message)
  System.halt(1)
end
