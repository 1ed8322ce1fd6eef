"""The comparison with the baseline fails for each kind of break, and passes each addition."""

import dataclasses
from xml.etree import ElementTree

import pytest
from scripts.compare_abi import BASELINE, Interface, find_breaks, record

HEADER = (BASELINE.parent / "include" / "npu.h").read_text()
RELEASED = ElementTree.parse(BASELINE).getroot()
EXPORTS = {
    symbol.attrib["name"]: symbol.attrib["version"]
    for symbol in RELEASED.iter("elf-symbol")
    if symbol.attrib["version"].startswith("NPU_")
}
TODAY = Interface(HEADER, RELEASED.attrib["soname"], EXPORTS)

APPENDED = {"} npu_memory;": "size_t more; } npu_memory;"}
TRIM = "NPU_API npu_status npu_graph_trim(npu_graph* graph);"


def edited(edits, **changes):
    header = HEADER
    for old, new in edits.items():
        assert header.count(old) == 1
        header = header.replace(old, new)
    return dataclasses.replace(TODAY, header=header, **changes)


@pytest.mark.parametrize(
    ("edits", "named"),
    [
        ({TRIM: ""}, "npu_graph_trim"),
        ({TRIM: TRIM.replace("graph)", "graph, int all)")}, "npu_graph_trim"),
        ({TRIM: TRIM.replace("npu_status", "void")}, "npu_graph_trim"),
        ({TRIM: TRIM.replace("npu_graph*", "npu_context*")}, "npu_graph_trim"),
        ({"npu_job_run(npu_job* job, int64_t": "npu_job_run(npu_job* job, int32_t"}, "npu_job_run"),
        ({"npu_graph_memory(const ": "npu_graph_memory("}, "npu_graph_memory"),
        ({"(*npu_poll)(void*": "(*npu_poll)(int first, void*"}, "npu_poll"),
        ({"  float raw_scale;": "  int32_t raw_scale;"}, "raw_scale"),
        ({"  int32_t usable;": "  uint32_t usable;"}, "usable"),
        ({"  size_t pooled; ": ""}, "pooled"),
        ({"  size_t pooled; ": "size_t spare;"}, "pooled"),
        ({"  size_t arenas; ": "size_t between; size_t arenas;"}, "arenas"),
        ({"size_t width;\n  size_t height;": "size_t height; size_t width;"}, "width"),
        ({"  size_t arenas; ": "double arenas;"} | APPENDED, "arenas"),
        ({"[4]; /* left, top, right and bottom in": "[5]; /*"}, "box"),
        ({"} npu_option;": "size_t more; } npu_option;"}, "npu_option"),
        ({"} npu_vision_result;": "size_t more; } npu_vision_result;"}, "npu_vision_result"),
        ({"NPU_TYPE_U8 = 10": "NPU_TYPE_U8 = 11"}, "NPU_TYPE_U8"),
        ({"  NPU_IO = 5,": ""}, "NPU_IO"),
        ({"NPU_NO_TIMEOUT (-1)": "NPU_NO_TIMEOUT (-2)"}, "NPU_NO_TIMEOUT"),
    ],
)
def test_a_break_in_the_header_is_named(edits, named):
    assert named in find_breaks(edited(edits))


def test_a_break_in_the_library_is_named():
    others = {name: version for name, version in EXPORTS.items() if name != "npu_job_run"}
    assert "npu_job_run" in find_breaks(edited({}, exports=others))
    assert "npu_job_run" in find_breaks(edited({}, exports=others | {"npu_job_run": "NPU_2"}))
    assert "libnpu.so.2" in find_breaks(edited({}, soname="libnpu.so.2"))
    assert "npu_new" in find_breaks(edited({}, exports=EXPORTS | {"npu_new": "NPU_1"}))


def test_additions_pass_and_are_frozen_once_recorded(tmp_path):
    additions = APPENDED | {
        TRIM: f"{TRIM}\nNPU_API void npu_graph_warm(npu_graph* graph);",
        "  NPU_IO = 5,": "  NPU_IO = 5, NPU_BUSY = 99,",
    }
    later = edited(additions, exports=EXPORTS | {"npu_graph_warm": "NPU_NEXT"})
    assert find_breaks(later) == ""

    baseline = tmp_path / "later.abi"
    baseline.write_text(record(later))
    assert find_breaks(later, baseline) == ""
    breaks = find_breaks(TODAY, baseline)
    assert all(name in breaks for name in ["more", "npu_graph_warm", "NPU_BUSY"])
