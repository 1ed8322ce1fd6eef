defmodule CixP1.Vision do
  @moduledoc """
  From a camera's frame to a model's answer: classes, boxes, masks, keypoints or an embedding.

      frame = %{data: pixels, width: 1920, height: 1080, format: :nv12}
      {:ok, %{detections: detections}} = Vision.predict(graph, frame)

  `prepare/3`, `CixP1.run/3` and `decode/4` are its three steps. An option that is left out takes
  what is known of the model, which `describe/1` shows. Answers are in the frame's pixels, and angles
  are in radians, clockwise.

  Where a call needs descriptors, a graph stands for its own. Each call runs on a dirty scheduler.
  Image files are for the caller to decode.

  A frame may be an Nx tensor of `u8[height][width][channels]`, in RGB, RGBA or gray, and outputs may
  be Nx tensors. With `as: :nx`, the tensors in a result are Nx's too.
  """

  alias CixP1.{Context, Errors, Graph, Inputs, Nif, Options, Outline, Outputs, Tensor}

  @typedoc """
  `format` is `:rgb` by default, and alpha is ignored. `stride` is the bytes from one row to the
  next, and `chroma_offset` where the second plane starts; by default nothing is padded. `color` is
  for YUV, and `:bt601` by default.
  """
  @type frame :: %{
          :data => binary(),
          :width => pos_integer(),
          :height => pos_integer(),
          optional(:format) =>
            :rgb | :bgr | :rgba | :bgra | :gray | :nv12 | :nv21 | :i420 | :yuyv | :uyvy,
          optional(:stride) => non_neg_integer(),
          optional(:chroma_offset) => non_neg_integer(),
          optional(:color) => :bt601 | :bt709 | :bt601_full | :bt709_full
        }

  @typedoc """
  A place in the picture is at `x * scale_x + offset_x` in the tensor, and likewise for y. With an
  `angle`, the picture is first turned back by it, about its top left corner. `bars` are the tensor's
  pixels left of a region, above it, right of it and below it.
  """
  @type transform :: %{
          :width => pos_integer(),
          :height => pos_integer(),
          :tensor_width => pos_integer(),
          :tensor_height => pos_integer(),
          :scale_x => float(),
          :scale_y => float(),
          :offset_x => float(),
          :offset_y => float(),
          optional(:angle) => float(),
          optional(:bars) => [non_neg_integer()]
        }

  @type picture :: frame() | Tensor.t() | CixP1.Nx.nx_tensor()

  @type class :: %{index: non_neg_integer(), score: Tensor.real(), label: String.t() | nil}

  @typedoc "`pixels` are 1 or 0, and cover only the object's box, from `left` and `top`."
  @type mask :: %{left: integer(), top: integer(), pixels: Tensor.t(), area: pos_integer()}

  @typedoc "With an `angle`, the box is turned by it about its centre."
  @type detection :: %{
          :index => non_neg_integer(),
          :score => Tensor.real(),
          :label => String.t() | nil,
          :box => {left :: float(), top :: float(), right :: float(), bottom :: float()},
          optional(:keypoints) => [{x :: Tensor.real(), y :: Tensor.real(), Tensor.real()}],
          optional(:angle) => float(),
          optional(:mask) => mask()
        }

  @type task :: :classify | :embed | :detect | :segment | :pose | :oriented | :semantic

  @typedoc """
  What the task does not give is `[]` or `nil`. `class_map` has an `:s16` for each of the picture's
  pixels, which is -1 outside what the model saw, and `segments` are its classes, largest first.
  """
  @type prediction :: %{
          task: task(),
          classes: [class()],
          detections: [detection()],
          embedding: Tensor.t() | nil,
          class_map: Tensor.t() | nil,
          segments: [%{index: non_neg_integer(), label: String.t() | nil, area: pos_integer()}]
        }

  @type fact :: %{name: String.t(), value: String.t(), source: String.t()}

  @typedoc "`reason` says why there is no `task`, and `problem` what was wrong with the metadata."
  @type model :: %{
          task: task() | nil,
          head: String.t() | nil,
          labels: [String.t()],
          facts: [fact()],
          reason: String.t() | nil,
          problem: String.t() | nil
        }

  @type metadata :: %{labels: [String.t()], mean: [float()] | nil, std: [float()] | nil}

  @frame_keys [:data, :width, :height, :format, :stride, :chroma_offset, :color]

  @formats %{1 => "gray", 3 => "rgb", 4 => "rgba"}
  @tasks ~w(classify embed detect segment pose oriented semantic)a

  @doc """
  Prepares a frame, runs the graph and decodes its answer. It takes the options of `prepare/3` and
  `decode/4`, and `:timeout_ms` as `CixP1.run/3` does.
  """
  @spec predict(Graph.t(), picture(), keyword()) :: CixP1.result(prediction())
  def predict(%Graph{} = graph, frame, options \\ []) when is_map(frame) do
    with {:ok, frame} <- spell_out(frame),
         {:ok, {own, options}} <- Options.split(options, [:labels, :anchors]),
         {:ok, {settings, options}} <- Options.pop(options, [:timeout_ms, :as]),
         {:ok, encoded} <- encode_with_regions(options),
         {:ok, info} <- Graph.info(graph) do
      timeout_ns = Options.nanoseconds(settings.timeout_ms)

      request = %{
        frame: frame,
        labels: own[:labels],
        anchors: own[:anchors],
        timeout_ns: timeout_ns
      }

      predict =
        if info.isolated or info.device != "cpu",
          do: &Nif.vision_predict_on_device/3,
          else: &Nif.vision_predict/3

      Outputs.present(predict.(graph.resource, request, encoded), settings.as)
    end
  end

  @doc """
  Resizes a frame to the tensor that `input` describes, ready for `CixP1.run/3`. A list of frames
  makes a batch, and gives a list of transforms.

    * `:fit` - `:stretch`, `:crop` for the middle, `:letterbox` or `:letterbox_top_left`.
    * `:pad` - the level of a letterbox's bars, and of what lies outside the frame. Default: 114.
    * `:scaling` - `"0..1"`, `"-1..1"`, `"0..255"`, `:imagenet` or `:caffe`. A float input needs this
      or the next two, unless its scaling is known.
    * `:mean`, `:std` - an element's real value is `(level - mean) / std`, for levels from 0 to 255.
      Each is a number, or a list of one for each channel.
    * `:order` - of the tensor's channels: `:rgb` or `:bgr`.
    * `:layout` - `:nhwc` or `:nchw`. Default: whichever the shape has.
    * `:size` - `{width, height}`, for an input that leaves them dynamic.
    * `:antialias` - whether shrinking averages all the pixels.
    * `:region` - a detection, or `{left, top, right, bottom}` and perhaps an angle. For a batch,
      repeat the option for each frame.
    * `:angle`, `:padding` - turn the region, and add a share of its size on each side.
    * `:head` - prepares as for this family of models.
    * `:context` - whose threads and instruction set to use. Default: one that the VM shares.
  """
  @spec prepare(picture() | [picture()], Graph.descriptor() | Graph.t(), keyword()) ::
          CixP1.result({Tensor.t(), transform() | [transform()]})
  def prepare(frame, input, options \\ [])

  def prepare(frame, input, options) when is_map(frame) do
    case prepare([frame], input, options) do
      {:ok, {tensor, [transform]}} ->
        {:ok, {tensor, transform}}

      {:error, "invalid" <> _ = message} when is_struct(frame, Nx.Tensor) ->
        {:error,
         message <> ". An Nx.Tensor that you prepare yourself can go straight to CixP1.run/3"}

      {:error, message} ->
        {:error, message}
    end
  end

  def prepare(frames, input, options) when length(frames) >= 0 do
    with {:ok, frames} <- collect(frames, &spell_out/1),
         {:ok, input} <- only(input, &Graph.input_descriptors/1, "inputs"),
         {:ok, {context, options}} <- Context.pop_option(options),
         {:ok, {settings, options}} <- Options.pop(options, [:as]),
         {:ok, encoded} <- encode_with_regions(options),
         do:
           Outputs.present(
             Nif.vision_prepare(context.resource, frames, input, encoded),
             settings.as
           )
  end

  @doc """
  A model's answer, whatever its task. It takes all of a run's outputs, their descriptors, and the
  transform from `prepare/3`. A batch's list of transforms gives a list of answers.

    * `:labels` - a list, such as `labels/1` gives, in place of the model's own.
    * `:k` - how many classes. Default: 5.
    * `:threshold` - the lowest score of an object. Default: that of the model's makers.
    * `:iou` - an object is dropped if it overlaps a better one by more than this.
    * `:agnostic` - if `true`, objects of different classes suppress each other too.
    * `:limit` - the most objects. Default: 300.
    * `:masks` - `false` saves their time.
    * `:anchors` - for an SSD with no post-processing: each as `{y, x, height, width}`, from 0 to 1.
    * `:head`, `:task` and the others in the manual - for a model that is not recognized.
  """
  @spec decode(
          [CixP1.input()],
          [Graph.descriptor()] | Graph.t(),
          transform() | [transform()],
          keyword()
        ) ::
          CixP1.result(prediction() | [prediction()])
  def decode(outputs, descriptors, transform, options \\ [])

  def decode(outputs, %Graph{} = graph, transform, options) do
    with {:ok, descriptors} <- Graph.output_descriptors(graph),
         do: decode(outputs, descriptors, transform, options)
  end

  def decode(outputs, descriptors, transforms, options) when length(transforms) >= 0 do
    collect(Enum.with_index(transforms), fn {transform, index} ->
      decode_one(outputs, descriptors, transform, [{:sample, index} | options])
    end)
  end

  def decode(outputs, descriptors, transform, options),
    do: decode_one(outputs, descriptors, transform, options)

  @doc """
  The best classes in an output, best first.

    * `:k` - how many. Default: 5.
    * `:labels` - a list, such as `labels/1` gives, in place of the model's own.
    * `:activation` - `:none`, `:softmax` or `:sigmoid`. Default: `:auto`, which is what the model's
      last layer calls for. If neither that nor a quantized range tells, several values get a
      softmax unless they lie from 0 to 1, and a lone value is refused.
    * `:sample` - which of a batch.
  """
  @spec top_k(CixP1.input(), Graph.descriptor() | Graph.t(), keyword()) :: CixP1.result([class()])
  def top_k(output, descriptor, options \\ []) do
    with {:ok, descriptor} <- only(descriptor, &Graph.output_descriptors/1, "outputs"),
         {:ok, {own, options}} <- Options.split(options, [:k, :labels]),
         {:ok, encoded} <- Options.Native.encode(options) do
      Nif.vision_top_k(decoding([output], [descriptor], own), own[:k] || 5, encoded)
    end
  end

  @doc """
  The `detections` that `decode/4` gives, with its options, though the `:limit` is 100. Any other
  answer is an error.
  """
  @spec detect(
          [CixP1.input()],
          [Graph.descriptor()] | Graph.t(),
          transform() | [transform()],
          keyword()
        ) ::
          CixP1.result([detection()] | [[detection()]])
  def detect(outputs, descriptors, transform, options \\ []) do
    with {:ok, {own, options}} <- Options.split(options, [:limit]),
         options = [{:limit, own[:limit] || 100} | options],
         {:ok, answer} <- decode(outputs, descriptors, transform, options) do
      if is_list(answer), do: collect(answer, &detections/1), else: detections(answer)
    end
  end

  @doc "What the metadata and the structure of a graph or an outline tell, and where each was found."
  @spec describe(Graph.t() | Outline.t()) :: CixP1.result(model())
  def describe(%Graph{} = graph) do
    with {:ok, inputs} <- Graph.input_descriptors(graph), do: describe_inputs(inputs)
  end

  def describe(%Outline{inputs: inputs}), do: describe_inputs(inputs)

  @doc """
  The labels in a UTF-8 file of lines, CSV or JSON, or in a model that has some. The calls that take
  them line them up with the model's classes.
  """
  @spec labels(String.t()) :: CixP1.result([String.t()])
  def labels(path) do
    with {:ok, metadata} <- Nif.metadata_read(path, true), do: {:ok, metadata.labels}
  end

  @doc "Like `labels/1`, from a file's bytes."
  @spec labels_binary(binary()) :: CixP1.result([String.t()])
  def labels_binary(file) do
    with {:ok, metadata} <- Nif.metadata_read_binary(file, true), do: {:ok, metadata.labels}
  end

  @doc "A TFLite or ONNX model's labels, and the `:mean` and `:std` for its first input."
  @spec metadata(String.t()) :: CixP1.result(metadata())
  def metadata(path), do: Nif.metadata_read(path, false)

  @doc "Like `metadata/1`, from a model's bytes."
  @spec metadata_binary(binary()) :: CixP1.result(metadata())
  def metadata_binary(model), do: Nif.metadata_read_binary(model, false)

  defp decode_one(outputs, descriptors, transform, options) do
    with {:ok, {own, options}} <- Options.split(options, [:labels, :anchors]),
         {:ok, {settings, options}} <- Options.pop(options, [:as]),
         {:ok, encoded} <- Options.Native.encode(options) do
      decoding(outputs, descriptors, own)
      |> Nif.vision_decode(transform, encoded)
      |> Outputs.present(settings.as)
    end
  end

  defp decoding(outputs, descriptors, own),
    do: %{
      outputs: Inputs.from_nx(outputs),
      descriptors: descriptors,
      labels: own[:labels],
      anchors: own[:anchors]
    }

  defp detections(%{task: task}) when task in [:classify, :embed, :semantic],
    do: {:error, "unsupported: the model's task is #{task}, with no boxes; use decode"}

  defp detections(prediction), do: {:ok, prediction.detections}

  defp describe_inputs(inputs) do
    input = Enum.find(inputs, %{}, &is_map_key(&1, :vision))

    with {:ok, {labels, facts}} <- Nif.metadata_from_descriptor(input) do
      values = Map.new(facts, &{&1.name, &1.value})

      {:ok,
       %{
         task: Enum.find(@tasks, &(Atom.to_string(&1) == values["task"])),
         head: values["head"],
         labels: labels,
         facts: Enum.reject(facts, &(&1.name in ["reason", "problem"])),
         reason:
           if(facts == [],
             do: "it has no picture input that a layer reads",
             else: values["reason"]
           ),
         problem: values["problem"]
       }}
    end
  end

  defp encode_with_regions(options) do
    with {:ok, {regions, others}} <- Options.split(options, [:region]),
         do: Options.Native.encode(Enum.map(regions, &spell_region/1) ++ others)
  end

  defp spell_region({:region, %{box: {left, top, right, bottom}} = detection}),
    do: {:region, {left, top, right, bottom, Map.get(detection, :angle, 0)}}

  defp spell_region(option), do: option

  # The results, or the first error.
  defp collect([], _action), do: {:ok, []}

  defp collect([item | rest], action) do
    with {:ok, first} <- action.(item),
         {:ok, others} <- collect(rest, action),
         do: {:ok, [first | others]}
  end

  defp only(%Graph{} = graph, descriptors, noun) do
    case descriptors.(graph) do
      {:ok, [descriptor]} ->
        {:ok, descriptor}

      {:ok, all} ->
        Errors.invalid_argument("the graph has #{length(all)} #{noun}; give one's descriptor")

      {:error, message} ->
        {:error, message}
    end
  end

  defp only(descriptor, _descriptors, _noun), do: {:ok, descriptor}

  defp spell_out(%{__struct__: Nx.Tensor} = tensor), do: spell_out(CixP1.Nx.from_nx(tensor))

  defp spell_out(%Tensor{
         data: data,
         typespec: %{type: {:u, 8}, shape: {height, width, channels}}
       })
       when is_map_key(@formats, channels),
       do: {:ok, %{data: data, width: width, height: height, format: @formats[channels]}}

  defp spell_out(%Tensor{} = tensor) do
    {:error,
     "invalid input: a picture is u8[height,width,channels] with 1, 3 or 4 channels, got #{Tensor.checked(tensor).typespec}"}
  end

  # A misspelt key must not pass for a default.
  defp spell_out(frame) when is_map(frame) do
    case Map.keys(frame) -- @frame_keys do
      [] ->
        {:ok, Map.new(frame, &spell_field/1)}

      [key | _] ->
        Errors.invalid_argument(
          "a frame has no #{Errors.brief(key)}; it has #{inspect(@frame_keys)}"
        )
    end
  end

  defp spell_out(other),
    do: Errors.invalid_argument("a frame is a map, got #{Errors.brief(other)}")

  defp spell_field({key, name}) when key in [:format, :color] and is_atom(name),
    do: {key, to_string(name)}

  defp spell_field(field), do: field
end
