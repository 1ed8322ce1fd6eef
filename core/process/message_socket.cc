#include "process/message_socket.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/system.h"

namespace npu {
namespace {

struct alignas(cmsghdr) Attachment {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};

  void give_to(msghdr& header) {
    header.msg_control = bytes.data();
    header.msg_controllen = sizeof bytes;
  }
};

bool is_worth_retrying(int code) { return code == EAGAIN || code == EINTR; }

}  // namespace

MessageSocket::Outcome MessageSocket::send(std::span<const std::byte> message,
                                           Clock::time_point deadline,
                                           const FileDescriptor& attached) const {
  int64_t size = std::ssize(message);
  std::array<iovec, 2> parts{{{&size, sizeof size}}};
  msghdr header{};
  header.msg_iov = parts.data();
  header.msg_iovlen = parts.size();
  Attachment attachment;
  if (attached) {
    attachment.give_to(header);
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    const int number = attached.get();
    std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  }

  while (parts[0].iov_len > 0 || !message.empty()) {
    parts[1] = {const_cast<std::byte*>(message.data()),
                std::min(message.size(), kMostBytesPerCall)};
    const ssize_t sent = sendmsg(socket_, &header, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0) {
      if (!is_worth_retrying(errno)) return Outcome::kClosed;
      if (!wait_for(POLLOUT, deadline)) return Outcome::kTimedOut;
      continue;
    }
    header.msg_control = nullptr;
    header.msg_controllen = 0;
    const size_t of_size = std::min<size_t>(sent, parts[0].iov_len);
    parts[0] = {static_cast<char*>(parts[0].iov_base) + of_size, parts[0].iov_len - of_size};
    message = message.subspan(sent - of_size);
  }
  return Outcome::kDone;
}

MessageSocket::Outcome MessageSocket::receive(Buffer& message, Clock::time_point deadline,
                                              FileDescriptor* attached) const {
  int64_t size = 0;
  const Outcome outcome = receive_bytes(&size, sizeof size, deadline, attached);
  if (outcome != Outcome::kDone) return outcome;
  message.resize(size);
  return receive_bytes(message.data(), size, deadline, nullptr);
}

MessageSocket::Outcome MessageSocket::receive_bytes(void* to, size_t size,
                                                    Clock::time_point deadline,
                                                    FileDescriptor* attached) const {
  for (size_t done = 0; done < size;) {
    iovec part{static_cast<char*>(to) + done, std::min(size - done, kMostBytesPerCall)};
    msghdr header{};
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    Attachment attachment;
    if (attached != nullptr) attachment.give_to(header);
    const ssize_t got = recvmsg(socket_, &header, MSG_DONTWAIT | kReceiveCloseOnExec);
    if (got == 0 || (got < 0 && !is_worth_retrying(errno))) return Outcome::kClosed;
    if (got < 0) {
      if (!wait(deadline)) return Outcome::kTimedOut;
      continue;
    }
    if (attached != nullptr && (header.msg_flags & MSG_CTRUNC) != 0) {
      fail(ErrorKind::kLimit, "cannot receive shared memory: too many open files");
    }
    const cmsghdr* rights = attached == nullptr ? nullptr : CMSG_FIRSTHDR(&header);
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS &&
        rights->cmsg_len == CMSG_LEN(sizeof(int))) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights), sizeof number);
      *attached = FileDescriptor(number);
    }
    done += got;
  }
  return Outcome::kDone;
}

bool MessageSocket::wait(Clock::time_point deadline) const { return wait_for(POLLIN, deadline); }

bool MessageSocket::wait_for(short events, Clock::time_point deadline) const {
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd watched{socket_, events, 0};
    const int limit = deadline == kNever ? -1 : std::clamp<int64_t>(left.count(), 0, INT32_MAX);
    if (poll(&watched, 1, limit) > 0) return true;
    if (left.count() <= 0) return false;
  }
}

}  // namespace npu
