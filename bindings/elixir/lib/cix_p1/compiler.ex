defmodule CixP1.Compiler do
  @moduledoc """
  An `Nx.Defn.Compiler` for Nx 0.12 and 0.13, which runs on the CPU engine.

      softmax = Nx.Defn.jit(&Axon.Activations.softmax/1, compiler: CixP1.Compiler)
      {init, predict} = Axon.build(model, compiler: CixP1.Compiler)

  Arguments may be on any backend, and results are on `Nx.BinaryBackend`. What cannot be compiled
  raises an `ArgumentError` that names it. A run that fails raises a `RuntimeError`.

    * `:freeze` - the positions of the arguments that hold weights, such as `[0]` for Axon and
      Bumblebee. They are folded and packed once. A call with other values there compiles again.
      Lists and functions among the arguments are not counted.
    * `:context` - whose threads and instruction set to use. Default: one that the VM shares.
    * `:timeout_ms` - for each run. Default: `:infinity`.
  """

  alias CixP1.Compiler.{Cache, Program}
  alias CixP1.{Context, Errors, Graph, Optional, Options}

  # Each gives a tensor.
  @typep tensors :: [function()]

  @doc """
  The bytes of an `.onnx` file, for a function and its arguments. Those at the positions in `:freeze`
  become its weights, and the others may be templates.

  The file's inputs are `input_0` and so on, and its outputs `output_0` and so on. A function that
  needs an operator outside ONNX's opset 21 raises `ArgumentError`.
  """
  @spec export(function(), list(), freeze: [non_neg_integer()]) :: binary()
  def export(function, arguments, options \\ []) when is_function(function, length(arguments)) do
    with {:error, message} <- Options.only(options, [:freeze]), do: raise(ArgumentError, message)

    Optional.module!(Nx.Defn).jit_apply(
      function,
      arguments,
      [compiler: __MODULE__, export: true] ++ options
    )
  catch
    {__MODULE__, model} -> model
  end

  @doc "Forgets the compiled functions, as is needed after a module that one of them calls has changed."
  @spec clear_cache() :: :ok
  defdelegate clear_cache, to: Cache, as: :clear

  @doc false
  @spec __jit__(function(), list(), function(), [tensors()], keyword()) :: list()
  def __jit__(key, parameters, function, [arguments | _] = argument_lists, options) do
    if options[:export] do
      {program, _template} = trace(parameters, function, options)
      throw({__MODULE__, portable(program, data_of(program.weights, arguments))})
    end

    __compile__(key, parameters, function, options).(argument_lists)
  end

  @doc false
  @spec __compile__(function(), list(), function(), keyword()) :: ([tensors()] -> list())
  def __compile__(key, parameters, function, options) do
    {context, _others} = Errors.unwrap!(Context.pop_option(Keyword.take(options, [:context])))
    timeout_ms = Errors.unwrap!(Options.timeout_or_none(options))
    templates = Enum.map(parameters, &to_templates/1)

    {program, template, graph} =
      Cache.fetch(
        {:function, {key, templates, context.resource, options[:freeze], hooks(options)}},
        code_version(key),
        fn ->
          {program, template} = trace(parameters, function, options)

          {program, template,
           if(program.weights == [] and program.result_types != [],
             do: load(program, [], context)
           )}
        end
      )

    fn argument_lists ->
      for arguments <- argument_lists,
          do: fill(template, run(program, graph, arguments, context, timeout_ms))
    end
  end

  @doc false
  @spec __partitions_options__(keyword()) :: [keyword()]
  def __partitions_options__(options), do: [options]

  @doc false
  @spec __to_backend__(keyword()) :: {module(), keyword()}
  def __to_backend__(_options), do: {Nx.BinaryBackend, []}

  defp trace(parameters, function, options) do
    results = function.(parameters)

    frozen =
      for position <- frozen_positions(options, parameters),
          leaf <- leaves([Enum.at(parameters, position)]),
          do: hd(leaf.data.args)

    {Program.new(leaves(parameters), leaves([results]), frozen, hooks(options)),
     to_templates(results)}
  end

  defp frozen_positions(options, parameters) do
    positions = Keyword.get(options, :freeze, [])

    count = length(parameters)

    if is_list(positions) and Enum.all?(positions, &(&1 in 0..(count - 1)//1)) do
      positions
    else
      {:error, message} = Options.takes(:freeze, "a list of positions below #{count}", positions)
      raise ArgumentError, message
    end
  end

  defp hooks(options),
    do: for({name, handler} <- Keyword.get(options, :hooks, []), handler, do: name)

  # A captured function, such as &Model.predict/1, stays equal to itself when its module changes.
  # Nx wraps one that takes options in a closure of its own.
  defp code_version(key) do
    {:env, captured} = Function.info(key, :env)

    for function <- [key | captured], is_function(function) do
      {:module, module} = Function.info(function, :module)
      if Code.ensure_loaded?(module), do: module.module_info(:md5), else: ""
    end
  end

  defp portable(program, weights) do
    case Program.unportable(program) do
      [] ->
        Program.to_onnx(program, weights)

      names ->
        raise ArgumentError,
              "unsupported: the function needs #{Enum.join(names, ", ")}, which opset 21 of ONNX lacks"
    end
  end

  defp load(program, weights, context) do
    model = Program.to_onnx(program, weights)

    case Graph.load_binary(context, model) do
      # The cache may be what fills the memory, with models that nobody holds any more.
      {:error, "limit" <> _detail} ->
        Cache.clear()
        :erlang.garbage_collect()
        Errors.unwrap!(Graph.load_binary(context, model))

      result ->
        Errors.unwrap!(result)
    end
  end

  defp run(%{result_types: []}, _graph, _arguments, _context, _timeout_ms), do: []

  defp run(program, nil, arguments, context, timeout_ms) do
    weights = data_of(program.weights, arguments)

    graph =
      Cache.fetch({:weights, program.id}, weights, fn -> load(program, weights, context) end)

    run(program, graph, arguments, context, timeout_ms)
  end

  defp run(program, graph, arguments, _context, timeout_ms) do
    case Program.run(program, graph, data_of(program.inputs, arguments), timeout_ms) do
      {:ok, results} -> results
      {:error, message} -> raise message
    end
  end

  defp data_of(ports, arguments) do
    {nx, arguments} = {Optional.module!(Nx), List.to_tuple(arguments)}
    for port <- ports, do: elem(arguments, port.position).() |> nx.devectorize() |> nx.to_binary()
  end

  defp fill(template, results) do
    {container, []} =
      composite().traverse(template, results, fn tensor, [data | later] ->
        {%{tensor | data: struct!(Nx.BinaryBackend, state: data)}, later}
      end)

    container
  end

  defp to_templates(container), do: composite().traverse(container, &%{&1 | data: nil})
  defp leaves(containers), do: composite().flatten_list(containers)
  defp composite, do: Optional.module!(Nx.Defn.Composite)
end
