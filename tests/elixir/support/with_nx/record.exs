{:ok, _started} = Application.ensure_all_started(:nx)
for name <- ~w(../case ../expressions cases), do: Code.require_file(name <> ".exs", __DIR__)

alias CixP1.{Expressions, NxCases}

recordings =
  for {name, function, arguments} <- NxCases.all() do
    {_function, parameters, _templates, _lazy} =
      Nx.Defn.Compiler.to_lazy_params(function, arguments)

    results = Nx.Defn.debug_expr_apply(function, arguments)

    %{
      name: name,
      graph: Expressions.flatten({NxCases.leaves(parameters), NxCases.leaves([results])}),
      inputs: NxCases.bytes(arguments),
      expected: NxCases.bytes([Nx.Defn.jit_apply(function, arguments)])
    }
  end

File.write!(Expressions.path(), :erlang.term_to_binary(recordings, compressed: 9))
