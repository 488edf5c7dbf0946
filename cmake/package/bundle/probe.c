/* Loads only where the host has glibc 2.28 or later, which brought this function. */
#include <threads.h>

int main(void) { return thrd_current() == 0; }
