defmodule Mix.Tasks.Compile.Npu do
  @moduledoc """
  Builds libnpu and the NIF with CMake, and installs both in the application's `priv`.

  Mix environments with the same toolchain share a build folder, so the core compiles once.
  """
  use Mix.Task.Compiler

  @root Path.expand("../..", __DIR__)
  @sources ~w(CMakeLists.txt cmake/** capi/** core/** bindings/elixir/CMakeLists.txt
              bindings/elixir/c_src/*)
  # CMake reads these only when it first configures a folder.
  @toolchain ~w(CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CMAKE_GENERATOR CMAKE_TOOLCHAIN_FILE)

  @impl true
  @spec run([String.t()]) :: {:ok | :noop, []}
  def run(args) do
    stamp = {build_dir(), source_stats()}

    if "--force" not in args and File.read(manifest()) == {:ok, digest({stamp, priv_stats()})} do
      {:noop, []}
    else
      build()
      File.mkdir_p!(Path.dirname(manifest()))
      File.write!(manifest(), digest({stamp, priv_stats()}))
      {:ok, []}
    end
  end

  @impl true
  @spec manifests() :: [Path.t()]
  def manifests, do: [manifest()]

  @impl true
  @spec clean() :: :ok
  def clean, do: Enum.each([build_dir(), priv(), manifest()], &File.rm_rf!/1)

  defp build do
    Mix.shell().info("Compiling native code with CMake")
    jobs = System.get_env("CMAKE_BUILD_PARALLEL_LEVEL", "#{System.schedulers_online()}")
    show_notices(cmake(["-S", @root, "-B", build_dir() | definitions()]))
    cmake(["--build", build_dir(), "--parallel", jobs])
    cmake(["--install", build_dir(), "--prefix", priv()])
  end

  defp cmake(args) do
    System.find_executable("cmake") ||
      Mix.raise("cmake is missing. Install it: sudo apt-get install cmake")

    {output, status} = System.cmd("cmake", args, env: compiler_flags(), stderr_to_stdout: true)
    if status != 0, do: Mix.raise("cmake #{Enum.join(args, " ")} failed:\n\n#{output}")
    output
  end

  # CMake does not read CPPFLAGS.
  defp compiler_flags do
    for name <- ~w(CFLAGS CXXFLAGS),
        do: {name, "#{System.get_env("CPPFLAGS")} #{System.get_env(name)}"}
  end

  # CMake opens each line of mere progress with two dashes.
  defp show_notices(output) do
    for line <- String.split(output, "\n", trim: true),
        not String.starts_with?(line, "-- "),
        do: Mix.shell().info(line)
  end

  defp definitions do
    host_headers = Path.join(:code.root_dir(), "erts-#{:erlang.system_info(:version)}/include")

    [
      "-DNPU_BUILD_ELIXIR=ON",
      "-DNPU_PREFIX=#{prefix()}",
      "-DNPU_ERTS_INCLUDE_DIR=#{System.get_env("ERTS_INCLUDE_DIR", host_headers)}"
    ] ++ archiver() ++ nerves_target() ++ OptionParser.split(System.get_env("NPU_CMAKE_ARGS", ""))
  end

  defp archiver do
    case System.get_env("AR", "") do
      "" -> []
      program -> ["-DCMAKE_AR=#{System.find_executable(program) || program}"]
    end
  end

  # A Nerves system that was built locally sets no CMAKE_TOOLCHAIN_FILE, and CMake would then take
  # the target for the host and search the host's folders.
  defp nerves_target do
    case System.get_env("NERVES_SDK_SYSROOT", "") do
      "" ->
        []

      sysroot ->
        modes = [INCLUDE: "ONLY", LIBRARY: "ONLY", PROGRAM: "NEVER"]

        ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_FIND_ROOT_PATH=#{sysroot}"] ++
          for {kind, mode} <- modes, do: "-DCMAKE_FIND_ROOT_PATH_MODE_#{kind}=#{mode}"
    end
  end

  defp prefix do
    with path when path != "" <- System.get_env("NPU_PREFIX", ""), do: Path.expand(path)
  end

  defp build_dir do
    parent = System.get_env("MIX_BUILD_PATH") || Path.dirname(Mix.Project.build_path())
    settings = {@root, definitions(), Enum.map(@toolchain, &System.get_env/1)}
    Path.expand("npu-" <> binary_part(digest(settings), 0, 8), parent)
  end

  defp source_stats do
    installed = if prefix() == "", do: [], else: stats(prefix(), ["{include,lib*}/**/*npu*"])
    stats(@root, @sources) ++ installed
  end

  defp priv_stats, do: stats(priv(), ["*"])

  defp stats(folder, patterns) do
    for pattern <- patterns,
        path <- :filelib.wildcard(to_charlist(pattern), to_charlist(folder)),
        {:ok, stat} <- [File.stat(Path.join(folder, path), time: :posix)],
        do: {path, stat.size, stat.mtime}
  end

  defp digest(term), do: term |> :erlang.term_to_binary() |> :erlang.md5() |> Base.encode16()
  defp priv, do: Path.join(Mix.Project.app_path(), "priv")
  defp manifest, do: Path.join(Mix.Project.manifest_path(), "compile.npu")
end
