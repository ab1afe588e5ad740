/* Tries to have openat2() create set-ID files, by changing its mode while the call is under way. It then fills each in
 * another way and makes it executable. It prints how many files it made, and how many of those were born with a bit. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#define SIZE 4096
#define WAYS 6
#define TRIES 1000

static volatile struct open_how how = {.flags = O_CREAT | O_EXCL | O_RDWR, .mode = 0644};
/* A version, and rwx for the owner, r-x for the group and r-x for others. */
static const unsigned access_list[] = {2, 0x70001, -1U, 0x50004, -1U, 0x50020, -1U};

static void *mode_flip(void *unused) {
    for (;;)
        how.mode ^= S_ISUID | S_ISGID;
    return unused;
}

static int file_grow(int file, int way) {
    int source = open("race", O_RDONLY);
    switch (way) {
    case 0:
        return write(file, "x", 1) != 1;
    case 1:
        return ftruncate(file, SIZE);
    case 2:
        return fallocate(file, 0, 0, SIZE);
    case 3:
        return posix_fallocate(file, 0, SIZE);
    case 4:
        return sendfile(file, source, NULL, SIZE) < 0;
    default:
        return copy_file_range(source, NULL, file, NULL, SIZE, 0) < 0;
    }
}

int main(void) {
    pthread_t flipper;
    int made = 0;
    int born = 0;
    pthread_create(&flipper, NULL, mode_flip, NULL);
    for (int tries = 0; born < WAYS && tries < TRIES; tries++) {
        char name[16];
        struct stat st;
        (void)snprintf(name, sizeof name, "made-%d", born);
        int file = (int)syscall(SYS_openat2, AT_FDCWD, name, &how, sizeof how);
        if (file < 0)
            continue;
        made++;
        if (fstat(file, &st) < 0 || !(st.st_mode & S_ISUID))
            unlink(name);
        else if (file_grow(file, born++) == 0)
            memset(mmap(NULL, SIZE, PROT_WRITE, MAP_SHARED, file, 0), 'x', 1);
        fsetxattr(file, "system.posix_acl_access", access_list, sizeof access_list, 0);
        close(file);
    }
    printf("%d %d\n", made, born);
    return 0;
}
