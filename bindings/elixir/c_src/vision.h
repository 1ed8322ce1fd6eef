// Frames to tensors, and outputs to classes and boxes.
#pragma once

#include <string>
#include <vector>

#include "context.h"
#include "descriptor.h"

namespace nif {

// Read from a map with npu_frame's keys.
struct Frame {
  Binary data;
  std::string format;
  std::string color;
  size_t width;
  size_t height;
  size_t stride;
  size_t chroma_offset;
};
Frame read(ErlNifEnv* env, Term term, As<Frame> as);

// Read from a map with npu_transform's keys.
struct Transform {
  npu_transform fields;
};
Transform read(ErlNifEnv* env, Term term, As<Transform> as);

// Read from a map with the keys :outputs, :descriptors and :limit, and perhaps :labels and
// :anchors.
struct Decoding {
  std::vector<Tensor> outputs;
  std::vector<Descriptor> descriptors;
  std::vector<std::string> labels;
  std::vector<float> anchors;
  size_t limit;
};
Decoding read(ErlNifEnv* env, Term term, As<Decoding> as);

Term vision_prepare(ErlNifEnv* env, Context* context, const Frame& frame, const Descriptor& input,
                    const Options& options);
std::vector<Term> vision_top_k(ErlNifEnv* env, const Decoding& decoding, const Options& options);
std::vector<Term> vision_detect(ErlNifEnv* env, const Decoding& decoding,
                                const Transform& transform, const Options& options);

}  // namespace nif
