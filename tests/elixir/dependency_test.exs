defmodule CixP1.DependencyTest do
  use CixP1.Case

  @moduletag :compiler
  @moduletag timeout: 3_600_000

  test "the package's files are all that CMake asks for, core included" do
    options = ["-DNPU_BUILD_ELIXIR=ON", "-DNPU_PREFIX="]
    assert command(packaged_files(), "cmake", ["-B", "build" | options]) =~ "Generating done"
  end

  @tag :full
  test "as a path dependency, and then in a release" do
    folder = scratch_folder()
    create_project(folder, path: packaged_files())
    assert mix(folder, ["compile"]) =~ "CMake"
    assert mix(folder, ["run", "-e", "Consumer.main()"]) == "3\n"

    mix(folder, ["release", "--path", "release"])
    File.rm_rf!(Path.join(folder, "_build"))

    assert command(folder, Path.join(folder, "release/bin/consumer"), ["eval", "Consumer.main()"]) ==
             "3\n"
  end

  # The repository holds the package's files alone, so one build of the core proves that list too.
  @tag :full
  test "as a git dependency, compiling the core, which a script then takes from the cache" do
    repository = packaged_files()
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]

    for args <- [["init"], ["add", "."], author ++ ["commit", "--no-gpg-sign", "-m", "Package"]],
        do: command(repository, "git", args)

    folder = scratch_folder()
    create_project(folder, git: "file://" <> repository)
    mix(folder, ["deps.get"])

    env = [
      "-u",
      "NPU_PREFIX",
      "NPU_CACHE_DIR=#{folder}/cache",
      "MIX_INSTALL_DIR=#{folder}/installs"
    ]

    assert command(folder, "env", env ++ ["mix", "compile"]) =~ ~r/Compiling libnpu: [1-8]\d%/
    assert command(folder, "env", env ++ ["mix", "run", "-e", "Consumer.main()"]) == "3\n"

    install = "Mix.install([{:cix_p1_tpu, git: #{inspect("file://" <> repository)}}])"
    script = ["elixir", "-e", install, "-r", "lib/consumer.ex", "-e", "Consumer.main()"]
    assert command(folder, "env", env ++ script) =~ ~r/Using the cached build.*\n3\n$/s

    # The build leaves nothing among the sources. Mix itself writes .fetch.
    status = ["status", "--porcelain", "--ignored", "--", ":!.fetch"]
    assert command(Path.join(folder, "deps/cix_p1_tpu"), "git", status) == ""
  end

  defp packaged_files do
    folder = scratch_folder()

    for path <- Mix.Project.config()[:package][:files] do
      File.mkdir_p!(Path.dirname(Path.join(folder, path)))
      File.cp_r!(Path.join(root(), path), Path.join(folder, path))
    end

    folder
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
        {:ok, _started} = Application.ensure_all_started(:cix_p1_tpu)
        options = [name: :digits, model: #{inspect(digits_model())}, load: [isolated: true]]
        {:ok, _server} = CixP1.Server.start_link(options)
        {:ok, [_scores]} = CixP1.Server.run(:digits, [input], timeout_ms: :infinity)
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
