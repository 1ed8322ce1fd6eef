defmodule CixP1.OutlineTest do
  use CixP1.Case, async: true

  alias CixP1.{Onnx, Outline}

  test "has the graph's descriptors, its operators and the size of its weights" do
    graph = load("block")
    outline = ok!(Outline.read(graph.path))
    assert Outline.read_binary(File.read!(graph.path), context: context()) == {:ok, outline}
    assert {:ok, outline.inputs} == Graph.input_descriptors(graph)
    assert {:ok, outline.outputs} == Graph.output_descriptors(graph)
    assert hd(outline.operators) == %{index: 0, op: "CONV_2D", name: "expand"}
    assert Enum.map(outline.operators, & &1.op) == ~w(CONV_2D DEPTHWISE_CONV_2D CONV_2D ADD)
    assert outline.constant_size == 24 * (8 + 9 + 8) + 4 * (24 + 24 + 8)
    assert {outline.signature, outline.signatures} == {nil, []}
  end

  test "takes the options of a load" do
    assert %Outline{signature: "combine", signatures: ["affine", "combine"], inputs: [_, _]} =
             ok!(Outline.read(fixture("signatures.tflite"), signature: "combine"))

    assert_error(Outline.read(fixture("add.tflite"), colour: 1), "invalid argument", ["colour"])
    assert_error(Outline.read(fixture("absent.tflite")), "io")
  end

  test "describes a model that cannot run" do
    assert "MysteryOp" in Enum.map(
             ok!(Outline.read(fixture("unsupported.tflite"))).operators,
             & &1.op
           )

    nodes = [Onnx.operator("Tokenize", ["text"], ["y"])]
    model = Onnx.model(Onnx.graph(nodes, [Onnx.tensor("text", :string)], [Onnx.tensor("y")]))
    assert [%{name: "text", data_type: nil}] = ok!(Outline.read_binary(model)).inputs
  end
end
