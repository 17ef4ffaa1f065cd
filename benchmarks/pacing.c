// Preloaded, it paces each TCP connection that a process makes or accepts.
//
// The rate, in bytes a second, is read at each connection from the file that PACING_FILE names.
// Linux paces TCP by itself, so this needs neither root nor a queueing discipline.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

static int paced(int socket) {
  const int error = errno;
  const char* path = getenv("PACING_FILE");
  FILE* file = socket >= 0 && path ? fopen(path, "r") : NULL;
  unsigned long rate;
  if (file && fscanf(file, "%lu", &rate) == 1)
    setsockopt(socket, SOL_SOCKET, SO_MAX_PACING_RATE, &rate, sizeof rate);
  if (file) fclose(file);
  errno = error;
  return socket;
}

#define NEXT(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))

int connect(int socket, const struct sockaddr* address, socklen_t length) {
  return NEXT(connect)(paced(socket), address, length);
}

int accept(int socket, struct sockaddr* address, socklen_t* length) {
  return paced(NEXT(accept)(socket, address, length));
}

int accept4(int socket, struct sockaddr* address, socklen_t* length, int flags) {
  return paced(NEXT(accept4)(socket, address, length, flags));
}
