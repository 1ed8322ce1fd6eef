defmodule CixP1.Nif do
  @moduledoc """
  The native functions, on bare references. Those that are documented are the `cix_p1_tpu` package's,
  kept for programs that call them; the rest are private.

  A function returns `{:ok, value}`, `:ok` or `{:error, message}`, and raises `ArgumentError` for a
  term of the wrong kind.
  """

  import CixP1.Nif.Stub

  alias CixP1.{Builder, Compute, Context, Cost, Graph, Options, Report, Tensor, Typespec, Vision}

  # A cross build compiles this module on a host that cannot load the library.
  @compile {:autoload, false}
  @on_load :load_library

  @type tensor_type :: 0 | 1 | 2
  @typep result(value) :: CixP1.result(value)
  @typep status :: CixP1.status()
  @typep options :: Options.Native.t()
  @typep ids :: [Builder.id()]
  @typep request ::
           {tag :: reference(), nanoseconds :: non_neg_integer() | nil, :wait | :refuse,
            recipient :: pid()}

  defp load_library do
    :cix_p1_tpu |> :code.priv_dir() |> :filename.join(~c"cix_p1_nif") |> :erlang.load_nif(0)
  end

  @doc "Selects a graph's inputs."
  @spec tensor_type_input() :: 0
  def tensor_type_input, do: 0

  @doc "Selects a graph's outputs."
  @spec tensor_type_output() :: 1
  def tensor_type_output, do: 1

  @doc false
  @spec tensor_type_state() :: 2
  def tensor_type_state, do: 2

  @doc "As `CixP1.Context.new/0`."
  @spec context_new() :: result(reference())
  def context_new, do: context_new([])

  @doc "As `CixP1.Graph.load/2`."
  @spec graph_load(reference(), String.t()) :: result(reference())
  def graph_load(context, path),
    do: graph_load(context, path, Options.Native.with_environment([]))

  native version() :: result(String.t())
  native isa_names() :: result([atom()])
  native device_list(options()) :: result([CixP1.device()])
  native device_check(reference(), String.t(), options()) :: result(CixP1.check())
  native close(reference()) :: :ok

  native binary_readable_in_place(binary()) :: result(boolean())
  native binary_same_memory(binary(), binary()) :: result(boolean())
  native binary_copy(binary()) :: result(binary())
  native type_table() :: result([{atom(), Typespec.type()}])
  native typespec_byte_size(Typespec.t()) :: result(non_neg_integer())
  native tensor_quantize(map(), binary()) :: result(binary())
  native tensor_dequantize(map(), binary(), non_neg_integer()) :: result(binary())

  native context_new(options()) :: result(reference())
  native context_info(reference()) :: result(Context.info())

  native graph_load(reference(), String.t(), options()) :: result(reference())
  native graph_load_binary(reference(), binary(), options()) :: result(reference())
  native graph_info(reference()) :: result(Graph.info())
  native graph_placement(reference()) :: result([Graph.placement()])

  @doc "How many inputs or outputs a graph has."
  native graph_tensor_count(reference(), tensor_type()) :: result(non_neg_integer())

  @doc "The descriptor of an input or an output."
  native graph_tensor_descriptor(reference(), tensor_type(), integer()) ::
           result(Graph.descriptor())

  native graph_memory(reference()) :: result(Graph.memory())
  native graph_trim(reference()) :: status()
  native graph_plan(reference(), options()) :: result(Report.t())

  native outline_read(reference(), String.t(), options()) :: result(CixP1.Outline.t())
  native outline_read_binary(reference(), binary(), options()) :: result(CixP1.Outline.t())

  native run_start(
           reference(),
           [CixP1.input()],
           quantize :: boolean(),
           as_tensors :: boolean(),
           request()
         ) :: result(reference())

  native find_inputs(graph_or_job :: reference(), [String.t() | integer()]) ::
           result([non_neg_integer()])

  native job_new(reference(), quantize :: boolean(), profile :: boolean()) :: result(reference())
  native job_load_input(reference(), String.t() | integer(), CixP1.input()) :: status()
  native job_load_inputs(reference(), [CixP1.input()]) :: status()
  native job_submit(reference(), request()) :: status()
  native job_output(reference(), String.t() | integer()) :: result(Tensor.t())
  native job_outputs(reference()) :: result([Tensor.t()])
  native job_cancel(reference()) :: :ok
  native job_state(reference()) :: result(:running | :cancelled | :idle)
  native job_reset(reference()) :: status()
  native job_get_states(reference()) :: result([Tensor.t()])
  native job_set_states(reference(), [CixP1.input()]) :: status()
  native job_note_input(reference(), String.t() | integer(), binary()) :: status()
  native job_output_notes(reference()) :: result([binary()])
  native job_rewind(reference(), integer()) :: status()
  native job_profile(reference()) :: result(Report.t())

  native generator_new(reference(), options()) :: result(reference())
  native generator_set_input(reference(), String.t(), CixP1.input()) :: status()

  native generator_start(
           reference(),
           [integer()],
           CixP1.input() | nil,
           options(),
           nanoseconds :: integer() | nil
         ) ::
           result(turn :: integer())

  native generator_next(reference(), turn :: integer()) :: result(non_neg_integer() | nil)
  native generator_tokens(reference()) :: result([non_neg_integer()])
  native generator_rewind(reference(), integer()) :: status()
  native generator_cancel(reference()) :: status()

  native builder_ops() :: result([atom()])
  native builder_new() :: result(reference())
  native builder_input(reference(), map()) :: result(Builder.id())
  native builder_constant(reference(), map(), binary()) :: result(Builder.id())
  native builder_tensor(reference(), map()) :: result(Builder.id())
  native builder_add(reference(), String.t(), ids(), ids(), options()) :: status()
  native builder_describe(reference(), Builder.id()) :: result(Graph.descriptor())
  native builder_build(reference(), reference(), ids(), options()) :: result(reference())

  native nir_read(String.t(), options()) :: result(CixP1.NIR.Tree.t())
  native nir_read_binary(binary(), options()) :: result(CixP1.NIR.Tree.t())
  native nir_write(CixP1.NIR.Tree.t(), String.t(), validate :: boolean()) :: status()
  native nir_equal(CixP1.NIR.Tree.t(), CixP1.NIR.Tree.t()) :: result(boolean())
  native nir_build(reference(), CixP1.NIR.Tree.t(), options()) :: result(reference())

  native compute_run(reference(), Compute.unit(), Tensor.t(), Tensor.t()) :: result(Tensor.t())

  native compute_operations(Compute.unit(), Typespec.t(), Typespec.t()) ::
           result(non_neg_integer())

  native cost_estimate(non_neg_integer(), complete :: boolean(), number(), number() | nil) ::
           result(Cost.t())

  native vision_prepare(reference(), frames :: [map()], descriptor :: map(), options()) ::
           result({Tensor.t(), [Vision.transform()]})

  native vision_top_k(map(), k :: term(), options()) :: result([Vision.class()])
  native vision_decode(map(), Vision.transform(), options()) :: result(Vision.prediction())
  native vision_predict(reference(), request :: map(), options()) :: result(Vision.prediction())

  native vision_predict_on_device(reference(), request :: map(), options()) ::
           result(Vision.prediction())

  native metadata_from_descriptor(map()) :: result({[String.t()], [Vision.fact()]})
  native metadata_read(String.t(), labels :: boolean()) :: result(Vision.metadata())
  native metadata_read_binary(binary(), labels :: boolean()) :: result(Vision.metadata())
end
