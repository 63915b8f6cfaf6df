/*
 * Linked into the daemon under ThreadSanitizer. The kernel sends a file's release only after the
 * replies to its reads. The sanitizer sees that order if a reply is written to /dev/fuse, but it
 * does not know splice. An empty write, which the kernel refuses, shows it the same order.
 */
#include <fcntl.h>
#include <unistd.h>

__typeof__(splice) __real_splice, __wrap_splice;

ssize_t __wrap_splice(int in, off64_t *in_offset, int out, off64_t *out_offset, size_t bytes,
                      unsigned flags)
{
    (void)!write(out, "", 0);
    return __real_splice(in, in_offset, out, out_offset, bytes, flags);
}
