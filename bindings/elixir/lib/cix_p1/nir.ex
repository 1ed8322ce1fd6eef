defmodule CixP1.NIR do
  @moduledoc """
  A graph in NIR, the exchange format of spiking networks, as plain data to inspect, edit and save.

      {:ok, nir} = CixP1.NIR.read("net.nir")
      nir = put_in(nir.nodes["lif"].fields["v_threshold"], 2.0)
      :ok = CixP1.NIR.write("edited.nir", nir)
      {:ok, graph} = CixP1.NIR.load(context, nir, dt: 1.0e-4)

  A node is a `CixP1.NIR.Node`, or a nested graph. `CixP1.Graph.load/3` runs a file directly.
  """

  alias CixP1.{Context, Errors, Graph, Nif, Options, Tensor}
  alias CixP1.NIR.{Node, Tree}

  # The version is the release of NIR whose layout a new graph is written in.
  defstruct nodes: %{}, edges: [], version: "1.0.7", metadata: %{}, fields: %{}, stored: %{}

  @typedoc """
  What a field or an item of metadata holds. Reading gives a tensor for any numbers, and the tuple
  for strings that are neither one nor a list. Bare numbers are written as `s64` or `f64`.
  """
  @type value ::
          Tensor.t()
          | String.t()
          | [String.t()]
          | {:strings, shape :: [non_neg_integer()], [String.t()]}
          | Tensor.nested()
          | %{optional(String.t()) => value()}

  @typedoc """
  `version` is `nil` if the file has none, and only the outermost graph's is saved. `fields` are
  entries that NIR does not define. `stored` is private: it lets a copy be exact.
  """
  @type t :: %__MODULE__{
          nodes: %{optional(String.t()) => Node.t() | t()},
          edges: [{source :: String.t(), target :: String.t()}],
          version: String.t() | nil,
          metadata: value(),
          fields: %{optional(String.t()) => value()},
          stored: map()
        }

  @doc """
  Reads a graph as it is stored. Edges, shapes and fields are not checked.

    * `:memory_limit` - the most bytes that its arrays and strings may take. Default: 256 MiB.
    * `:node_limit` - the most nodes and other groups that it may have. Default: 20,000.
  """
  @spec read(String.t(), keyword()) :: CixP1.result(t())
  def read(path, options \\ []) when is_binary(path) do
    read_with(options, &Nif.nir_read(path, &1))
  end

  @doc "Reads a graph from the contents of a file, with the options of `read/2`."
  @spec read_binary(binary(), keyword()) :: CixP1.result(t())
  def read_binary(file, options \\ []) when is_binary(file) do
    read_with(options, &Nif.nir_read_binary(file, &1))
  end

  @doc """
  Saves a graph. If that fails, a file that was at `path` stays as it was.

  It refuses an edge to a missing node, a duplicate edge, an unknown type and a missing field, as an
  invalid model. `validate: false` is preservation mode, which writes them.
  """
  @spec write(String.t(), t(), validate: boolean()) :: CixP1.status()
  def write(path, %__MODULE__{} = nir, options \\ []) when is_binary(path) do
    with {:ok, settings} <- Options.take(options, [:validate]),
         {:ok, tree} <- Tree.from_graph(nir),
         do: Nif.nir_write(tree, path, settings.validate)
  end

  @doc """
  Whether two graphs would be saved alike. It compares bits, so NaN equals itself. Raises
  `ArgumentError` for a graph that no file could hold.
  """
  @spec equal?(t(), t()) :: boolean()
  def equal?(%__MODULE__{} = a, %__MODULE__{} = b) do
    Errors.unwrap!(
      Nif.nir_equal(Errors.unwrap!(Tree.from_graph(a)), Errors.unwrap!(Tree.from_graph(b)))
    )
  end

  @doc "Compiles a graph, with the options of `CixP1.Graph.load/3`. It needs no HDF5."
  @spec load(Context.t(), t(), keyword()) :: CixP1.result(Graph.t())
  def load(%Context{} = context, %__MODULE__{} = nir, options \\ []) do
    with {:ok, tree} <- Tree.from_graph(nir),
         do: Graph.create(context, nil, options, &Nif.nir_build(&1, tree, &2))
  end

  @doc ~S(Each node with its path, such as `"outer/inner"`, through nested graphs.)
  @spec walk(t()) :: [{String.t(), Node.t() | t()}]
  def walk(%__MODULE__{nodes: nodes}) when is_map(nodes) and not is_struct(nodes) do
    Enum.flat_map(Enum.sort(nodes), fn
      {name, %__MODULE__{} = graph} ->
        [{name, graph} | for({path, node} <- walk(graph), do: {name <> "/" <> path, node})]

      named ->
        [named]
    end)
  end

  defp read_with(options, native) do
    with {:ok, encoded} <- Options.Native.encode(options),
         {:ok, tree} <- native.(encoded),
         do: {:ok, Tree.to_graph(tree)}
  end
end
