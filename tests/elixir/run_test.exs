defmodule CixP1.RunTest do
  use CixP1.Case, async: true

  test "classifies the sample digits" do
    graph = ok!(Graph.load(context(), digits_model()))

    for digit <- 0..9 do
      assert {:ok, [%Tensor{} = scores]} = CixP1.run(graph, [digit_input(digit)], as: :tensor)
      assert scores.typespec == Typespec.tensor(:s8, {1, 10})
      [values] = Tensor.to_list(scores)
      assert Enum.at(values, digit) == Enum.max(values)
    end
  end

  test "a tiny graph answers while every thread of the queue is taken" do
    context = context(threads: 1)
    endless = load("endless", context: context)
    hogs = for _ <- 1..8, do: ok!(CixP1.async(endless, [forever()], timeout_ms: :infinity))
    add = load("add", context: context)
    inputs = [f32([1, 2, 3, 4]), f32([1, 1, 1, 1])]

    # A run that loses its core for long enough joins the queue after all, and times out there.
    eventually(fn -> CixP1.run(add, inputs, timeout_ms: 1) == {:ok, [f32([2, 3, 4, 5])]} end)
    assert_error(CixP1.run(add, [f32([1]), f32([1])], timeout_ms: 1), "invalid input")
    Enum.each(hogs, &CixP1.cancel/1)
    assert_empty_mailbox()
  end

  test "takes a tensor as well as its bytes" do
    input = Tensor.new(block_bytes("input"), :u8, {1, 9, 7, 8})
    assert CixP1.run(load("block"), [input]) == {:ok, [block_bytes("output")]}
  end

  test "takes a dynamic shape from a tensor, or from the size of a binary" do
    graph = load("signatures")
    rows = Tensor.from_list([[1, 0, 0], [1, 2, 3]], :f32)

    for input <- [rows, rows.data] do
      assert {:ok, [y]} = CixP1.run(graph, [input], as: :tensor)
      assert Tensor.to_list(y) == [[1.5, -1.5], [14.5, 1.5]]
    end
  end

  test "small and large binaries cross intact, wherever they start" do
    for columns <- [2, 100, 20_000], graph <- [transposer(columns), transposer(nil)] do
      input = for value <- 1..(2 * columns), into: <<>>, do: <<value::native-32>>

      output =
        for value <- 1..columns, into: <<>>, do: <<value::native-32, value + columns::native-32>>

      for offset <- [0, 3, 8] do
        <<_::size(offset), shifted::binary>> = <<0::size(offset), input::binary>>
        assert CixP1.run(graph, [shifted]) == {:ok, [output]}
      end
    end
  end

  test "with quantize: true, real values go in and come out" do
    graph = load("block")
    real_input = Tensor.dequantize(block_bytes("input"), ok!(Graph.input_descriptor(graph, 0)))
    real_output = Tensor.dequantize(block_bytes("output"), ok!(Graph.output_descriptor(graph, 0)))

    assert CixP1.run(graph, [real_input.data], quantize: true) == {:ok, [real_output.data]}
    assert CixP1.run(graph, [real_input], quantize: true, as: :tensor) == {:ok, [real_output]}
    assert CixP1.run(graph, [block_bytes("input")]) == {:ok, [block_bytes("output")]}
  end

  test "with quantize: true, a large output has the size of its real values" do
    builder = ok!(Builder.new())
    x = ok!(Builder.input(builder, Typespec.tensor(:u8, {100_000}), scale: 0.5, zero_point: 8))
    y = ok!(Builder.op(builder, :relu, [x], scale: 0.5, zero_point: 8))
    graph = ok!(Builder.build(builder, context(), [y]))

    assert CixP1.run(graph, [:binary.copy(f32([-2, 1.5]), 50_000)], quantize: true) ==
             {:ok, [:binary.copy(f32([0, 1.5]), 50_000)]}
  end

  test "bad inputs are named, and leave the graph usable" do
    graph = load("block")
    good = block_bytes("input")

    for {inputs, words} <- [
          {[], ["input"]},
          {[good, good], ["2"]},
          {[good <> <<0>>], [~s(input 0 "input"), "u8[1,9,7,8]", "504 bytes", "505 bytes"]},
          {[""], ["504 bytes"]},
          {[Tensor.new(good, :s8, {1, 9, 7, 8})], ["u8[1,9,7,8]", "s8"]},
          {[Tensor.new(good, :u8, {1, 7, 9, 8})], ["u8[1,9,7,8]", "[1,7,9,8]"]},
          {[%{Tensor.new(good, :u8, {1, 9, 7, 8}) | data: "short"}], ["5"]},
          {[[1, 2, 3]], ["input 0", "[1, 2, 3]"]},
          {[<<1::3>>], ["input 0"]},
          {good, ["a list"]},
          {%{}, ["input"]},
          {%{"input" => good, input: good}, ["twice"]}
        ] do
      assert_error(CixP1.run(graph, inputs), "invalid input", words)
      assert_error(CixP1.async(graph, inputs), "invalid input", words)
    end

    assert {:error, message} = CixP1.run(graph, %{"picture" => good})
    assert message =~ "picture"
    assert CixP1.run(graph, [good]) == {:ok, [block_bytes("output")]}
    assert_empty_mailbox()
  end

  test "bad options are named" do
    run = &CixP1.run(load("block"), [block_bytes("input")], &1)
    assert_error(run.(timeout: 5), "invalid argument", [":timeout;", ":timeout_ms"])
    assert_error(run.(timeout_ms: 1.5), "invalid argument", ["1.5"])
    assert_error(run.(as: :list), "invalid argument", [":list"])
    assert_error(run.(quantize: 1), "invalid argument", [":quantize"])
    assert_error(run.(5000), "invalid argument", ["keyword list"])
  end

  test "zero, less, :infinity and a huge timeout all set no limit" do
    graph = load("block")

    for timeout_ms <- [0, -1, :infinity, 9_223_372_036_854, 2 ** 80] do
      assert CixP1.run(graph, [block_bytes("input")], timeout_ms: timeout_ms) ==
               {:ok, [block_bytes("output")]}
    end
  end

  test "a timeout stops a loop, and leaves no message" do
    graph = load("endless")
    assert_error(CixP1.run(graph, [forever()], timeout_ms: 5), "timeout")
    assert CixP1.run(graph, [at_once()]) == {:ok, [at_once()]}
    assert_empty_mailbox()
  end

  test "a timeout stops one huge operator" do
    graph = load("slow")
    assert_error(CixP1.run(graph, [slow_input()], timeout_ms: 5), "timeout")
    assert CixP1.run(graph, [Tensor.from_list([[[[3]]]], :f32)]) == {:ok, [f32([3])]}
  end

  test "Examples.classify gives the best classes with real scores" do
    assert {:ok, [{7, best}, {_class, second} | rest]} =
             CixP1.Examples.classify(digits_model(), digit_input(7))

    assert best > 0.5 and best <= 1 and second < best and length(rest) == 3
    assert length(ok!(CixP1.Examples.classify(digits_model(), digit_input(7), 99))) == 10
    assert_error(CixP1.Examples.classify(digits_model(), "short"), "invalid input")
    assert_error(CixP1.Examples.classify("absent.tflite", ""), "io")
    assert_error(CixP1.Examples.classify(fixture("state_pair.tflite"), ""), "invalid model")
  end
end
