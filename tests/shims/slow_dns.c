/*
 * For LD_PRELOAD: a resolver that asks no one. It finds "slow.invalid" never, and takes every other
 * name for this machine.
 */
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    while (name && strcmp(name, "slow.invalid") == 0)
        sleep(1);
    __typeof__(getaddrinfo) *real;
    void *symbol = dlsym(RTLD_NEXT, "getaddrinfo");
    memcpy(&real, &symbol, sizeof real);
    return real("127.0.0.1", service, req, pai);
}
