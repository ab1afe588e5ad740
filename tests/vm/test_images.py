"""The boundary as an image's root, on Debian's kernel."""
import json

MAKE = """mkdir -p root/bin root/etc; cp /srv/busybox root/bin/; cp /srv/probe root/bin/
for name in sh cat chmod chown id ls stat touch mount umount ip mknod unshare nc; do
    ln -s busybox root/bin/$name
done
echo root:x:0:0::/root:/bin/sh >root/etc/passwd; tar -cf ~/root.tar --owner 0 --group 0 -C root .; rm -r root
mkdir -p ~/data; echo data >~/data/file; echo dummy >~/secret; echo dummy >.env; echo old >file"""
FORBIDDEN = ["cat /home/alice/secret", "ls /run/dbus", "touch /home/alice/data/file", "mount -o remount,rw /home/alice/data",
             "umount .env", "ip link set lo down", "kill -9 1", "cat /proc/1/environ", "mknod /disk b 259 0",
             "unshare -m sh", "cat .env",
             "echo 1 >/proc/sys/vm/drop_caches", "nc 203.0.113.9 80", "touch /dev/made"]


def test_root_inside_is_confined(guest, alice):
    alice.run("sh", "-ec", MAKE)
    alice.ctl("image", "import", "tiny", alice.home / "root.tar")
    attempts = "".join(f"if ({attempt}) 2>/dev/null; then echo 'worked: {attempt}'; fi; " for attempt in FORBIDDEN)
    script = f"{attempts}echo new >file; touch made; chown 0 file; chmod 4755 file made; " \
        "echo own >/etc/own; chown 7 /etc/own; id -u; cat ../data/file"
    alice.ctl("start", "box", "--image", "tiny", "--read-only", alice.home / "data", "--hide", ".env")
    assert alice.exec("box", "sudo", "sh", "-ec", script).stdout == "0\ndata\n"
    assert alice.run("sh", "-c", "stat -c '%U %a' *; cat file").stdout == "alice 755\nalice 755\nnew\n"
    calls = json.loads(alice.ctl("exec", "box", "--root", "--", "probe").stdout)
    assert {name for name, failure in calls.items() if not failure} == {"unix", "pair", "inet", "inet6", "netlink_route",
                                                                        "prlimit_self"}
    alice.ctl("fork", "box", "copy")
    script = "stat -c %u /etc/own; touch mine; sudo touch roots; stat -c %U roots"
    assert alice.exec("copy", "sh", "-ec", script).stdout == "7\nalice\n"
    alice.ctl("image", "rm", "tiny")
