defmodule CixP1.Server.Settings do
  @moduledoc false
  # Checks the options of a server, and of a request.

  alias CixP1.{Context, Options}

  @server [name: nil, model: nil, load: [], context: [], concurrency: 1, queue: 64]
  @request [:timeout_ms, :as, :quantize, :local, :descriptors, :prepared_for]

  @type server :: %{
          name: atom(),
          model: CixP1.Server.model(),
          load: keyword(),
          context: Context.t() | [Context.option()],
          concurrency: pos_integer(),
          queue: non_neg_integer() | :newest
        }
  @type request :: %{
          local: boolean(),
          timeout_ms: CixP1.timeout_ms(),
          run: [CixP1.Server.run_option()]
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

  @spec for_request(term()) :: CixP1.result(request())
  def for_request(options) do
    with {:ok, settings} <- Options.take(options, @request) do
      run = Keyword.delete(options, :local)
      {:ok, %{local: settings.local, timeout_ms: settings.timeout_ms, run: run}}
    end
  end

  defp check(:name, name) when is_atom(name) and name not in [nil, :undefined], do: :ok
  defp check(:context, context) when is_struct(context, Context) or is_list(context), do: :ok
  defp check(:concurrency, count) when is_integer(count) and count > 0, do: :ok
  defp check(:queue, size) when (is_integer(size) and size >= 0) or size == :newest, do: :ok
  defp check(key, value), do: Options.takes(key, wanted(key), value)

  defp wanted(:name), do: "an atom"
  defp wanted(:context), do: "a CixP1.Context or the options for one"
  defp wanted(:concurrency), do: "an integer from 1"
  defp wanted(:queue), do: "an integer from 0, or :newest"
end
