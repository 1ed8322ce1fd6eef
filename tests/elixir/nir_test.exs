defmodule CixP1.NIRTest do
  use CixP1.Case, async: true

  import CixP1.Samples, only: [counter: 0]
  import ExUnit.CaptureIO

  alias CixP1.NIR

  defp sample, do: Path.join(root(), "examples/nir_sample.nir")
  defp scratch_file, do: Path.join(scratch_folder(), "graph.nir")

  test "a file is plain data, with an absent field left absent" do
    nir = ok!(NIR.read(sample()))
    assert {nir.version, nir.metadata["title"]} == {"1.0.7", "A sample"}
    assert hd(nir.edges) == {"input", "fc1"}
    assert {_path, lif} = List.keyfind(NIR.walk(nir), "hidden/lif", 0)
    assert lif.type == "LIF"
    assert lif.fields["r"] == Tensor.from_list(List.duplicate(4, 10), :f32)
    refute is_map_key(lif.fields, "v_reset")
    assert NIR.read_binary(File.read!(sample())) == {:ok, nir}
  end

  test "edits and bare values are saved, and equality compares bits" do
    path = scratch_file()
    metadata = %{"names" => ["a", "b"], "more" => %{"flag" => true, "table" => [[1.0, :nan]]}}
    nir = %{counter() | metadata: metadata, version: nil}
    assert NIR.write(path, nir) == :ok

    read = ok!(NIR.read(path))
    assert NIR.equal?(read, nir)
    refute NIR.equal?(read, put_in(nir.nodes["n"].fields["r"], 1.0))
    assert {read.version, read.metadata["names"]} == {nil, ["a", "b"]}
    assert read.metadata["more"]["table"] == Tensor.from_list([[1.0, :nan]], :f64)
    assert read.metadata["more"]["flag"] == Tensor.from_list(true, :pred)
  end

  test "validation refuses what preservation writes, and a refusal leaves the old file" do
    path = scratch_file()
    File.write!(path, "old")
    dangling = %{counter() | edges: [{"in", "gone"}]}
    assert_error(NIR.write(path, dangling), "invalid model", [~s("gone" is missing)])

    for metadata <- [
          %{"a/b" => 1},
          %{"a" => <<0>>},
          %{"a" => self()},
          %{a: 1},
          %{"a" => [[1], 2]}
        ] do
      result = NIR.write(path, %{counter() | metadata: metadata}, validate: false)
      assert_error(result, "invalid argument")
    end

    for {spoilt, role} <- [
          {%NIR{nodes: []}, "nodes"},
          {%NIR{edges: %{}}, "edges"},
          {%NIR{fields: 1}, "fields"}
        ],
        do: assert_error(NIR.write(path, spoilt), "invalid argument", [role])

    assert_error(NIR.write(path, dangling, check: false), "invalid argument", [":validate"])
    assert File.read!(path) == "old"
    assert NIR.write(path, dangling, validate: false) == :ok
    assert NIR.equal?(ok!(NIR.read(path)), dangling)
  end

  test "bad files are errors" do
    assert_error(NIR.read(scratch_file()), "io")
    assert_error(NIR.read(sample(), memory_limit: 100), "limit", ["memory_limit"])
    file = File.read!(sample())
    assert_error(NIR.read_binary(binary_part(file, 0, 5000)), "invalid model", ["damaged"])
  end

  test "a graph runs in chunks, from a file or from memory, on spikes of any whole type" do
    path = scratch_file()
    :ok = NIR.write(path, counter())
    options = [dt: 1.0e-4, reset: :subtract, outputs: ["out", "n:v"]]

    for loaded <- [Graph.load(context(), path, options), NIR.load(context(), counter(), options)] do
      job = ok!(Job.new(ok!(loaded)))

      for {type, voltages} <- [pred: [[1.0], [2.0]], u8: [[0.5], [1.5]], f32: [[2.5], [1.0]]] do
        :ok = Job.load_input(job, "in", Tensor.from_list([[1], [1]], type))
        :ok = Job.infer(job)
        assert Tensor.to_list(ok!(Job.get_output(job, 1, as: :tensor))) == voltages
      end
    end
  end

  @tag skip: skip_without_shared_data()
  test "real files round-trip" do
    path = scratch_file()

    for name <- ~w(synthetic_all_nodes_gzip demo_braille_checkpoint nirviz_srnn_vreset) do
      nir = ok!(NIR.read(shared("nir/#{name}.nir")))
      assert NIR.write(path, nir) == :ok
      assert NIR.read(path) == {:ok, nir}
    end
  end

  test "the example shows nested parameters and verifies its copy" do
    arguments = System.argv()
    on_exit(fn -> System.argv(arguments) end)
    System.argv([])
    shown = capture_io(fn -> Code.eval_file(Path.join(root(), "examples/nir_inspect.exs")) end)
    assert shown =~ "    r: f32[10] 4.0 4.0 4.0 4.0 4.0 4.0 4.0 4.0 ...\n"
    assert shown =~ "    v_reset: absent\n"
    assert shown =~ "Saved and verified"
  end
end
