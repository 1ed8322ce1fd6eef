#pragma once

// What the models of the domain ai.onnx.ml share.

#include <string_view>

#include "formats/onnx/node_reader.h"

namespace npu::onnx {

// The first input as [rows, features] of this type. A vector is one row.
Id feature_rows(NodeReader& reader, Type type = Type::kF32);

// In the order of their numbers in TreeEnsemble.
enum class PostTransform { kNone, kSoftmax, kLogistic, kSoftmaxOfNonzero, kProbit };
PostTransform read_post_transform(const NodeReader& reader);
Id transformed(Emitter& emit, Id scores, PostTransform transform);

class Classes {
 public:
  // `numbers` is the attribute that lists them, if they have no names.
  Classes(NodeReader& reader, std::string_view numbers);

  int64_t count() const { return std::ssize(labels_); }
  // Gives a classifier's outputs: the class at each of `places`, and the transformed scores.
  void give(Id places, Id scores) const;
  // The same for a score of each class, of which the highest wins.
  void give_best(Id scores) const { give(reader_.arg_max(scores, 1), scores); }
  // The same for two classes and scores [rows, 1], which are for the second. Those are chances or
  // margins.
  void give_binary(Id scores, bool are_chances) const;

 private:
  NodeReader& reader_;
  Integers labels_;
  Form form_ = Form::kTensor;
};

}  // namespace npu::onnx
