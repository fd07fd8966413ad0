/* The calls of macOS's C library that casel makes, over Linux's. Structures are laid out as in
   XNU's sys/proc_info.h, so a wrong offset or argument in casel shows. Preloaded, it also refuses
   the connections and signals that the stand-in for sandbox-exec lists. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

struct descriptor { int32_t number; uint32_t type; };
struct open_file {
    struct { uint32_t flags, status; int64_t offset; int32_t type; uint32_t guards; } file;
    struct {
        uint32_t device; uint16_t mode, links; uint64_t inode; uint32_t user, group;
        int64_t times[8], size, blocks; int32_t block_size; uint32_t flags, generation, special;
        int64_t spare[2];
    } stat;
    int32_t type, padding, disk[2];
};

int sysctlbyname(const char *name, char *value, size_t *size, void *new, size_t new_size) {
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "r");
    int is_known = !strcmp(name, "kern.bootsessionuuid") && !new_size && fgets(value, *size, file);
    fclose(file);
    return is_known ? 0 : -1;
}

/* As on APFS, the new file has its original's mode and times. */
int fclonefileat(int source, int folder, const char *path, int flags) {
    struct stat found;
    off_t done = 0;
    int target = folder == -2 ? open(path, O_WRONLY | O_CREAT | O_EXCL, 0600) : -1;
    if (target < 0 || fstat(source, &found)) return -1;
    while (sendfile(target, source, &done, 1 << 30) > 0) {}
    fchmod(target, found.st_mode & 0777);
    futimens(target, (struct timespec[]){found.st_atim, found.st_mtim});
    return close(target);
}

int copyfile(const char *source, const char *target, void *state, uint32_t flags) {
    char names[4096], value[4096];
    ssize_t size = flags & 4 ? listxattr(source, names, sizeof names) : 0;
    for (char *name = names; name < names + size; name += strlen(name) + 1)
        setxattr(target, name, value, getxattr(source, name, value, sizeof value), 0);
    return 0;
}

int proc_pidinfo(int pid, int flavor, uint64_t argument, struct descriptor *list, int size) {
    char path[64];
    int count = 0;
    sprintf(path, "/proc/%d/fd", pid);
    DIR *folder = flavor == 1 ? opendir(path) : NULL;
    if (!folder) return 0;
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] == '.' || (list && (count + 1) * sizeof *list > size)) continue;
        if (list) list[count] = (struct descriptor){atoi(entry->d_name), 1};
        count++;
    }
    closedir(folder);
    return (list ? count : count + 20) * sizeof *list;
}

int proc_pidfdinfo(int pid, int number, int flavor, struct open_file *info, int size) {
    char path[64];
    struct stat link, file;
    sprintf(path, "/proc/%d/fd/%d", pid, number);
    if (flavor != 1 || size < sizeof *info || lstat(path, &link) || stat(path, &file)) return 0;
    memset(info, 0xff, sizeof *info);
    info->file.flags = (link.st_mode & S_IRUSR ? 1 : 0) | (link.st_mode & S_IWUSR ? 2 : 0);
    info->stat.device = file.st_dev;
    info->stat.inode = file.st_ino;
    return sizeof *info;
}

/* Each line of the variable is `+` or `-` and how a destination starts. The last match decides. */
static int may_reach(const char *destination) {
    int is_allowed = 0;
    for (const char *line = getenv("STAND_IN_DESTINATIONS"); line && *line;) {
        size_t length = strcspn(line, "\n");
        if (!strncmp(destination, line + 1, length - 1)) is_allowed = *line == '+';
        line += length + 1;
    }
    return is_allowed;
}

int connect(int socket, const struct sockaddr *address, socklen_t size) {
    int (*real)(int, const struct sockaddr *, socklen_t) = dlsym(RTLD_NEXT, "connect");
    const struct sockaddr_in *four = (void *)address;
    const struct sockaddr_in6 *six = (void *)address;
    char destination[PATH_MAX + 16], path[PATH_MAX];
    int family = address->sa_family;
    if (family == AF_UNIX && realpath(((struct sockaddr_un *)address)->sun_path, path)) {
        sprintf(destination, "unix%s/", path);
    } else if (family == AF_INET || family == AF_INET6) {
        uint32_t host = ntohl(four->sin_addr.s_addr);
        int is_local = family == AF_INET ? host == INADDR_LOOPBACK || !host
                                         : IN6_IS_ADDR_LOOPBACK(&six->sin6_addr);
        sprintf(destination, "ip/%s/%d/", is_local ? "localhost" : "far", ntohs(four->sin_port));
    } else {
        return real(socket, address, size);
    }
    if (may_reach(destination)) return real(socket, address, size);
    errno = EPERM;
    return -1;
}

/* The session stands for the sandbox. */
int kill(pid_t pid, int number) {
    const char *own = getenv("STAND_IN_SESSION");
    pid_t session = pid > 0 ? getsid(pid) : -1;
    if (own && session >= 0 && session != atoi(own) && session != getsid(0)) {
        errno = EPERM;
        return -1;
    }
    return ((int (*)(pid_t, int))dlsym(RTLD_NEXT, "kill"))(pid, number);
}

int sandbox_check(pid_t pid, const char *operation, int type) { return 0; }
