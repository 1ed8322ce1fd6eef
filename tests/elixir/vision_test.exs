defmodule CixP1.VisionTest do
  # The example reads System.argv/0.
  use CixP1.Case, async: false

  import ExUnit.CaptureIO

  alias CixP1.Vision

  @red_and_blue %{data: <<255, 0, 0, 0, 0, 255>>, width: 2, height: 1}

  defp model(name), do: shared("models/#{name}/model.tflite")

  # A BMP file holds rows of BGR from the bottom up, each padded to four bytes.
  defp portrait do
    <<"BM", _::64, start::little-32, _::32, width::little-32, height::little-32, _::binary>> =
      file = File.read!(shared("inputs/grace_hopper.bmp"))

    stride = div(3 * width + 3, 4) * 4
    rows = for row <- (height - 1)..0//-1, do: binary_part(file, start + row * stride, stride)
    %{data: IO.iodata_to_binary(rows), width: width, height: height, stride: stride, format: :bgr}
  end

  defp run_example(model, labels, pixels, width, height) do
    arguments = System.argv()
    on_exit(fn -> System.argv(arguments) end)
    frame = Path.join(scratch_folder(), "frame.rgb")
    File.write!(frame, pixels)
    System.argv([model, labels, frame, "#{width}", "#{height}"])
    capture_io(fn -> Code.eval_file(Path.join(root(), "examples/label_frame.exs")) end)
  end

  test "the example names a digit in at most ten lines" do
    labels = Path.join(scratch_folder(), "labels.txt")
    File.write!(labels, Enum.join(~w(zero one two three four five six seven eight nine), "\r\n"))
    pixels = for level <- digit_pixels(3), into: <<>>, do: <<level, level, level>>
    assert run_example(digits_model(), labels, pixels, 8, 8) =~ ~r/^three \(\d+%\)/
    assert Enum.count(File.stream!(Path.join(root(), "examples/label_frame.exs"))) <= 10
  end

  @tag skip: skip_without_shared_data()
  test "the example names a photograph with both MobileNetV2 files" do
    %{width: width, height: height} = frame = portrait()
    {rgb, _} = ok!(Vision.prepare(frame, %{data_type: :u8, shape: [nil, nil, 3]}))
    labels = shared("inputs/imagenet_labels.txt")

    for name <- ["mobilenet_v2_1.0_224_uint8_toco", "mobilenet_v2_1.0_224_int8_perchannel"] do
      assert run_example(model(name), labels, rgb.data, width, height) =~ ~r/^military uniform/
    end
  end

  @tag skip: skip_without_shared_data()
  test "SSD finds the person, by the labels in its own file" do
    path = model("ssd_mobilenet_v1_coco_uint8_postprocess")
    graph = ok!(Graph.load(context(), path))
    assert {:ok, %{labels: labels, mean: [127.5], std: [127.5]}} = Vision.metadata(path)
    assert Vision.metadata_binary(File.read!(path)) == Vision.metadata(path)
    {tensor, transform} = ok!(Vision.prepare(portrait(), graph))

    for as <- [:binary, :tensor] do
      outputs = ok!(CixP1.run(graph, [tensor], as: as, timeout_ms: :infinity))
      found = ok!(Vision.detect(outputs, graph, transform, labels: labels))
      assert %{box: {left, top, right, bottom}} = Enum.find(found, &(&1.label == "person"))
      assert left < 60 and top < 60 and right > 450 and bottom > 550
    end

    assert_error(Vision.top_k(<<>>, graph), "invalid argument", ["4 outputs"])
  end

  # Black, with a red patch in its top left quarter, which segmenter.onnx finds.
  defp red_patch do
    data =
      for y <- 0..127,
          x <- 0..127,
          into: <<>>,
          do: <<if(y < 48 and x < 64, do: 255, else: 0), 0, 0>>

    %{data: data, width: 128, height: 128}
  end

  test "a frame becomes labelled masks, in one call or in three, in a worker or not" do
    for isolated <- [false, true] do
      graph = ok!(Graph.load(context(), fixture("segmenter.onnx"), isolated: isolated))
      prediction = ok!(Vision.predict(graph, red_patch()))
      assert %{task: :segment, classes: [], class_map: nil, detections: [found]} = prediction
      assert %{label: "red", box: {_, _, 64.0, 64.0}, mask: %{left: 0, top: 0} = mask} = found
      assert mask.pixels.typespec == Typespec.tensor(:u8, {64, 64})
      assert mask.area == Enum.sum(:binary.bin_to_list(mask.pixels.data))
      assert_in_delta mask.area, 48 * 64, 16

      {tensor, transform} = ok!(Vision.prepare(red_patch(), graph))
      outputs = ok!(CixP1.run(graph, [tensor]))
      assert Vision.decode(outputs, graph, transform) == {:ok, prediction}
      assert Vision.detect(outputs, graph, [transform]) == {:ok, [[found]]}
    end
  end

  test "a detection is a region, and a list of frames is a batch" do
    graph = ok!(Graph.load(context(), fixture("segmenter.onnx")))
    %{detections: [found]} = ok!(Vision.predict(graph, red_patch()))
    input = %{data_type: :u8, shape: [nil, 1, 1, 3]}
    regions = [region: %{found | box: {8, 8, 16, 16}}, region: {100, 100, 110, 110, 0.5}]
    {tensor, [_, turned]} = ok!(Vision.prepare([red_patch(), red_patch()], input, regions))
    assert {tensor.data, turned.angle} == {<<255, 0, 0, 0, 0, 0>>, 0.5}

    turned = ok!(Vision.predict(graph, red_patch(), angle: :math.pi() / 2, labels: ~w(a b)))
    assert [%{label: "a", angle: angle, mask: %{area: area}}] = turned.detections
    assert_in_delta angle, :math.pi() / 2, 1.0e-6
    assert_in_delta area, found.mask.area, 16
  end

  test "a graph and its outline tell what is known of the model" do
    path = fixture("segmenter.onnx")
    model = ok!(Vision.describe(ok!(Graph.load(context(), path))))
    assert %{task: :segment, head: "yolov8", labels: ["red", "blue"], reason: nil} = model
    assert %{name: "fit", value: "letterbox", source: "Ultralytics' metadata"} in model.facts
    assert Vision.describe(ok!(CixP1.Outline.read(path))) == {:ok, model}

    floats = %{data_type: :f32, shape: [1, 2, 2, 3]}
    assert_error(Vision.prepare(@red_and_blue, floats), "invalid argument", [~s("scaling")])
    assert {:ok, _} = Vision.prepare(@red_and_blue, floats, scaling: "-1..1")
  end

  @tag skip: skip_without_shared_data()
  test "each task has its own kind of answer" do
    predict =
      &ok!(Vision.predict(ok!(Graph.load(context(), &1)), portrait(), timeout_ms: :infinity))

    assert [%{keypoints: [{x, y, _} | _]}] = predict.(model("movenet_lightning_int8")).detections
    assert abs(x - 265) < 20 and abs(y - 225) < 20

    semantic = predict.(shared("vision/deeplabv3_with_labels.tflite"))

    assert semantic.class_map.typespec ==
             Typespec.tensor(:s16, {portrait().height, portrait().width})

    assert "person" in Enum.map(semantic.segments, & &1.label)

    assert %{task: :embed, embedding: vector} =
             predict.(shared("vision/mobilenet_embedding.tflite"))

    assert vector.typespec == Typespec.tensor(:f32, {1024})
  end

  test "a letterbox is normalized and laid out by channel" do
    input = %{data_type: :f32, shape: [nil, 3, 3, 2]}
    options = [fit: :letterbox, pad: 0, mean: [0, 51, 0], std: 51]
    assert {:ok, {tensor, transform}} = Vision.prepare(@red_and_blue, input, options)
    assert tensor.typespec == Typespec.tensor(:f32, {1, 3, 3, 2})

    assert floats(tensor.data) ==
             [0, 0, 5, 0, 0, 0] ++ List.duplicate(-1, 6) ++ [0, 0, 0, 5, 0, 0]

    assert %{scale_x: 1.0, offset_y: 1.0, width: 2, tensor_height: 3} = transform
  end

  test "every instruction set gives the same bytes, from a binary that starts anywhere" do
    :rand.seed(:exsss, 1)
    data = :rand.bytes(200 * 150)
    <<_::3, shifted::binary-size(30_000), _::5>> = <<0::3, data::binary, 0::5>>
    frame = %{data: data, width: 200, height: 100, format: :nv12, color: :bt709}
    input = %{data_type: :s8, shape: [1, 70, 50, 3]}
    expected = ok!(Vision.prepare(frame, input))

    for isa <- Context.isas() do
      options = [context: context(isa: isa)]
      assert Vision.prepare(%{frame | data: shifted}, input, options) == {:ok, expected}
    end
  end

  test "top-k reads quantized bytes" do
    output = %{data_type: :s8, shape: [nil, 3], scale: 0.25, zero_point: -1}
    labels = ok!(Vision.labels_binary("\uFEFFbackground\nant\nbee\ncafé\n"))

    assert Vision.top_k(<<0, -1, 2>>, output, k: 2, labels: labels) ==
             {:ok,
              [%{index: 2, score: 0.75, label: "café"}, %{index: 0, score: 0.25, label: "ant"}]}

    assert [%{label: nil}, _, _] = ok!(Vision.top_k(<<0, -1, 2>>, output, k: 2 ** 60))
  end

  test "boxes are suppressed and mapped to the picture" do
    frame = %{data: <<0::size(200 * 100 * 8)>>, width: 200, height: 100, format: :gray}
    input = %{data_type: :u8, shape: [1, 100, 100, 3]}
    {_, transform} = ok!(Vision.prepare(frame, input, fit: :letterbox))
    yolo = [f32([50, 50, 20, 10, 0.75] ++ [51, 50, 20, 10, 0.5])]
    described = [%{data_type: :f32, shape: [1, nil, 5]}]

    assert Vision.detect(yolo, described, transform, layout: :anchors_first) ==
             {:ok, [%{index: 0, score: 0.75, label: nil, box: {80.0, 40.0, 120.0, 60.0}}]}

    ssd = [f32([0, 0, 0, 0]), f32([0, 0, 1])]
    described = [%{data_type: :f32, shape: [1, 1, 4]}, %{data_type: :f32, shape: [1, 1, 3]}]

    assert {:ok, [%{index: 1, box: {50.0, 25.0, 150.0, 75.0}}]} =
             Vision.detect(ssd, described, transform, anchors: [{0.5, 0.5, 0.25, 0.5}])
  end

  test "mistakes are named" do
    input = %{data_type: :u8, shape: [1, 2, 2, 3]}
    prepare = &Vision.prepare(Map.merge(@red_and_blue, &1), input, &2)
    assert_error(prepare.(%{height: 2}, []), "invalid input", ["12 bytes, got 6"])
    assert_error(prepare.(%{format: :jpeg}, []), "invalid argument", ["nv12", "jpeg"])
    assert_error(prepare.(%{fromat: :bgr}, []), "invalid argument", [":fromat"])
    assert_error(prepare.(%{}, fit: :zoom), "invalid argument", ["letterbox", "zoom"])
    assert_error(Vision.labels(fixture("absent.txt")), "io", ["absent.txt"])
    assert_error(Vision.labels(digits_model()), "invalid input", ["no labels"])
    assert_error(Vision.labels_binary(<<255, 254, ?a, 0>>), "invalid input", ["UTF-16"])
    assert_raise ArgumentError, ~r/:width/, fn -> Vision.prepare(%{data: ""}, input) end
  end
end
