defmodule CixP1.DependencyTest do
  use CixP1.Case

  @moduletag :full
  @moduletag timeout: 3_600_000

  test "as a path dependency, and then in a release" do
    folder = scratch_folder()
    create_project(folder, path: root())
    assert mix(folder, ["compile"]) =~ "CMake"
    assert mix(folder, ["run", "-e", "Consumer.main()"]) == "3\n"

    mix(folder, ["release", "--path", "release"])
    File.rm_rf!(Path.join(folder, "_build"))

    assert command(folder, Path.join(folder, "release/bin/consumer"), ["eval", "Consumer.main()"]) ==
             "3\n"
  end

  # Git sees only what is committed.
  test "as a git dependency, compiling the core" do
    folder = scratch_folder()
    commit = String.trim(command(root(), "git", ["rev-parse", "HEAD"]))
    create_project(folder, git: "file://" <> root(), ref: commit)
    mix(folder, ["deps.get"])
    command(folder, "env", ["-u", "NPU_PREFIX", "mix", "compile"])
    run = ["-u", "NPU_PREFIX", "mix", "run", "-e", "Consumer.main()"]
    assert command(folder, "env", run) == "3\n"

    # The build leaves nothing among the sources. Mix itself writes .fetch.
    status = ["status", "--porcelain", "--ignored", "--", ":!.fetch"]
    assert command(Path.join(folder, "deps/cix_p1_tpu"), "git", status) == ""
  end

  defp create_project(folder, source) do
    File.write!(Path.join(folder, "mix.exs"), """
    defmodule Consumer.MixProject do
      use Mix.Project
      def project, do: [app: :consumer, version: "1.0.0", deps: [{:cix_p1_tpu, #{inspect(source)}}]]
    end
    """)

    File.mkdir!(Path.join(folder, "lib"))

    File.write!(Path.join(folder, "lib/consumer.ex"), """
    defmodule Consumer do
      def main do
        input = #{inspect(digit_input(3), limit: :infinity)}
        {:ok, [{digit, _score}]} = CixP1.Examples.classify(#{inspect(digits_model())}, input, 1)

        # The worker must be found wherever the application is.
        {:ok, context} = CixP1.Context.new()
        {:ok, graph} = CixP1.Graph.load(context, #{inspect(digits_model())}, isolated: true)
        {:ok, [_scores]} = CixP1.run(graph, [input], timeout_ms: :infinity)
        IO.puts(digit)
      end
    end
    """)
  end

  defp mix(folder, args), do: command(folder, "mix", args)

  defp command(folder, program, args) do
    env = [{"MIX_ENV", "prod"}, {"MIX_BUILD_PATH", nil}, {"MIX_BUILD_ROOT", nil}]
    {output, status} = System.cmd(program, args, cd: folder, env: env, stderr_to_stdout: true)
    assert status == 0, output
    output
  end
end
