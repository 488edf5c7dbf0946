/* A bundle's bin/bivy. It is static, so it starts on any node, and then becomes libexec/bivy: on the host's glibc when
 * that is new enough, because GPU drivers and name services are built against it, and otherwise on the bundle's own. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kCannotRun = 127 };

static char* under(const char* root, const char* name) {
  char* path = NULL;
  if (asprintf(&path, "%s/%s", root, name) < 0) exit(kCannotRun);
  return path;
}

static int succeeds(char* program) {
  const pid_t child = fork();
  if (child == 0) {
    close(STDERR_FILENO);
    execl(program, program, NULL);
    _exit(kCannotRun);
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char** argv) {
  char* root = realpath("/proc/self/exe", NULL);
  if (!root) {
    perror("bivy: /proc must be mounted");
    return 1;
  }
  for (int level = 0; level < 2; ++level) *strrchr(root, '/') = '\0';

  char* command[argc + 4];
  command[0] = under(root, "lib/bivy/bundle/libc/ld.so");
  command[1] = "--library-path";
  command[2] = under(root, "lib/bivy/bundle/libc");
  command[3] = under(root, "libexec/bivy");
  memcpy(command + 4, argv + 1, argc * sizeof(char*));

  char** chosen = succeeds(under(root, "lib/bivy/bundle/probe")) ? command + 3 : command;
  execv(chosen[0], chosen);
  fprintf(stderr, "bivy: cannot run %s: %m. Unpack the bundle again, where programs may run.\n", chosen[0]);
  return 1;
}
