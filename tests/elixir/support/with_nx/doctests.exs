defmodule CixP1.WithNx.DoctestsTest do
  # Evaluates each example in Nx's documentation while its calls to Nx.BinaryBackend are traced, and
  # then makes each of those calls through the compiler, with every tensor as a parameter.
  use CixP1.Case

  alias CixP1.{Expressions, NxCases}

  @moduletag timeout: 600_000
  @no_computing ~w(init from_binary to_binary to_batched inspect backend_copy backend_transfer backend_deallocate from_pointer to_pointer constant)a

  # Nx's own backend gives another result, for the reason given.
  @differences %{
    {Nx, :erf_inv} => "in f64 it has only an f32's digits",
    {Nx.LinAlg, :matrix_rank} => "it adds an f32 product's terms in f64, and here they cancel"
  }

  test "at least 95% of the examples that compute something pass, and the rest are refused or known" do
    outcomes =
      for module <- [Nx, Nx.LinAlg],
          {name, source} <- examples(module),
          calls = backend_calls(source),
          calls != [],
          do:
            {module, name, calls |> Enum.map(&replay/1) |> Enum.find(:passed, &(&1 != :passed)),
             source}

    for {module, own} <- Enum.group_by(outcomes, &elem(&1, 0), &elem(&1, 2)) do
      counts = Enum.frequencies_by(own, &with({kind, _detail} <- &1, do: kind))
      IO.puts("\n#{inspect(module)}: #{length(own)} examples, #{inspect(counts)}")
      if module == Nx, do: assert(counts.passed >= 0.95 * length(own))
    end

    unexplained =
      for {module, name, {:differs, detail}, source} <- outcomes,
          not is_map_key(@differences, {module, name}),
          do: "#{source}: #{detail}"

    assert unexplained == [], Enum.join(unexplained, "\n")
  end

  defp examples(module) do
    {:docs_v1, _, _, _, about, _, functions} = Code.fetch_docs(module)

    pages = [
      {:moduledoc, about}
      | for({{_kind, name, _arity}, _, _, page, _} <- functions, do: {name, page})
    ]

    for {name, %{"en" => text}} <- pages,
        paragraph <- String.split(text, ~r/\n\s*\n/),
        paragraph =~ "iex>" and not (paragraph =~ "** ("),
        do:
          {name,
           ~r/^\s*(?:iex|\.\.\.)>(.*)$/m
           |> Regex.scan(paragraph)
           |> Enum.map_join("\n", &List.last/1)}
  end

  defp backend_calls(source) do
    traced =
      for {name, arity} <- Nx.Backend.behaviour_info(:callbacks),
          name not in @no_computing,
          do: {Nx.BinaryBackend, name, arity}

    Code.ensure_loaded!(Nx.BinaryBackend)
    Enum.each(traced, &:erlang.trace_pattern(&1, [{:_, [], [{:return_trace}]}]))
    # Within a defn, a block of several results is given their expressions, whose copy is huge.
    has_expressions = {:is_map_key, :op, {:map_get, :data, {:element, 1, :"$1"}}}

    unless_expressions = [
      {[:_, :"$1", :_, :_], [has_expressions], [{:message, false}]},
      {:_, [], [{:return_trace}]}
    ]

    :erlang.trace_pattern({Nx.BinaryBackend, :block, 4}, unless_expressions)
    {evaluator, monitor} = spawn_monitor(fn -> receive do: (:go -> evaluate(source)) end)
    :erlang.trace(evaluator, true, [:call])
    send(evaluator, :go)
    assert_receive {:DOWN, ^monitor, :process, _pid, :normal}
    delivered = :erlang.trace_delivered(:all)
    assert_receive {:trace_delivered, :all, ^delivered}
    Enum.each(traced, &:erlang.trace_pattern(&1, false))
    outermost_calls([])
  end

  defp evaluate(source) do
    ExUnit.CaptureIO.capture_io(:stderr, fn ->
      Code.eval_string("import Nx, only: :sigils\n" <> source)
    end)
  end

  defp outermost_calls(open) do
    receive do
      {:trace, _pid, :call, {_module, name, arguments}} ->
        outermost_calls([{name, arguments} | open])

      {:trace, _pid, :return_from, _function, result} ->
        with [{name, arguments}] <- open,
             do: [{name, arguments, result} | outermost_calls([])],
             else: ([_inner | outer] -> outermost_calls(outer))
    after
      0 -> []
    end
  end

  defp replay({name, arguments, expected}) do
    {first, rest} = Enum.split(arguments, if(name == :block, do: 2, else: 1))
    {_same, tensors} = swap(rest, [], &{&1, [&1 | &2]})

    build = fn parameters ->
      {rest, []} =
        swap(rest, Tuple.to_list(parameters), fn _tensor, [next | later] -> {next, later} end)

      apply(Nx.Defn.Expr, name, first ++ rest)
    end

    actual =
      Nx.Defn.jit_apply(build, [List.to_tuple(Enum.reverse(tensors))], compiler: CixP1.Compiler)

    pairs =
      Enum.zip([NxCases.bytes([actual]), NxCases.bytes([expected]), NxCases.leaves([expected])])

    if Enum.all?(pairs, fn {ours, theirs, tensor} ->
         Expressions.agree?(ours, theirs, tensor.type)
       end),
       do: :passed,
       else: {:differs, "#{name} gave #{inspect(actual)}, not #{inspect(expected)}"}
  rescue
    error ->
      message = Exception.message(error)

      {if(message =~ ~r/^unsupported: CixP1.Compiler cannot compile/,
         do: :refused,
         else: :differs
       ), message}
  end

  defp swap(%Nx.Tensor{} = tensor, state, function), do: function.(tensor, state)

  defp swap(list, state, function) when is_list(list),
    do: Enum.map_reduce(list, state, &swap(&1, &2, function))

  defp swap(other, state, _function), do: {other, state}
end
