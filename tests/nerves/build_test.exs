# Runs `mix compile` in an imitation of the environment that Nerves sets for a Raspberry Pi 5, with
# Debian's cross compiler. It is a script of its own, so that it needs no build for the host. Once
# `./dev test arm quick` has fetched Debian's arm64 root:
#
#     elixir tests/nerves/build_test.exs [quick]
ExUnit.start(exclude: if(System.argv() == ["quick"], do: [:whole], else: []), timeout: :infinity)

defmodule CixP1.NervesBuildTest do
  use ExUnit.Case

  @root Path.expand("../..", __DIR__)
  @folder Path.join(@root, "build/nerves")
  @sysroot Path.join(@folder, "staging")
  @builds Path.join(@folder, "_build")
  @cache Path.join(@folder, "cache")
  @erts_headers Path.join(@sysroot, "usr/lib/erlang/erts/include")
  @triplet "aarch64-linux-gnu"
  @compilers_own ["/usr/#{@triplet}/", "/usr/lib/gcc-cross/#{@triplet}/"]
  @without_hdf5 "Building without HDF5, so NIR files cannot be read or written"

  setup do
    File.rm_rf!(@folder)
    debian = &File.read!(Path.join([@root, "build/downloads", @triplet, &1]))
    # Buildroot builds Erlang with its own zlib, so every Nerves system has that.
    for name <- ~w(zconf.h zlib.h),
        do: write("staging/usr/include/#{name}", debian.("usr/include/#{name}"))

    for name <- ~w(libz.so libz.so.1),
        do: write("staging/usr/lib/#{name}", debian.("lib/#{@triplet}/libz.so.1"))

    File.mkdir_p!(@erts_headers)
    File.cp_r!("#{:code.root_dir()}/erts-#{:erlang.system_info(:version)}/include", @erts_headers)
    :ok
  end

  test "the compilers get the same commands, whatever a system leaves unset" do
    {output, commands} = configure([])
    assert output =~ @without_hdf5 <> ". For them, add it to the target's sysroot."
    for isa <- ~w(portable neon dotprod i8mm), do: assert(commands =~ "-DNPU_ISA=#{isa} ")
    refute commands =~ ~r/avx|npu-hdf5/
    refute commands =~ ~r"(-I|-isystem )/usr"

    toolchain_file = {"CMAKE_TOOLCHAIN_FILE", toolchain_file()}
    assert configure([toolchain_file]) == {output, commands}
    assert configure([toolchain_file, {"TARGET_ARCH", "aarch64"}]) == {output, commands}
  end

  test "HDF5 is taken from the sysroot, if it is for the target" do
    write("staging/usr/include/hdf5.h", "")
    library = ["-shared", write("hdf5.c", ""), "-o", "#{@sysroot}/usr/lib/libhdf5.so"]

    command("#{@triplet}-gcc", library)
    {output, commands} = configure([])
    refute output =~ @without_hdf5
    assert commands =~ "npu-hdf5"

    write("staging/usr/lib/libhdf5.so", <<0x7F, "ELF", 0::size(480)>>)
    assert {output, _commands} = configure([])
    assert output =~ @without_hdf5
  end

  @tag :whole
  test "priv holds the target's files alone, built from no header of the host's" do
    assert compile([]) =~ @without_hdf5

    priv = Path.join(@builds, "rpi5_prod/lib/cix_p1_tpu/priv")
    assert Enum.sort(File.ls!(priv)) == ~w(cix_p1_nif.so libnpu.so.1 npu-worker)

    for file <- Path.wildcard("#{priv}/*") do
      description = command("#{@triplet}-readelf", ["--file-header", "--dynamic", file])
      assert description =~ ~r/Machine: +AArch64/
      refute description =~ @root

      for [_, library] <- Regex.scan(~r/\(NEEDED\).*\[(.*)\]/, description),
          do: assert(library =~ ~r/^(lib(npu|z|stdc\+\+|gcc_s|m|c)|ld-linux-aarch64)\.so/)
    end

    headers = included_files()

    for name <- ~w(erl_nif.h flatbuffers.h pbf_reader.hpp reader.h zlib.h arm_neon.h),
        do: assert_has(headers, name)

    assert Enum.reject(headers, &String.starts_with?(&1, [@root <> "/" | @compilers_own])) == []

    classify = Path.join(@folder, "classify")
    libraries = "#{@sysroot}/usr/lib"
    sources = ["examples/classify.c", "-Icapi/include", "#{priv}/libnpu.so.1"]
    sources = sources ++ ["-Wl,-rpath-link,#{libraries}"]
    command("#{@triplet}-gcc", sources ++ ["-Wl,-rpath,#{priv}", "-o", classify])
    board = ["-L", "/usr/#{@triplet}", "-cpu", "cortex-a76", "-E", "LD_LIBRARY_PATH=#{libraries}"]
    arguments = [classify, "examples/digits.tflite", "examples/digits/7.pgm"]
    assert command("qemu-aarch64", board ++ arguments) =~ "7.pgm: 7 "
  end

  defp assert_has(files, name), do: assert(name in Enum.map(files, &Path.basename/1))

  # All that the compiler's dependency files name.
  defp included_files do
    for file <- Path.wildcard("#{@builds}/npu-*/**/*.o.d"),
        [compiled_in | _] = String.split(file, "/CMakeFiles/"),
        name <- file |> File.read!() |> String.split(~r/(\s|\\\n)+/, trim: true) |> tl(),
        uniq: true,
        do: Path.expand(name, compiled_in)
  end

  # Mix's output and the compilers' commands, from a CMake that configures and then does nothing.
  defp configure(variables) do
    File.rm_rf!(@builds)
    File.rm_rf!(@cache)
    cmake = System.find_executable("cmake")
    script = ~s(#!/bin/sh\ncase $1 in --build | --install\) ;; *\) exec "#{cmake}" "$@" ;; esac\n)
    File.chmod!(write("bin/cmake", script), 0o755)
    path = {"PATH", "#{@folder}/bin:#{System.get_env("PATH")}"}
    output = command("mix", ["compile.npu"], environment([path | variables]))
    [file] = Path.wildcard("#{@builds}/npu-*/compile_commands.json")
    {output, file |> File.read!() |> String.replace(Path.dirname(file), "BUILD")}
  end

  defp compile(variables),
    do: command("mix", ["compile", "--warnings-as-errors"], environment(variables))

  defp toolchain_file do
    write("toolchain.cmake", """
    set(CMAKE_SYSTEM_NAME Linux)
    set(CMAKE_SYSTEM_PROCESSOR "$ENV{TARGET_ARCH}")
    set(CMAKE_FIND_ROOT_PATH #{@sysroot})
    foreach(kind INCLUDE LIBRARY PACKAGE)
      set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
    endforeach()
    """)
  end

  defp environment(variables) do
    prefix = String.replace_suffix(System.find_executable("#{@triplet}-gcc"), "-gcc", "")
    preprocessor = "-D_LARGEFILE64_SOURCE -D_FILE_OFFSET_BITS=64 --sysroot #{@sysroot}"
    flags = "-mcpu=cortex-a76 -fPIE -pie -fstack-protector-strong -Wl,-z,now -O2 #{preprocessor}"

    %{
      "MIX_TARGET" => "rpi5",
      "MIX_ENV" => "prod",
      "MIX_BUILD_ROOT" => @builds,
      "NPU_CACHE_DIR" => @cache,
      "NERVES_SDK_SYSROOT" => @sysroot,
      "CROSSCOMPILE" => prefix,
      "CC" => prefix <> "-gcc",
      "CXX" => prefix <> "-g++",
      "AR" => prefix <> "-ar",
      "CPPFLAGS" => preprocessor,
      "CFLAGS" => flags,
      "CXXFLAGS" => flags,
      "LDFLAGS" => "--sysroot=#{@sysroot}",
      "ERTS_INCLUDE_DIR" => @erts_headers,
      # Ninja would delete the dependency files.
      "CMAKE_GENERATOR" => "Unix Makefiles"
    }
    |> Map.merge(
      Map.new(
        ~w(MIX_BUILD_PATH NPU_PREFIX NPU_PRECOMPILED CMAKE_TOOLCHAIN_FILE TARGET_ARCH),
        &{&1, nil}
      )
    )
    |> Map.merge(Map.new(variables))
  end

  defp write(name, content) do
    path = Path.join(@folder, name)
    File.mkdir_p!(Path.dirname(path))
    File.write!(path, content)
    path
  end

  defp command(program, args, env \\ []) do
    {output, status} = System.cmd(program, args, cd: @root, env: env, stderr_to_stdout: true)
    assert status == 0, output
    output
  end
end
