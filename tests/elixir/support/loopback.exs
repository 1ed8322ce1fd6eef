{:module, _name, beam, _value} =
  defmodule CixP1.Loopback do
    @moduledoc """
    Real nodes that listen on 127.0.0.1 alone. The test drives them through their standard input,
    and is no node itself. They publish their ports as files, through this module, so no epmd starts.
    """

    @doc "Starts a node with the application. Nodes that share a folder can connect."
    def start(name, folder, cookie) do
      File.write!(Path.join(folder, "#{__MODULE__}.beam"), :persistent_term.get(__MODULE__))
      paths = [folder | for(app <- [:elixir, :cix_p1_tpu], do: Application.app_dir(app, "ebin"))]

      args =
        ~w(+S 2 +sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false -epmd_module #{__MODULE__}
           -setcookie #{cookie} -kernel inet_dist_use_interface {127,0,0,1} logger_level error) ++
          ["-pa" | paths]

      {:ok, peer, node} =
        :peer.start_link(%{
          name: name,
          host: ~c"127.0.0.1",
          longnames: true,
          connection: :standard_io,
          wait_boot: 100_000,
          args: Enum.map(args, &to_charlist/1),
          env: [{~c"PORTS_FOLDER", to_charlist(folder)}]
        })

      {:ok, _started} =
        :peer.call(peer, :application, :ensure_all_started, [:cix_p1_tpu], :infinity)

      %{peer: peer, node: node}
    end

    def call(%{peer: peer}, module, function, args),
      do: :peer.call(peer, module, function, args, :infinity)

    @doc "On a node: starts a server that outlives the call."
    def serve(options) do
      {:ok, server} = CixP1.Server.start_link(options)
      Process.unlink(server)
    end

    @doc "On a node: sends a request from a new process, which keeps the result for `result/1`."
    def request(name, inputs, options) do
      parent = self()

      caller =
        spawn(fn ->
          {:ok, ref} = CixP1.Server.async(name, inputs, options)
          send(parent, self())
          receive do: ({:result, asker} -> receive(do: ({^ref, result} -> send(asker, result))))
        end)

      monitor = Process.monitor(caller)

      receive do
        ^caller -> caller
        {:DOWN, ^monitor, :process, _caller, reason} -> exit(reason)
      end
    end

    def result(caller) do
      send(caller, {:result, self()})
      receive do: (result -> result)
    end

    @doc "A model that returns its input, an f32[1]."
    def copier(context) do
      {:ok, builder} = CixP1.Builder.new()
      {:ok, x} = CixP1.Builder.input(builder, CixP1.Typespec.tensor(:f32, {1}))
      {:ok, y} = CixP1.Builder.op(builder, :transpose, [x], permutation: [0])
      CixP1.Builder.build(builder, context, [y])
    end

    # What the distribution asks of an epmd module.
    def start_link, do: :ignore
    def listen_port_please(_name, _host), do: {:ok, 0}
    def address_please(_name, _host, _family), do: {:ok, {127, 0, 0, 1}}
    def names(_host), do: {:error, :address}

    def register_node(name, port, _family),
      do: {:file.write_file(port_file(name), :erlang.term_to_binary(port), [:raw]), 1}

    def port_please(name, _address) do
      {:ok, port} = :file.read_file(port_file(name))
      {:port, :erlang.binary_to_term(port), 6}
    end

    defp port_file(name), do: :filename.join(:os.getenv(~c"PORTS_FOLDER"), name)
  end

:persistent_term.put(CixP1.Loopback, beam)
