defmodule CixP1.DevicesTest do
  # These set variables for the stand-in that tests/noe/README.md describes.
  use CixP1.Case, async: false

  @cix Path.expand("../noe/double.cix", __DIR__)
  @onnx Path.expand("../noe/double.onnx", __DIR__)
  # By libnoe's formulas, 0 stands for 12 / 16, and twice that is stored as 12 - 100.
  @zeros <<0::96>>
  @answer :binary.copy(<<-88>>, 12)

  setup_all do
    libraries = scratch_folder()
    {_output, 0} = System.cmd(Path.join(root(), "tests/noe/build.sh"), [libraries])
    %{libraries: libraries}
  end

  setup tags do
    folder = scratch_folder()
    library = Path.join(tags.libraries, "libnoe-#{tags[:version] || "3.1"}.so")
    System.put_env(%{"NPU_NOE_LIBRARY" => library, "NOE_STAND_IN_FOLDER" => folder})
    File.touch!(steering("calls"))

    on_exit(fn ->
      calls = File.read!(steering("calls"))
      Enum.each(~w(NPU_NOE_LIBRARY NOE_STAND_IN_FOLDER), &System.delete_env/1)
      refute calls =~ "misuse"
    end)
  end

  defp steering(name), do: Path.join(System.fetch_env!("NOE_STAND_IN_FOLDER"), name)

  defp set_fault(name, number \\ 0),
    do: File.write!(steering(name), Integer.to_string(number, 16))

  defp cix(options \\ []), do: ok!(Graph.load(context(), @cix, options))
  defp worker(graph), do: ok!(Graph.worker_pid(graph))
  defp alive?(pid), do: File.exists?("/proc/#{pid}")

  defp assert_runs(graph),
    do: assert(CixP1.run(graph, [@zeros], timeout_ms: 0) == {:ok, [@answer]})

  defp hang(start) do
    set_fault("hang")
    started = start.()
    eventually(fn -> not File.exists?(steering("hang")) end)
    started
  end

  defp classify do
    graph = cix(fallback: @onnx)
    {graph, CixP1.run(graph, %{image: f32(-4..7)}, quantize: true, as: :tensor, timeout_ms: 0)}
  end

  for version <- ~w(0.5 0.6 3.1) do
    describe "libnoe #{version}" do
      @describetag version: version

      test "runs a .cix, though jobs cannot be reused" do
        graph = cix()
        assert {graph.device, graph.fallback_reason} == {"noe", nil}

        assert ok!(Graph.input_descriptor(graph, 0)) ==
                 %{id: 7, name: "input_0", data_type: :s8, shape: [12], size: 12}
                 |> Map.merge(%{scale: 0.0625, zero_point: -12, real_type: :f32})
                 |> Map.merge(%{raw_scale: 16.0, raw_zero_point: 12})

        assert [%{device: "noe"}] = ok!(Graph.placement(graph))
        assert_error(CixP1.run(graph, [<<0>>]), "invalid input", ["12 bytes"])
        set_fault("break_reuse")
        for _run <- 1..3, do: assert_runs(graph)
      end

      test "the VM survives crashes, timeouts and hangs" do
        graph = cix(grace_ms: 50)

        for {signal, ending} <- [{11, "SIGSEGV"}, {6, "SIGABRT"}, {0, "status 7"}] do
          set_fault("crash", signal)
          assert_error(CixP1.run(graph, [@zeros], timeout_ms: 0), "device", [ending])
          assert_runs(graph)
        end

        set_fault("infer_status", 0x23)
        assert_error(CixP1.run(graph, [@zeros], timeout_ms: 0), "timeout", ["0x23"])
        File.rm!(steering("infer_status"))
        assert_runs(graph)

        stuck = worker(graph)
        run = hang(fn -> ok!(CixP1.async(graph, [@zeros], timeout_ms: 0)) end)
        assert_error(CixP1.run(graph, [@zeros], timeout_ms: 20), "timeout")
        assert_error(CixP1.await(run, 20), "timeout")
        assert_runs(graph)
        refute alive?(stuck)

        set_fault("crash_on_load")
        assert_error(Graph.load(context(), @cix), "device", ["SIGKILL", "while loading"])
      end

      test "one program gives the same result on the NPU and on its fallback" do
        scores = Tensor.new(f32([0, 0, 0, 0, 0, 2, 4, 6, 8, 10, 12, 14]), :f32, {1, 12})
        assert {%Graph{device: "noe"}, {:ok, [^scores]}} = classify()

        System.put_env("NPU_NOE_LIBRARY", steering("absent.so"))
        assert {%Graph{device: "cpu"} = graph, {:ok, [^scores]}} = classify()
        assert graph.fallback_reason =~ "libnoe is missing"
        assert ok!(Graph.info(graph)).fallback_reason == graph.fallback_reason
        assert_error(Graph.load(context(), @cix), "device", ["libnoe is missing", "fallback"])
      end
    end
  end

  test "a type without a name stays an integer, and a zero point may lie outside its type" do
    graph = "\dELFinput 0 20 2 1 0\noutput 1 0 2 1 0\noutput 2 2 2 2 3"
    model = <<byte_size(graph)::little-32, graph::binary>>
    graph = ok!(Graph.load_binary(context(), model, device: :noe))
    assert [%{data_type: 20, size: 2}] = ok!(Graph.input_descriptors(graph))
    assert [%{data_type: 0}, %{zero_point: -3} = scaled] = ok!(Graph.output_descriptors(graph))
    assert [<<2, 4>>, stored] = ok!(CixP1.run(graph, [<<1, 2>>], timeout_ms: 0))
    assert Tensor.to_list(Tensor.dequantize(stored, scaled)) == [3.0, 6.0]
  end

  test "a caller that dies in a hung call leaves the graph to the others" do
    graph = cix(grace_ms: 50)
    caller = hang(fn -> spawn(fn -> CixP1.run(graph, [@zeros], timeout_ms: 0) end) end)
    queued = for _run <- 1..4, do: ok!(CixP1.async(graph, [@zeros], timeout_ms: 0))
    Process.exit(caller, :kill)
    for run <- queued, do: assert(CixP1.await(run) == {:ok, [@answer]})
  end

  test "a worker can be killed by its id, and ends when its graph is collected" do
    task =
      Task.async(fn ->
        graph = load("block", isolated: true)
        {_output, 0} = System.cmd("sh", ["-c", "kill -9 #{worker(graph)}"])
        eventually(fn -> worker(graph) == nil end)
        run = fn -> CixP1.run(graph, [block_bytes("input")], timeout_ms: 0) end
        assert_error(run.(), "device", ["SIGKILL"])
        assert run.() == {:ok, [block_bytes("output")]}
        worker(graph)
      end)

    last = Task.await(task, :infinity)
    eventually(fn -> not alive?(last) end)
    assert %{isolated: false, worker_pid: nil} = ok!(Graph.info(load("block")))
  end

  test "check/2 tries a model, and names the step that fails" do
    check = ok!(CixP1.check(@cix, fallback: @onnx))
    assert check.passed and Enum.all?(check.steps, &match?(%{outcome: :passed, cause: nil}, &1))
    assert check.text =~ "libnoe 3.1"

    set_fault("infer_status", 0x14)
    assert %{passed: false, steps: steps} = ok!(CixP1.check(@cix))

    assert [%{name: :runs, cause: "the library" <> _}] =
             Enum.filter(steps, &(&1.outcome == :failed))

    assert_error(CixP1.check(@cix, colour: :red), "invalid argument", ["colour"])
  end

  test "devices/0 says why each is usable or not" do
    assert [cpu, noe, %{name: "delegate:" <> _path}, %{name: "ort:zhouyi"}] = ok!(CixP1.devices())
    assert %{name: "cpu", usable: true, isa: isa, cores: cores} = cpu
    assert isa in Context.isas() and cores >= 1
    assert %{name: "noe", usable: true, isa: nil, cores: nil, reason: "libnoe 3.1" <> _} = noe

    set_fault("init_status", 4)
    assert [_cpu, %{usable: false, reason: reason} | _others] = ok!(CixP1.devices())
    assert reason =~ "DEV_ABNORMAL"
  end
end
