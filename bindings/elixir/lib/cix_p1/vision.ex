defmodule CixP1.Vision do
  @moduledoc """
  From a camera's frame to a model's input, and from its outputs to classes and boxes.

      frame = %{data: pixels, width: 1920, height: 1080, format: :nv12}
      {:ok, {tensor, _transform}} = Vision.prepare(frame, graph)
      {:ok, [scores]} = CixP1.run(graph, [tensor])
      {:ok, [%{label: label} | _]} = Vision.top_k(scores, graph, labels: labels)

  Where a call needs descriptors, a graph stands for its own. Each call runs on a dirty scheduler.
  Image files are for the caller to decode.
  """

  alias CixP1.{Context, Errors, Graph, Nif, Options, Tensor}

  @typedoc """
  `format` is `:rgb` by default, and alpha is ignored. `stride` is the bytes from one row to the
  next, and `chroma_offset` where the second plane starts; by default nothing is padded. `color` is
  for YUV, and `:bt601` by default.
  """
  @type frame :: %{
          :data => binary(),
          :width => pos_integer(),
          :height => pos_integer(),
          optional(:format) => :rgb | :bgr | :rgba | :bgra | :gray | :nv12 | :i420 | :yuyv,
          optional(:stride) => non_neg_integer(),
          optional(:chroma_offset) => non_neg_integer(),
          optional(:color) => :bt601 | :bt709 | :bt601_full | :bt709_full
        }

  @typedoc "A place in the picture is at `x * scale_x + offset_x` in the tensor, and likewise for y."
  @type transform :: %{
          width: pos_integer(),
          height: pos_integer(),
          tensor_width: pos_integer(),
          tensor_height: pos_integer(),
          scale_x: float(),
          scale_y: float(),
          offset_x: float(),
          offset_y: float()
        }

  @type class :: %{index: non_neg_integer(), score: Tensor.real(), label: String.t() | nil}
  @type detection :: %{
          index: non_neg_integer(),
          score: Tensor.real(),
          label: String.t() | nil,
          box: {left :: float(), top :: float(), right :: float(), bottom :: float()}
        }
  @type metadata :: %{labels: [String.t()], mean: [float()] | nil, std: [float()] | nil}

  @frame_keys [:data, :width, :height, :format, :stride, :chroma_offset, :color]

  @doc """
  Resizes a frame to the tensor that `input` describes, ready for `CixP1.run/3`.

    * `:fit` - `:stretch` (the default), `:crop` for the middle, or `:letterbox`.
    * `:pad` - the level of a letterbox's bars. Default: 114.
    * `:mean`, `:std` - an element's real value is `(level - mean) / std`, for levels from 0 to 255.
      Each is a number, or a list of one for each channel. With neither, the levels span the whole
      of an 8-bit type, and 0 to 1 in a float.
    * `:order` - of the tensor's channels: `:rgb` (the default) or `:bgr`.
    * `:layout` - `:nhwc` or `:nchw`. Default: whichever the shape has.
    * `:size` - `{width, height}`, for an input that leaves them open. Default: the frame's.
    * `:context` - whose threads and instruction set to use. Default: one that the VM shares.
  """
  @spec prepare(frame(), Graph.descriptor() | Graph.t(), keyword()) ::
          CixP1.result({Tensor.t(), transform()})
  def prepare(frame, input, options \\ []) when is_map(frame) do
    with {:ok, frame} <- spell_out(frame),
         {:ok, input} <- only(input, &Graph.input_descriptors/1, "inputs"),
         {:ok, {context, options}} <- Context.pop_option(options),
         {:ok, encoded} <- Options.Native.encode(options),
         do: Nif.vision_prepare(context.resource, frame, input, encoded)
  end

  @doc """
  The best classes in an output, best first.

    * `:k` - how many. Default: 5.
    * `:labels` - a list, such as `labels/1` gives.
    * `:activation` - `:none`, `:softmax` or `:sigmoid`. Default: `:auto`, a softmax unless the
      values lie from 0 to 1 already.
  """
  @spec top_k(CixP1.input(), Graph.descriptor() | Graph.t(), keyword()) :: CixP1.result([class()])
  def top_k(output, descriptor, options \\ []) do
    with {:ok, descriptor} <- only(descriptor, &Graph.output_descriptors/1, "outputs"),
         {:ok, {own, options}} <- Options.split(options, [:k, :labels]),
         {:ok, encoded} <- Options.Native.encode(options) do
      Nif.vision_top_k(decoding([output], [descriptor], own, own[:k] || 5), encoded)
    end
  end

  @doc """
  The boxes that SSD or YOLOv8 found, in the picture's pixels, after non-max suppression. It takes
  all of a run's outputs, their descriptors, and the transform from `prepare/3`.

    * `:labels` - a list, such as `labels/1` gives.
    * `:threshold` - the lowest score. Default: 0.5 for SSD, 0.25 for YOLOv8.
    * `:iou` - a box is dropped if it overlaps a better one by more than this. Default: 0.45.
    * `:agnostic` - if `true`, boxes of different classes suppress each other too.
    * `:limit` - the most boxes. Default: 100.
    * `:boxes`, `:layout` - for YOLOv8: `:pixels` or `:normalized`, and `:anchors_last` or
      `:anchors_first`. By default its values and its shape tell.
    * `:anchors`, `:activation` - for an SSD with no post-processing. An anchor is
      `{y, x, height, width}`, from 0 to 1.
  """
  @spec detect([CixP1.input()], [Graph.descriptor()] | Graph.t(), transform(), keyword()) ::
          CixP1.result([detection()])
  def detect(outputs, descriptors, transform, options \\ [])

  def detect(outputs, %Graph{} = graph, transform, options) do
    with {:ok, descriptors} <- Graph.output_descriptors(graph),
         do: detect(outputs, descriptors, transform, options)
  end

  def detect(outputs, descriptors, transform, options) do
    with {:ok, {own, options}} <- Options.split(options, [:limit, :labels, :anchors]),
         {:ok, encoded} <- Options.Native.encode(options) do
      Nif.vision_detect(
        decoding(outputs, descriptors, own, own[:limit] || 100),
        transform,
        encoded
      )
    end
  end

  @doc """
  The labels in a UTF-8 text file, or in a model that has some. `top_k/3` and `detect/4` line them
  up with the model's classes.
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

  defp decoding(outputs, descriptors, own, limit) do
    %{
      outputs: outputs,
      descriptors: descriptors,
      labels: own[:labels],
      anchors: own[:anchors],
      limit: limit
    }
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

  # A misspelt key must not pass for a default.
  defp spell_out(frame) do
    case Map.keys(frame) -- @frame_keys do
      [] ->
        {:ok, Map.new(frame, &spell_field/1)}

      [key | _] ->
        Errors.invalid_argument(
          "a frame has no #{Errors.brief(key)}; it has #{inspect(@frame_keys)}"
        )
    end
  end

  defp spell_field({key, name}) when key in [:format, :color] and is_atom(name),
    do: {key, to_string(name)}

  defp spell_field(field), do: field
end
