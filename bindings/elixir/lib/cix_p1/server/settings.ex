defmodule CixP1.Server.Settings do
  @moduledoc false
  # Checks the options of a server, and of a request.

  alias CixP1.{Context, Errors, Inputs, Options, Server}

  @server [name: nil, model: nil, load: [], context: [], concurrency: 1, queue: 64]
  @request [:timeout_ms, :as, :quantize, :local, :descriptors, :prepared_for]

  @type server :: %{
          name: Server.name() | nil,
          model: CixP1.Server.model(),
          load: keyword(),
          context: Context.t() | [Context.option()],
          concurrency: pos_integer(),
          queue: non_neg_integer() | :newest
        }
  @type request :: %{
          local: boolean(),
          timeout_ms: CixP1.timeout_ms(),
          as: atom(),
          vectorized_axes: keyword(),
          work: Server.Model.work()
        }

  @spec for_server(term()) :: CixP1.result(server())
  def for_server(options) do
    with :ok <- Options.only(options, Keyword.keys(@server)),
         settings =
           Map.new(@server, fn {key, usual} -> {key, Keyword.get(options, key, usual)} end),
         :ok <- check(:name, settings.name),
         :ok <- check(:context, settings.context),
         :ok <- check(:concurrency, settings.concurrency),
         :ok <- check(:queue, settings.queue),
         do: {:ok, settings}
  end

  @spec for_run(Server.server() | Server.Stream.t(), term(), term()) :: CixP1.result(request())
  def for_run(server, inputs, options) do
    allowed = if is_struct(server), do: @request -- [:quantize], else: @request

    with :ok <- check_stream(server),
         {:ok, axes} <- Inputs.vectorized_axes(inputs),
         {:ok, settings} <- Options.take(options, allowed) do
      work = {:run, Inputs.from_nx(inputs), for_server_side(options)}
      {:ok, request(settings, work, axes)}
    end
  end

  @spec for_predict(term(), term()) :: CixP1.result(request())
  def for_predict(frame, options) do
    with {:ok, {settings, _others}} <- Options.pop(options, [:timeout_ms, :as, :local]),
         do:
           {:ok,
            request(settings, {:predict, Inputs.from_nx(frame), for_server_side(options)}, [])}
  end

  defp request(settings, work, axes),
    do:
      settings
      |> Map.take([:local, :timeout_ms, :as])
      |> Map.merge(%{work: work, vectorized_axes: axes})

  # Only the caller's node needs Nx.
  defp for_server_side(options) do
    for {key, value} <- options,
        key != :local,
        do: if({key, value} == {:as, :nx}, do: {:as, :tensor}, else: {key, value})
  end

  defp check_stream(%Server.Stream{server: server, ref: ref} = stream)
       when not (is_pid(server) and is_reference(ref)),
       do: Errors.invalid_argument("#{Errors.brief(stream)} is no stream")

  defp check_stream(_server), do: :ok

  defp check(:name, name) when is_atom(name) and name != :undefined, do: :ok
  defp check(:name, {:global, _term}), do: :ok
  defp check(:name, {:via, module, _term}) when is_atom(module), do: :ok
  defp check(:context, context) when is_struct(context, Context) or is_list(context), do: :ok
  defp check(:concurrency, count) when is_integer(count) and count > 0, do: :ok
  defp check(:queue, size) when (is_integer(size) and size >= 0) or size == :newest, do: :ok
  defp check(key, value), do: Options.takes(key, wanted(key), value)

  defp wanted(:name), do: "an atom, {:global, term} or {:via, module, term}"
  defp wanted(:context), do: "a CixP1.Context or the options for one"
  defp wanted(:concurrency), do: "an integer from 1"
  defp wanted(:queue), do: "an integer from 0, or :newest"
end
