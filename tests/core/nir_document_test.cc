#include <utility>

#include "formats/nir/document.h"
#include "support.h"

namespace npu::test {
namespace {

nir::Entry decode_with(nir::Entry member) {
  nir::Entry root;
  member.name = "member";
  root.members.push_back(std::move(member));
  MessageWriter message;
  nir::encode(root, message);
  return nir::decode(message.bytes());
}

TEST_CASE("an encoded NIR entry has only the fields of its kind") {
  using Kind = nir::Entry::Kind;
  CHECK(decode_with({}).members[0].is_group());
  CHECK_THROWS_AS(decode_with({.type = ir::Type::kS64}), Error);
  CHECK_THROWS_AS(decode_with({.shape = {2, 2}}), Error);
  CHECK_THROWS_AS(decode_with({.strings = {"a"}}), Error);
  CHECK_THROWS_AS(decode_with({.kind = Kind::kStrings, .type = ir::Type::kS64, .shape = {0}}),
                  Error);
  CHECK_THROWS_AS(
      decode_with({.kind = Kind::kArray, .type = ir::Type::kS64, .shape = {0}, .strings = {"a"}}),
      Error);
}

}  // namespace
}  // namespace npu::test
