defmodule CixP1.Server do
  @moduledoc """
  A supervised, named model, with a bounded queue and a limit on how many requests run at once.

      children = [{CixP1.Server, name: :detector, model: "detector.tflite"}]
      {:ok, _supervisor} = Supervisor.start_link(children, strategy: :one_for_one)
      {:ok, outputs} = CixP1.Server.run(:detector, [pixels])

  Servers of one name on connected nodes share the load. A request that this node's server cannot
  start at once waits at all of them, and runs on the first that is free. If that one is lost, it
  goes to another.
  """

  alias CixP1.{Context, Graph}
  alias CixP1.Server.{Group, Line, Model, Request, Settings, Telemetry}

  @typedoc "A path, or a function that makes a new graph. The server closes the graphs it replaces."
  @type model :: String.t() | (Context.t() -> CixP1.result(Graph.t()))
  @type option ::
          {:name, atom()}
          | {:model, model()}
          | {:load, keyword()}
          | {:context, Context.t() | [Context.option()]}
          | {:concurrency, pos_integer()}
          | {:queue, non_neg_integer() | :newest}
  @type run_option ::
          CixP1.run_option()
          | {:local, boolean()}
          | {:descriptors, boolean()}
          | {:prepared_for, [Graph.descriptor()]}
  @type outputs :: [CixP1.output()] | {[CixP1.output()], [Graph.descriptor()]}
  @type info :: %{
          inputs: [Graph.descriptor()],
          outputs: [Graph.descriptor()],
          device: String.t(),
          running: non_neg_integer(),
          waiting: non_neg_integer()
        }

  @doc "The child's id is its name, so one supervisor can hold several."
  @spec child_spec([option()]) :: Supervisor.child_spec()
  def child_spec(options) do
    name = if Keyword.keyword?(options), do: options[:name]
    %{id: {__MODULE__, name}, start: {__MODULE__, :start_link, [options]}}
  end

  @doc """
  Loads the model and starts its server.

    * `:name` - an atom, under which it is also registered. Required.
    * `:model` - a path, or a function from a context to `{:ok, graph}`. Required.
    * `:load` - the options of `CixP1.Graph.load/3`, for a path.
    * `:context` - a `CixP1.Context` to share, or the options for one of its own.
    * `:concurrency` - how many requests run at once. Default: 1.
    * `:queue` - how many more may wait; any others fail with `limit`. Default: 64. With `:newest`
      one waits, and fails with `cancelled` when a newer one arrives.
  """
  @spec start_link([option()]) :: GenServer.on_start()
  def start_link(options) do
    with {:ok, settings} <- Settings.for_server(options),
         do: GenServer.start_link(Line, settings, name: settings.name)
  end

  @doc """
  Runs the model, with the inputs, options and results of `CixP1.run/3`, and these options:

    * `:local` - `true` keeps the request on this node.
    * `:descriptors` - `true` gives `{:ok, {outputs, descriptors}}`, with the descriptors of the
      model that ran. After `replace/3`, or on another node, those of `info/1` may be another's.
    * `:prepared_for` - the input descriptors that the inputs were quantized or resized for. If the
      model has others, the request fails with `invalid input`.

  If the time runs out or the caller exits, the request leaves the queue, or its run is cancelled.
  """
  @spec run(atom(), CixP1.inputs(), [run_option()]) :: CixP1.result(outputs())
  def run(name, inputs, options \\ []) when is_atom(name) do
    with {:ok, settings} <- Settings.for_request(options), do: Request.run(name, inputs, settings)
  end

  @doc """
  Like `run/3`, but returns as soon as a server has accepted the request. The result arrives as one
  message, `{ref, result}`.
  """
  @spec async(atom(), CixP1.inputs(), [run_option()]) :: CixP1.result(reference())
  def async(name, inputs, options \\ []) when is_atom(name) do
    with {:ok, settings} <- Settings.for_request(options),
         do: Request.async(name, inputs, settings)
  end

  @doc """
  Replaces the model of this node's server, which goes on serving while the caller loads the new one.

  Requests that it has accepted finish on the old model. If the new one does not load, nothing
  changes. The options are those of `CixP1.Graph.load/3`, by default the server's `:load`.
  """
  @spec replace(atom(), model(), keyword() | nil) :: CixP1.status()
  def replace(name, model, load_options \\ nil) when is_atom(name) do
    started = System.monotonic_time()

    with {:ok, server} <- Group.local(name),
         {context, usual_options} = Line.loading(server),
         {:ok, graph} <- Model.load(model, context, load_options || usual_options) do
      :ok = Line.replace(server, graph)
      Telemetry.emit([:replace], %{duration: System.monotonic_time() - started}, %{name: name})
    end
  end

  @doc """
  The descriptors and device of this node's present model, and how many requests run and wait. To
  decode a result, ask `run/3` for its own `:descriptors`.
  """
  @spec info(atom()) :: CixP1.result(info())
  def info(name) when is_atom(name) do
    with {:ok, server} <- Group.local(name), do: Line.info(server)
  end

  @doc "The connected nodes, this one included, that have a server of this name."
  @spec nodes(atom()) :: [node()]
  def nodes(name) when is_atom(name), do: name |> Group.all() |> Enum.map(&node/1) |> Enum.sort()
end
