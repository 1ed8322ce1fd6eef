// Frames to tensors, and outputs to answers.
#pragma once

#include <string>
#include <vector>

#include "context.h"
#include "descriptor.h"
#include "graph.h"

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

  [[nodiscard]] npu_frame view(ErlNifEnv* env) const;
};
Frame read(ErlNifEnv* env, Term term, As<Frame> as);

// Read from a map with npu_transform's keys.
struct Transform {
  npu_transform fields;
};
Transform read(ErlNifEnv* env, Term term, As<Transform> as);

// Read from a map with the keys :outputs and :descriptors, and perhaps :labels and :anchors.
struct Decoding {
  std::vector<Tensor> outputs;
  std::vector<Descriptor> descriptors;
  std::vector<std::string> labels;
  std::vector<float> anchors;
};
Decoding read(ErlNifEnv* env, Term term, As<Decoding> as);

// Read from a map with the key :frame, and perhaps :labels, :anchors and :timeout_ns.
struct Predicting {
  Frame frame;
  std::vector<std::string> labels;
  std::vector<float> anchors;
  int64_t timeout_ns;
};
Predicting read(ErlNifEnv* env, Term term, As<Predicting> as);

Term vision_prepare(ErlNifEnv* env, Context* context, const std::vector<Frame>& frames,
                    const Descriptor& input, const Options& options);
std::vector<Term> vision_top_k(ErlNifEnv* env, const Decoding& decoding, size_t k,
                               const Options& options);
Term vision_decode(ErlNifEnv* env, const Decoding& decoding, const Transform& transform,
                   const Options& options);
Term vision_predict(ErlNifEnv* env, Graph* graph, const Predicting& request, Options options);

}  // namespace nif
