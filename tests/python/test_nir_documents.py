"""Reading, editing and saving NIR files, against h5py and NIR's reference package."""

import collections
import copy
import inspect
import os
import pickle
import shutil
import subprocess
import sys

import h5py
import nir as reference
import numpy as np
import pytest
from helpers import PATIENCE, run_script, same
from nir_helpers import EXAMPLES, FILES, SAMPLE, chain, contents, damaged_copies, lif, survive

import npu
from npu import nir

UNREADABLE = {
    "demo_norse_incomplete.nir": (npu.InvalidModelError, 'the graph lacks its "edges"'),
    "synthetic_all_nodes_lzf.nir": (npu.UnsupportedError, 'the filter "lzf"'),
}
DANGLING = "braille_noDelay_bias_zero_subgraph.nir"
READABLE = sorted({path.name for path in FILES.glob("*.nir")} - set(UNREADABLE)) if FILES else [""]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.nir"


@pytest.fixture
def edit(path):
    """Opens a copy of the sample with h5py."""
    shutil.copy(SAMPLE, path)
    return lambda: h5py.File(path, "r+")


def as_the_reference_reads(path, **options):
    try:
        return reference.read(path, **options).to_dict()
    except Exception as error:
        return type(error), str(error)


@pytest.mark.shared
@pytest.mark.parametrize("name", READABLE)
def test_real_files_round_trip_exactly(name, path):
    graph = nir.read(FILES / name)
    nir.write(path, graph, validate=name != DANGLING)
    assert contents(path) == contents(FILES / name)
    assert nir.read(path) == graph
    for checks in (True, False):
        np.testing.assert_equal(
            as_the_reference_reads(path, type_check=checks),
            as_the_reference_reads(FILES / name, type_check=checks),
        )


@pytest.mark.shared
@pytest.mark.parametrize("name", UNREADABLE)
@pytest.mark.parametrize("opener", [nir.read, npu.load])
def test_unreadable_files_say_why(name, opener):
    kind, cause = UNREADABLE[name]
    with pytest.raises(kind, match=f"{name}.*{cause}"):
        opener(FILES / name)


@pytest.mark.shared
def test_all_types_and_metadata_are_shown():
    graph = nir.read(FILES / "synthetic_all_nodes_gzip.nir")
    assert graph.version == "1.0.7+g7232ada"
    assert len({node.type for _, node in graph.walk()}) == 19
    assert all(type(node) is getattr(nir, node.type) for _, node in graph.walk())
    assert graph.edges[:2] == [("input", "conv2"), ("conv2", "if")]
    assert graph.nodes["conv2"].padding == "same"
    assert graph.nodes["li"].metadata == {"note": "µ-unit"}
    assert graph.metadata["strings"] == ["a", "bc"]
    assert [type(graph.metadata[key]) for key in ("bool", "f32")] == [np.bool_, np.float32]
    same(graph.metadata["array"], np.int16([[1, 2], [3, 4]]))


def test_the_reference_reads_what_we_build_and_we_read_what_it_builds(path):
    ones = np.ones(2)
    theirs = reference.NIRGraph.from_list(
        reference.Affine(np.eye(2, dtype=np.float32), ones), reference.LI(ones, 2 * ones, 0 * ones)
    )
    reference.write(path, theirs)
    read = nir.read(path)
    same(read.nodes["li"].r, 2 * ones)
    ours = nir.Graph(
        {
            "input": nir.Input([2]),
            "affine": nir.Affine(np.eye(2, dtype=np.float32), ones),
            "li": nir.LI(ones, 2 * ones, v_leak=0 * ones),
            "output": nir.Output([2]),
        },
        theirs.edges,
    )
    nir.write(path, ours)
    np.testing.assert_equal(reference.read(path).to_dict(), theirs.to_dict())
    assert nir.read(path) == ours
    assert read.nodes == ours.nodes


def test_every_dtype_rank_and_oddity_is_kept(edit, path, tmp_path):
    with edit() as file:
        extra = file["node/metadata"]
        for code in "?bhilBHILefdFD":
            for shape in [(), (0,), (2, 0), (3,), (1,) * 20]:
                extra[f"{code} {shape}"] = np.full(shape, 1, code)
        extra["huge"] = np.uint64(2**64 - 1)
        extra["nan"] = np.uint32([0x7FC01234, 0x80000000]).view(np.float32)
        extra["table"] = np.array([["a", ""], ["é", "d"]], h5py.string_dtype())
        extra.create_dataset("no strings", (0,), h5py.string_dtype())
        extra.create_dataset("gzip", data=np.arange(999), compression="gzip", shuffle=True)
        extra.create_dataset("unwritten", (3,), "f4", chunks=(2,), fletcher32=True)
        extra.create_group("a/b")
        file["beside"] = 1
        file["node/nodes/fc1/unknown"] = [1.5]
        file["node/nodes/fc2"].create_group("metadata")
        del file["version"], file["node/nodes/fc2/type"], file["node/nodes/hidden/edges"]
        file["node/nodes/fc2/type"] = ["Linear"]
        file["node/nodes/hidden"].create_dataset("edges", (0, 2), h5py.string_dtype())
    graph = nir.read(path)
    assert graph.version is None
    assert graph.nodes["hidden"].nodes["lif"].v_reset is None
    nir.write(tmp_path / "copy.nir", graph)
    assert contents(tmp_path / "copy.nir") == contents(path)


def test_other_writers_forms_are_read(path):
    with h5py.File(path, "w", userblock_size=512, libver="latest") as file:
        file["node/type"] = np.bytes_("NIRGraph")
        file["node/edges"] = np.array([["in", "scale"]], "S")
        file["node/nodes/scale/type"] = np.array(["Scale"], "S9")
        file["node/nodes/scale/scale"] = np.array([1.5, -2], ">f4")
    graph = nir.read(path.read_bytes())
    assert graph.edges == [("in", "scale")]
    same(graph.nodes["scale"].scale, np.float32([1.5, -2]))


def test_edits_are_saved(path):
    graph = nir.read(SAMPLE)
    neuron = graph.nodes["readout"]
    neuron.tau[0] = 7
    neuron.v_threshold *= 2
    neuron.r = 3
    neuron.v_reset = None
    graph.version = "2"
    with pytest.raises(AttributeError, match="no field 'tua'"):
        neuron.tua = 1
    nir.write(path, graph)
    with h5py.File(path) as file:
        saved = file["node/nodes/readout"]
        assert (saved["tau"][0], saved["v_threshold"][1], saved["r"][()]) == (7, 2, 3)
        assert "v_reset" not in saved
        assert file["version"][()] == b"2"


@pytest.mark.parametrize(
    "name", sorted(set(nir.__all__) - {"Graph", "NIRGraph", "Node", "read", "write"})
)
def test_nodes_take_the_references_arguments(name):
    names = [
        key for key in inspect.signature(getattr(reference, name)).parameters if key != "metadata"
    ]
    given = {key: [index] for index, key in enumerate(names)}
    node = getattr(nir, name)(*given.values())
    assert len(node.FIELDS) == len(names)
    assert {key: getattr(node, key).tolist() for key in names} == given
    assert getattr(nir, name)(**given) == node


def test_a_shape_may_be_given_under_the_name_of_its_port():
    assert nir.Input({"input": [3]}) == nir.Input(shape=[3])
    assert nir.Output(output_type={"output": [3]}) == nir.Output([3])
    assert nir.Flatten({"input": [3]}) == nir.Flatten([3])
    with pytest.raises(TypeError, match="once"):
        nir.Input([3], input_type=[3])


@pytest.mark.parametrize("version", [None, "1.0.7", "9"])
def test_only_the_outermost_version_counts(version, path):
    graph = chain([1], inner=chain([1]))
    graph.nodes["inner"].version = version
    nir.write(path, graph)
    read = nir.read(path)
    assert read == graph
    assert read.nodes == graph.nodes
    graph.version = "other"
    assert read != graph
    graph.nodes["inner"].edges.clear()
    assert read.nodes != graph.nodes


def test_a_large_network_takes_its_edges_from_an_iterator():
    edges = ((f"n{number}", f"n{number + 1}") for number in range(20_000))
    assert len(nir.Graph({}, edges).edges) == 20_000


def test_equality_compares_bits():
    def graph(tau):
        return chain([1], lif=lif(tau=tau))

    assert graph(np.nan) == graph(np.nan)
    for other in (-0.0, np.float32(0), [0.0], 0):
        assert graph(0.0) != graph(other)
    sample = nir.read(SAMPLE)
    assert copy.deepcopy(sample) == pickle.loads(pickle.dumps(sample)) == sample


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda g: g.edges.append(("fc1", "fc9")), 'the node "fc9" is missing'),
        (lambda g: g.nodes["hidden"].edges.append(("x", "lif")), '"hidden".*"x" is missing'),
        (lambda g: g.edges.append(("fc1", "hidden")), 'duplicate edge, from "fc1" to "hidden"'),
        (lambda g: delattr(g.nodes["readout"], "tau"), r'"readout" \(LIF\) lacks its "tau"'),
        (lambda g: setattr(g.nodes["fc1"], "type", "Attention"), "Attention.*does not define"),
        (lambda g: g.nodes.update(p=nir.SumPool2d([2, 2, 2], 1, 0)), "3 extents, not 2"),
        (
            lambda g: g.nodes.update(c=nir.Conv2d([1, 2, 3], [[[[1]]]], 1, 0, 1, 1, [0])),
            '"input_shape".*3 extents, not 2',
        ),
    ],
)
def test_validation_refuses_what_preservation_writes(spoil, cause, path):
    graph = nir.read(SAMPLE)
    spoil(graph)
    with pytest.raises(npu.InvalidModelError, match=cause):
        nir.write(path, graph)
    assert not path.exists()
    nir.write(path, graph, validate=False)
    assert nir.read(path) == graph


@pytest.mark.parametrize(
    "metadata",
    [{"a/b": 1}, {"": 1}, {"..": 1}, {"a\0": 1}, {1: 1}]
    + [{"key": value} for value in ("a\0", None, 2**70, [1, "a"], [[1], [1, 2]], np.longdouble(1))],
    ids=repr,
)
def test_what_no_file_can_hold_leaves_the_old_file(metadata, path):
    path.write_bytes(b"old")
    with pytest.raises(npu.InvalidArgumentError, match=r"/node/metadata"):
        nir.write(path, nir.Graph(metadata=metadata), validate=False)
    assert path.read_bytes() == b"old"


def test_a_graph_that_contains_itself_is_refused(path):
    graph = nir.Graph()
    graph.nodes["self"] = graph
    with pytest.raises(npu.InvalidArgumentError, match="contains itself"):
        nir.write(path, graph)


def test_a_save_that_fails_midway_leaves_the_old_file_and_nothing_else(path):
    path.write_bytes(b"old")
    message = run_script(f"""
        import resource
        graph = npu.nir.read({str(SAMPLE)!r})
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        try:
            npu.nir.write({str(path)!r}, graph)
        except OSError as error:
            print(error)
    """)
    assert message == f'io: cannot write "{path}": File too large'
    assert (os.listdir(path.parent), path.read_bytes()) == ([path.name], b"old")


def test_a_save_keeps_permissions_and_links(path, tmp_path):
    path.write_bytes(b"old")
    path.chmod(0o640)
    (tmp_path / "link").symlink_to(path)
    nir.write(tmp_path / "link", nir.Graph())
    assert (tmp_path / "link").is_symlink()
    assert (path.stat().st_mode & 0o777, nir.read(path)) == (0o640, nir.Graph())
    with pytest.raises(FileNotFoundError):
        nir.write(tmp_path / "missing" / "graph.nir", nir.Graph())
    with pytest.raises(IsADirectoryError):
        nir.write(tmp_path, nir.Graph())


def virtual(file):
    layout = h5py.VirtualLayout((2,), "f4")
    layout[:] = h5py.VirtualSource(SAMPLE, "node/nodes/readout/r", (2,))
    file.create_virtual_dataset("node/x", layout)


def nested(file):
    file.create_group("node/metadata/" + "a/" * 70)


def doubling(file):
    """Hard links that would unfold into 2**40 groups."""
    for level in range(40):
        inner = file.create_group(f"level {level}")
        if level > 0:
            inner["a"] = inner["b"] = file[f"level {level - 1}"]


def put(name, value):
    def spoil(file):
        file.pop(name, None)
        if value is not None:
            file[name] = value(file) if callable(value) else value

    return spoil


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (put("node/x", h5py.SoftLink("/version")), 'unsupported.*"/node/x".* a soft link'),
        (put("node/x", h5py.ExternalLink(SAMPLE, "/node")), "unsupported.*an external link"),
        (virtual, "unsupported.*virtual dataset"),
        (
            lambda file: file.create_dataset("x", (4,), "u1", external=[(SAMPLE, 0, 4)]),
            "unsupported.*external storage",
        ),
        (put("node/nodes/hidden/nodes/x", lambda file: file["node"]), "invalid model.*cycle"),
        (put("x", lambda file: file["/"]), "invalid model.*cycle"),
        (
            lambda file: file.create_dataset("x", (2**20, 2**20), "f8", chunks=(8, 8)),
            "memory_limit",
        ),
        (nested, "limit.*64 deep"),
        (doubling, "limit.*node_limit"),
        (put("x", np.zeros(1, "i4,i4")), "unsupported.*neither numbers nor strings"),
        (put("node", None), 'invalid model.*no group "node"'),
        (put("node/type", "LIF"), 'invalid model.*root node is of type "LIF"'),
        (put("node/nodes/fc1/type", None), 'invalid model.*"fc1" lacks its "type"'),
        (put("node/nodes/fc1", 1), r'invalid model.*"fc1" is s64\[\], not a group'),
        (put("node/edges", ["a", "b"]), "invalid model.*not pairs of names"),
    ],
)
def test_unsafe_and_incomplete_files_are_refused(spoil, cause, edit, path):
    with edit() as file:
        spoil(file)
    with pytest.raises(npu.Error, match=cause):
        nir.read(path, node_limit=500)


def test_limits_are_the_callers_to_set(edit, path):
    with edit() as file:
        file["node/metadata/text"] = "x" * 1_000_000
    assert len(nir.read(path, memory_limit=1_100_000).metadata["text"]) == 1_000_000
    with pytest.raises(npu.LimitError, match=r'"/node/metadata/text".* 900000 bytes'):
        nir.read(path, memory_limit=900_000)
    with pytest.raises(npu.LimitError, match="more than the 5 nodes"):
        nir.read(path, node_limit=5)


def test_what_is_not_hdf5_is_refused(path):
    with pytest.raises(FileNotFoundError):
        nir.read(path)
    with pytest.raises(npu.InvalidModelError, match="signature of HDF5"):
        nir.read(b"text")
    with pytest.raises(npu.InvalidModelError, match=r"damaged.*truncated"):
        nir.read(SAMPLE.read_bytes()[:5000])


def test_damaged_files_give_an_error_or_a_graph():
    outcomes = collections.Counter(map(survive, damaged_copies(SAMPLE.read_bytes(), 60, seed=1)))
    assert outcomes["ran"] > 0
    assert outcomes[npu.InvalidModelError] > 0


def test_hdf5_stays_out_of_the_callers_process():
    script = f"npu.load({str(SAMPLE)!r}); print('hdf5' in open('/proc/self/maps').read())"
    assert run_script(script) == "False"


def example(*arguments):
    command = [sys.executable, EXAMPLES / "nir_inspect.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=True)


def test_the_example_shows_nested_parameters_and_falls_back_to_preservation(path, tmp_path):
    shown = example().stdout
    assert "    r: float32 [10] 4.0 4.0 4.0 4.0 4.0 4.0 4.0 4.0 ...\n" in shown
    assert "    v_reset: absent\n" in shown
    assert "Saved and verified" in shown
    assert "preservation" not in shown

    nir.write(path, nir.Graph({"lif": lif(tau=np.nan)}, [("lif", "gone")]), validate=False)
    shown = example(path, tmp_path / "copy.nir").stdout
    assert '"gone" is missing\nSaving in preservation mode.\nSaved and verified' in shown
