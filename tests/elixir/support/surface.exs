defmodule CixP1.Surface do
  @moduledoc "What the documentation makes public, read from the compiled application."

  def modules do
    for module <- Enum.sort(Application.spec(:cix_p1_tpu, :modules)),
        match?({:docs_v1, _, _, _, %{}, _, _}, Code.fetch_docs(module)),
        do: module
  end

  @doc "A module's functions, with each arity that their defaults give."
  def functions(module) do
    for {:function, name, arity, metadata} <- entries(module),
        name != :__struct__,
        shorter <- (arity - Map.get(metadata, :defaults, 0))..arity,
        do: {name, shorter}
  end

  @doc "The text of the baseline. Each line stands alone, so that sets of them can be compared."
  def listing, do: Enum.map_join(modules(), "\n", &(Enum.join(lines(&1), "\n") <> "\n"))

  defp lines(module) do
    name = inspect(module)

    ["module #{name}"] ++
      for({function, arity} <- functions(module), do: "def #{name}.#{function}/#{arity}") ++
      for(field <- fields(module), do: "field #{name}.#{field}") ++
      for(line <- types(module), do: "type #{name}.#{line}") ++
      for(protocol <- protocols(module), do: "impl #{inspect(protocol)} for #{name}")
  end

  defp entries(module) do
    {:docs_v1, _, _, _, _, _, docs} = Code.fetch_docs(module)

    Enum.sort(
      for {{kind, name, arity}, _, _, doc, metadata} <- docs,
          doc != :hidden,
          do: {kind, name, arity, metadata}
    )
  end

  # The documentation calls a NIR graph's `stored` private.
  defp fields(module) do
    Code.ensure_loaded!(module)

    if function_exported?(module, :__struct__, 0),
      do: Enum.sort(Map.keys(module.__struct__()) -- [:__struct__, :stored]),
      else: []
  end

  defp types(module) do
    {:ok, types} = Code.Typespec.fetch_types(module)

    for {:type, {name, definition, parameters}} <- Enum.sort(types),
        label = "#{name}/#{length(parameters)}",
        line <- [label | for(key <- map_keys(definition), do: "#{label} has #{inspect(key)}")],
        do: line
  end

  # Descriptors and the like are plain maps, whose keys matter as a struct's fields do.
  defp map_keys({:type, _, :map, pairs}) when is_list(pairs) do
    keys = for {:type, _, _, [{:atom, _, key}, _value]} <- pairs, do: key
    if :__struct__ in keys, do: [], else: keys
  end

  defp map_keys(_other), do: []

  defp protocols(module) do
    for protocol <- [Inspect, String.Chars],
        Code.ensure_loaded?(Module.concat(protocol, module)),
        do: protocol
  end
end
