"""What becomes of a root, and of its layers, when things are removed or go wrong."""
from harness import eventually, kill_daemon
from images import busybox_root, import_image, layers_of, oci_archive, remove_images


def test_our_variables_win_over_the_images(alice):
    import_image(alice, "small", oci_archive(busybox_root(), env=["SSL_CERT_FILE=/own.pem", "OWN=kept"]))
    seen = alice.ctl("run", "--image", "small", "--", "sh", "-c", "echo $SSL_CERT_FILE $OWN").stdout
    remove_images(alice)
    assert seen == "/.sandbox/authorities.pem kept\n"


def test_cached_set_up_goes_with_its_image(alice):
    before = layers_of(alice)
    import_image(alice, "small", busybox_root())
    alice.template("team", "[Sandbox]\nImage=small\nSetup=echo made >/mark\n")
    alice.start("box", "--template", "team")
    remove_images(alice)
    assert alice.sh("cat /mark", "box") == "made\n"
    alice.ctl("rm", "--force", "--purge", "box")
    eventually(lambda: layers_of(alice) <= before)


def test_archive_wins_over_a_half_deleted_root(dave):
    folder = dave.home_of(dave.start("box", "--image", "debian")).parent
    dave.sh("echo work >/mark", "box", "--root")
    dave.ctl("archive", "box")
    next(folder.glob("tree-*/data.tar.zst")).with_name("data").mkdir()
    assert dave.sh("cat /mark", "box") == "work\n"


def test_interrupted_first_commands_are_reported(alice):
    alice.template("slow", "[Sandbox]\nOnCreate=touch began; sleep 600\n")
    client = alice.spawn("start", "box", "--template", "slow")
    eventually((alice.project / "began").exists)
    kill_daemon()
    client.wait(30)
    assert "OnCreate=" in alice.ctl("start", "box").stderr
    alice.template("quick", "[Sandbox]\nOnCreate=true\n")
    assert "OnCreate=" not in alice.ctl("start", "other", "--template", "quick").stderr
