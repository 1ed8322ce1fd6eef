defmodule CixP1.Case do
  @moduledoc "Fixtures and assertions that the tests share."
  use ExUnit.CaseTemplate

  import ExUnit.Assertions

  alias CixP1.{Builder, Context, Graph, Tensor, Typespec}

  @root Path.expand("../../..", __DIR__)

  using do
    quote do
      import CixP1.Case
      alias CixP1.{Builder, Compute, Context, Cost, Graph, Job, Nif, Tensor, Typespec}
    end
  end

  def root, do: @root
  def fixture(name), do: Path.join([@root, "tests/data", name])
  def digits_model, do: Path.join(@root, "examples/digits.tflite")
  def block_bytes(name), do: File.read!(fixture("block/#{name}.bin"))

  @doc "A new folder outside the checkout, removed after the test."
  def scratch_folder do
    folder =
      Path.join(System.tmp_dir!(), "npu-#{System.pid()}-#{System.unique_integer([:positive])}")

    File.mkdir!(folder)
    ExUnit.Callbacks.on_exit(fn -> File.rm_rf!(folder) end)
    folder
  end

  @doc "Makes a scratch folder the directory of the whole VM, until the test ends."
  def enter_scratch_folder do
    {before, folder} = {File.cwd!(), scratch_folder()}
    ExUnit.Callbacks.on_exit(fn -> File.cd!(before) end)
    File.cd!(folder)
  end

  def load_nx_stand_in do
    unless Code.ensure_loaded?(Nx) do
      for {module, _code} <- Code.compile_file("nx_stand_in.exs", __DIR__),
          do: ExUnit.Callbacks.on_exit(fn -> :code.delete(module) && :code.purge(module) end)
    end

    :ok
  end

  def shared(path) do
    if folder = System.get_env("NPU_TEST_DATA"), do: Path.expand(path, folder)
  end

  def skip_without_shared_data, do: if(shared("."), do: false, else: "NPU_TEST_DATA is not set")

  def digit_pixels(digit) do
    file = File.read!(Path.join(@root, "examples/digits/#{digit}.pgm"))
    :binary.bin_to_list(file, byte_size(file), -64)
  end

  def digit_input(digit), do: for(pixel <- digit_pixels(digit), into: <<>>, do: <<pixel - 128>>)

  def ok!({:ok, value}), do: value
  def ok!(other), do: flunk("expected {:ok, _}, got #{inspect(other)}")

  def context(options \\ []), do: ok!(Context.new(options))

  def load(name, options \\ []) do
    {context, options} = Keyword.pop_lazy(options, :context, &context/0)
    ok!(Graph.load(context, fixture(name <> ".tflite"), options))
  end

  def f32(values), do: for(value <- values, into: <<>>, do: <<value::float-32-native>>)
  def floats(binary), do: for(<<value::float-32-native <- binary>>, do: value)

  @doc "A graph that turns s32[2,columns] into its transpose."
  def transposer(columns, context \\ context()) do
    builder = ok!(Builder.new())
    x = ok!(Builder.input(builder, Typespec.tensor(:s32, {2, columns}), name: "x"))
    y = ok!(Builder.op(builder, :transpose, [x], permutation: [1, 0]))
    ok!(Builder.build(builder, context, [y]))
  end

  @doc "An input that keeps `endless.tflite` running until it is stopped, and one that does not."
  def forever, do: f32([1])
  def at_once, do: f32([-1])

  def slow_input do
    Tensor.new(:binary.copy(f32([1]), 2048 * 2048), :f32, {1, 2048, 2048, 1})
  end

  def assert_error(result, kind, parts \\ []) do
    assert {:error, message} = result
    assert String.starts_with?(message, kind <> ": "), "expected #{kind}, got #{message}"
    for part <- parts, do: assert(message =~ part)
  end

  @doc "Whether text is valid, and holds nothing that would steer a terminal or break a line."
  def harmless?(text) do
    String.valid?(text) and
      not (text =~ ~r/[\x{0}-\x{1f}\x{7f}-\x{9f}\x{2028}-\x{202e}\x{2066}-\x{2069}]/u)
  end

  def assert_empty_mailbox, do: assert(Process.info(self(), :messages) == {:messages, []})

  def eventually(condition, tries \\ 10_000) do
    cond do
      condition.() -> :ok
      tries == 0 -> flunk("the condition never held")
      true -> Process.sleep(2) && eventually(condition, tries - 1)
    end
  end

  @doc "Spawns a process, and returns once it waits for a run's reply."
  def spawn_waiting(function) do
    pid = spawn(function)

    eventually(fn ->
      match?(
        [status: :waiting, current_function: {CixP1.Reply, _, _}],
        Process.info(pid, [:status, :current_function])
      )
    end)

    pid
  end
end
