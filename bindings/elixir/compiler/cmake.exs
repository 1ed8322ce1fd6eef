defmodule CixP1.Build.CMake do
  @moduledoc false
  # The native build. Mix environments with the same toolchain share its folder under `_build`.

  alias CixP1.Build.Files

  # CMake reads these only when it first configures a folder.
  @toolchain ~w(CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CMAKE_GENERATOR CMAKE_TOOLCHAIN_FILE)

  @spec folder() :: Path.t()
  def folder do
    parent = System.get_env("MIX_BUILD_PATH") || Path.dirname(Mix.Project.build_path())
    settings = {Files.root(), definitions(), Enum.map(@toolchain, &System.get_env/1)}
    Path.expand("npu-" <> binary_part(Files.digest(settings), 0, 8), parent)
  end

  @spec prefix() :: Path.t() | nil
  def prefix, do: Files.folder_from_env("NPU_PREFIX")

  @spec erts_headers() :: Path.t()
  def erts_headers do
    Files.folder_from_env("ERTS_INCLUDE_DIR") ||
      Path.join(:code.root_dir(), "erts-#{:erlang.system_info(:version)}/include")
  end

  @spec configure() :: :ok
  def configure do
    # A tool that was killed may have left half a file, which Make would take as up to date.
    if File.exists?(running_mark()), do: File.rm_rf!(folder())

    # CMake opens each line of mere progress with two dashes.
    run(["-S", Files.root(), "-B", folder() | definitions()], nil, fn line, nil ->
      if line != "" and not String.starts_with?(line, "-- "), do: Mix.shell().info(line)
      nil
    end)
  end

  @spec nothing_compiled?() :: boolean()
  def nothing_compiled?, do: Files.find(folder(), ["**/*.o"]) == []

  @spec build() :: Files.built()
  def build do
    Mix.shell().info(
      if prefix(), do: "Compiling the NIF", else: "Compiling libnpu, which may take some minutes"
    )

    jobs = System.get_env("CMAKE_BUILD_PARALLEL_LEVEL", "#{System.schedulers_online()}")
    run(["--build", folder(), "--parallel", jobs], 0, &show_progress/2)

    installed = Path.join(folder(), "installed")
    File.rm_rf!(installed)
    run(["--install", folder(), "--prefix", installed], nil, fn _line, nil -> nil end)
    Files.read_all!(installed)
  end

  @doc "Starts CMake, whose lines of output and exit status come as messages."
  @spec start([String.t()]) :: port()
  def start(args) do
    installer = if :os.type() == {:unix, :darwin}, do: "brew", else: "sudo apt-get"

    program =
      System.find_executable("cmake") ||
        Mix.raise("cmake is missing. Install it: #{installer} install cmake")

    options = [:binary, :exit_status, :stderr_to_stdout, line: 65_536]
    Port.open({:spawn_executable, program}, [args: args, env: environment()] ++ options)
  end

  # Reduces the lines of output as they come.
  defp run(args, state, on_line) do
    File.mkdir_p!(folder())
    File.touch!(running_mark())
    {status, output} = collect(start(args), [], state, on_line)
    # A status above 128 is a signal's.
    if status < 128, do: File.rm(running_mark())
    if status != 0, do: Mix.raise("cmake #{Enum.join(args, " ")} failed:\n\n#{output}")
    :ok
  end

  defp collect(port, output, state, on_line) do
    receive do
      {^port, {:data, {_ending, line}}} ->
        collect(port, [output, line, ?\n], on_line.(line, state), on_line)

      {^port, {:exit_status, status}} ->
        {status, IO.iodata_to_binary(output)}
    end
  end

  defp running_mark, do: Path.join(folder(), "running")

  defp show_progress(line, shown) do
    with [_match, digits] <- Regex.run(~r/^\[ *(\d+)%\]/, line),
         percent when percent >= shown + 5 <- String.to_integer(digits) do
      unless prefix(), do: Mix.shell().info("Compiling libnpu: #{percent}%")
      percent
    else
      _other -> shown
    end
  end

  # CMake does not read CPPFLAGS. Ninja is made to show its progress as Make does.
  defp environment do
    flags =
      for name <- ~w(CFLAGS CXXFLAGS),
          do: {name, "#{System.get_env("CPPFLAGS")} #{System.get_env(name)}"}

    for {name, value} <- [{"NINJA_STATUS", "[%p] "} | flags],
        do: {to_charlist(name), to_charlist(value)}
  end

  defp definitions do
    [
      "-DNPU_BUILD_ELIXIR=ON",
      "-DNPU_PREFIX=#{prefix()}",
      "-DNPU_ERTS_INCLUDE_DIR=#{erts_headers()}"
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
end
