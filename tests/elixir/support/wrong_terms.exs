defmodule CixP1.WrongTerms do
  @moduledoc "Tables of wrong terms, and every way to put one into a valid call."

  import CixP1.Case

  alias CixP1.{Builder, Context, Graph, Job, Run, Tensor, Typespec}

  @kinds ~r/^(invalid (argument|input|model)|unsupported|io|device|timeout|cancelled|limit): /
  @handles [Builder, Context, Graph, Job, Run]
  @depth 5000

  @doc "Terms that no native function takes, in any place."
  def alien do
    [self(), &self/0, :ünknown, :未知, <<1::1>>, <<0::size(8 * 2000 + 1)>>, [1 | 2]] ++
      [[{"a", "b"} | "c"], nested([self()], &[&1]), nested({self()}, &{&1})]
  end

  @doc "Terms of a kind that some place takes, though seldom with this value."
  def odd do
    atoms = [nil, true, :token, :nan, :infinity, :neg_infinity]
    integers = [-1, 0, 1, 255, 2 ** 31, 2 ** 32, 2 ** 63 - 1, -(2 ** 63), 2 ** 64, -(2 ** 2000)]
    binaries = ["", <<0>>, "a\0b", <<255, 27, ?\n>>, String.duplicate("long", 500)]
    containers = [[], [nil], [[]], ~c"text", {}, {nil}, %{}, %{1 => 2}, 1..2]
    empty = %Tensor{data: "", typespec: Typespec.tensor(:f32, {2 ** 31 - 1, 0})}
    forged = [%Tensor{data: 1, typespec: 2}, %Typespec{type: 1, shape: 2}, %{__struct__: Tensor}]

    atoms ++
      integers ++
      [-0.5, 1.0e308, 5.0e-324] ++
      binaries ++
      containers ++
      [empty | forged] ++
      [nested(%{}, &%{"group" => &1}), make_ref(), :atomics.new(1, [])]
  end

  @doc "An open handle of each kind, and a closed one."
  def handles do
    Enum.flat_map([:open, :closed], fn state ->
      graph = load("add", context: context(threads: 1))
      generator = CixP1.Samples.generator()
      handles = [graph.context, graph, ok!(Job.new(graph)), ok!(Builder.new()), generator]
      if state == :closed, do: Enum.each(handles, & &1.__struct__.close(&1))
      handles
    end)
  end

  @doc """
  Each place in a call's arguments, as `{path, put}`. `put` takes a term, and gives the arguments
  with that term in the place.
  """
  def places(arguments), do: items(arguments, length(arguments), & &1)

  @doc """
  Every spoilt call, as `{path, arguments}`: each term in each place, each key missing from a map, and
  one item too few or too many.
  """
  def spoil(arguments, terms) do
    for {path, put} <- places(arguments),
        term <- resized(at(arguments, path)) ++ terms,
        do: {path, put.(term)}
  end

  @doc "Makes a call, and tells `:returned`, `:refused`, `{:raised, module}` or what else it did."
  def outcome(call) do
    case call.() do
      {:error, message} = error -> if well_worded?(message), do: :refused, else: error
      _value -> :returned
    end
  rescue
    error ->
      if String.valid?(Exception.message(error)), do: {:raised, error.__struct__}, else: error
  catch
    kind, reason -> {kind, reason}
  end

  def brief(term), do: inspect(term, limit: 12, printable_limit: 120, structs: false)

  defp well_worded?(message) do
    is_binary(message) and message =~ @kinds and harmless?(message)
  end

  defp nested(core, wrap), do: Enum.reduce(1..@depth, core, fn _level, term -> wrap.(term) end)

  # Beyond its first few, a list's items are of one kind.
  defp inside(list) when is_list(list), do: items(list, 4, & &1)

  defp inside(tuple) when is_tuple(tuple),
    do: items(Tuple.to_list(tuple), tuple_size(tuple), &List.to_tuple/1)

  defp inside(map) when is_map(map) do
    for key <- keys(map),
        place <- within(key, Map.fetch!(map, key), &%{map | key => &1}),
        do: place
  end

  defp inside(_leaf), do: []

  defp items(list, most, rebuild) do
    for {item, index} <- list |> Enum.take(most) |> Enum.with_index(),
        place <- within(index, item, &rebuild.(List.replace_at(list, index, &1))),
        do: place
  end

  defp within(step, term, put) do
    [{[step], put} | for({path, deeper} <- inside(term), do: {[step | path], &put.(deeper.(&1))})]
  end

  # Callers make tensors and NIR graphs by hand, and only pass the other structs on.
  defp keys(%module{}) when module in @handles, do: [:resource]
  defp keys(%module{}) when module in [CixP1.Report, Nx.Tensor], do: []
  defp keys(map), do: Map.keys(map) -- [:__struct__, :stored]

  defp at(term, []), do: term
  defp at(list, [index | path]) when is_list(list), do: at(Enum.at(list, index), path)
  defp at(tuple, [index | path]) when is_tuple(tuple), do: at(elem(tuple, index), path)
  defp at(map, [key | path]), do: at(Map.fetch!(map, key), path)

  defp resized([first | rest] = list), do: [rest, [first | list], list ++ first]

  defp resized(tuple) when tuple_size(tuple) > 0,
    do: [Tuple.delete_at(tuple, 0), Tuple.insert_at(tuple, 0, elem(tuple, 0))]

  defp resized(map) when is_map(map) and not is_struct(map),
    do: [Map.put(map, self(), 1) | for(key <- keys(map), do: Map.delete(map, key))]

  defp resized(<<_first, rest::binary>> = bytes), do: [rest, bytes <> "x"]
  defp resized(_other), do: []
end
