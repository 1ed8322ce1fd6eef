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

  alias CixP1.{Context, Graph, Options, Telemetry, Vision}
  alias CixP1.Server.{Group, Line, Model, Request, Settings, Stream}

  @typedoc """
  A path, or a function that makes a new graph. That of a module gets the context before its own
  arguments. The server closes the graphs it replaces.
  """
  @type model ::
          String.t() | (Context.t() -> CixP1.result(Graph.t())) | {module(), atom(), list()}
  @type name :: atom() | {:global, term()} | {:via, module(), term()}
  @type server :: name() | pid()
  @type option ::
          {:name, name()}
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

  defguardp is_server(term)
            when is_atom(term) or is_pid(term) or
                   (tuple_size(term) == 2 and elem(term, 0) == :global) or
                   (tuple_size(term) == 3 and elem(term, 0) == :via and is_atom(elem(term, 1)))

  @doc """
  The child's id is its name, so one supervisor can hold several. Give each that has no name an id
  with `Supervisor.child_spec/2`.
  """
  @spec child_spec([option()]) :: Supervisor.child_spec()
  def child_spec(options) do
    name = if Keyword.keyword?(options), do: options[:name]
    %{id: {__MODULE__, name}, start: {__MODULE__, :start_link, [options]}}
  end

  @doc """
  Loads the model and starts its server.

    * `:name` - as for a `GenServer`. A server without one is called by its pid.
    * `:model` - a path, or a function from a context to `{:ok, graph}`, or an MFA of one. Required.
    * `:load` - the options of `CixP1.Graph.load/3`, for a path.
    * `:context` - a `CixP1.Context` to share, or the options for one of its own.
    * `:concurrency` - how many requests run at once. Default: 1.
    * `:queue` - how many more may wait; any others fail with `limit`. Default: 64. With `:newest`
      one waits, and fails with `cancelled` when a newer one arrives.
  """
  @spec start_link([option()]) :: GenServer.on_start()
  def start_link(options) do
    with {:ok, settings} <- Settings.for_server(options),
         do:
           GenServer.start_link(
             Line,
             settings,
             for(name <- List.wrap(settings.name), do: {:name, name})
           )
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
  @spec run(server() | Stream.t(), CixP1.inputs(), [run_option()]) :: CixP1.result(outputs())
  def run(server, inputs, options \\ []) when is_struct(server, Stream) or is_server(server) do
    with {:ok, settings} <- Settings.for_run(server, inputs, options),
         do: Request.run(server, settings)
  end

  @doc """
  Like `run/3`, but returns as soon as a server has accepted the request. The result arrives as one
  message, `{ref, result}`.
  """
  @spec async(server() | Stream.t(), CixP1.inputs(), [run_option()]) :: CixP1.result(reference())
  def async(server, inputs, options \\ []) when is_struct(server, Stream) or is_server(server) do
    with {:ok, settings} <- Settings.for_run(server, inputs, options),
         do: Request.async(server, settings)
  end

  @doc """
  Gives `CixP1.Vision.predict/3`'s answer from whichever model serves the request. It takes that
  function's options, and `:local`.
  """
  @spec predict(server(), Vision.picture(), keyword()) :: CixP1.result(Vision.prediction())
  def predict(server, frame, options \\ []) when is_server(server) and is_map(frame) do
    with {:ok, settings} <- Settings.for_predict(frame, options),
         do: Request.run(server, settings)
  end

  @doc "Like `predict/3`, with the result in a message as from `async/3`."
  @spec async_predict(server(), Vision.picture(), keyword()) :: CixP1.result(reference())
  def async_predict(server, frame, options \\ []) when is_server(server) and is_map(frame) do
    with {:ok, settings} <- Settings.for_predict(frame, options),
         do: Request.async(server, settings)
  end

  @doc """
  Cancels a request that `async/3` or `async_predict/3` made on this node.

  In the process that made it, this leaves no message. If another process cancels it, the maker gets
  a `cancelled` error unless the request had ended.
  """
  @spec cancel(reference()) :: :ok
  def cancel(ref) when is_reference(ref), do: Request.cancel(ref)

  @doc """
  Has a server keep recurrent state for the caller, as voice detection and trackers need. Give the
  stream to `run/3` or `async/3` in place of the server. Its requests run one at a time, in order.

  It stays on that server, this node's if there is one, and on the model that the server has now. It
  ends with `close_stream/1`, or when the caller exits. It takes `:quantize` for all its requests.
  """
  @spec open_stream(server(), quantize: boolean()) :: CixP1.result(Stream.t())
  def open_stream(server, options \\ []) when is_server(server) do
    with {:ok, _settings} <- Options.take(options, [:quantize]),
         {:ok, pid} <- Group.nearest(server),
         {:ok, ref} <- Line.open_stream(pid, options),
         do: {:ok, %Stream{server: pid, ref: ref}}
  end

  @doc """
  Returns a stream to its initial state, after the requests that came before. A stream needs that
  once a request was stopped midway, since its state has then missed a step.
  """
  @spec reset_stream(Stream.t()) :: CixP1.status()
  def reset_stream(%Stream{} = stream) do
    with {:ok, settings} <- Settings.for_run(stream, [], timeout_ms: :infinity),
         {:ok, []} <- Request.run(stream, %{settings | work: {:reset, nil, []}}),
         do: :ok
  end

  @doc "Ends a stream. Requests that the server has accepted still run."
  @spec close_stream(Stream.t()) :: :ok
  def close_stream(%Stream{server: server, ref: ref}) when is_pid(server),
    do: Line.close_stream(server, ref)

  @doc """
  Replaces the model of this node's server, which goes on serving while the caller loads the new one.

  Requests that it has accepted finish on the old model. If the new one does not load, nothing
  changes. The options are those of `CixP1.Graph.load/3`, by default the server's `:load`.
  """
  @spec replace(server(), model(), keyword() | nil) :: CixP1.status()
  def replace(server, model, load_options \\ nil) when is_server(server) do
    started = System.monotonic_time()
    metadata = %{name: server, caller: self()}

    Telemetry.span([:server, :replace], metadata, fn ->
      with {:ok, pid} <- Group.local(server),
           {context, usual_options} = Line.loading(pid),
           {:ok, graph} <- Model.load(model, context, load_options || usual_options) do
        :ok = Line.replace(pid, graph)
        Telemetry.emit([:server, :replace], Telemetry.since(started), metadata)
      end
    end)
  end

  @doc """
  The descriptors and device of this node's present model, and how many requests run and wait. To
  decode a result, ask `run/3` for its own `:descriptors`.
  """
  @spec info(server()) :: CixP1.result(info())
  def info(server) when is_server(server) do
    with {:ok, pid} <- Group.local(server), do: Line.info(pid)
  end

  @doc "The connected nodes, this one included, that have a server of this name."
  @spec nodes(server()) :: [node()]
  def nodes(server) when is_server(server),
    do: server |> Group.all() |> Enum.map(&node/1) |> Enum.sort()
end
