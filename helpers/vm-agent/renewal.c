#include "helpers/vm-agent/renewal.h"

#include "common/guest/etc.h"
#include "common/guest/relay.h"
#include "helpers/vm-agent/agent.h"
#include "helpers/vm-agent/boot.h"
#include "helpers/vm-agent/connections.h"
#include "helpers/vm-agent/watches.h"

#include <linux/random.h>
#include <sys/ioctl.h>
#include <time.h>

/* The guest's root may have replaced anything in /dev by the time that it is saved. */
static int random_device = -1;

void clock_set(gint64 time) {
    clock_settime(CLOCK_REALTIME, &(struct timespec){time / SECONDS, time % SECONDS * 1000});
}

bool kernel_renew(GVariant *request, GError **error) {
    Bytes seed = dict_blob(request, "seed");
    g_autofree struct rand_pool_info *entropy = g_malloc(sizeof *entropy + seed.left);
    entropy->entropy_count = (int)seed.left * 8;
    entropy->buf_size = (int)seed.left;
    memcpy(entropy->buf, seed.at, seed.left);
    if (random_device < 0)
        random_device = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    /* Without the second, the generator would go on with its old key for up to a minute. */
    if (ioctl(random_device, RNDADDENTROPY, entropy) < 0 || ioctl(random_device, RNDRESEEDCRNG) < 0)
        return error_errno(error, "cannot seed its random numbers");
    clock_set((gint64)dict_number(request, "time"));
    return true;
}

bool guest_renew(GVariant *request, GError **error) {
    g_autoptr(GVariant) plan = dict_child(request, "plan");
    const char *hostname = dict_string(request, "hostname");
    if (sethostname(hostname, strlen(hostname)) < 0)
        return error_errno(error, "cannot set its host name");
    if (dict_flag(request, "stale"))
        setting_write("/proc/sys/vm/drop_caches", "3");
    etc_adapt(plan, owner);
    relays_cancel();
    connections_reset();
    watches_renew();
    return true;
}
