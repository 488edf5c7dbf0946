#include "net/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace bivy::net {

Descriptor::Descriptor(int fd, std::string_view action) : fd_(fd) {
  if (fd < 0) throw Error("could not {}: {}.", action, std::generic_category().message(errno));
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

Descriptor Descriptor::duplicate() const { return {fcntl(fd_, F_DUPFD_CLOEXEC, 0), "duplicate a file descriptor"}; }

}  // namespace bivy::net
