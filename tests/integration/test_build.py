"""`image build`: a Dockerfile, built by buildah in a throwaway sandbox."""
import signal

import pytest

from engines import Redirecting
from harness import eventually, host
from images import busybox_root, entry, import_image, remove_built
from test_images import repository  # noqa: F401
from testhost import HELLO, OTHER_V4

STAGES = """# syntax=docker/dockerfile:1
ARG BASE=absent
ARG TAG
FROM --platform=$BUILDPLATFORM ${BASE}:${TAG:-latest} AS Tools
ARG WHO=nobody
RUN echo "$WHO" >/greeting && cat /proc/sys/kernel/random/uuid >/once && echo step-has-run
USER dev
RUN mkdir ~/team && chmod g+s ~/team

from base as final
COPY --from=Tools /greeting /once /
COPY --from=Tools --chown=dev /home/dev /home/dev
COPY --from=extra \\
     # a comment within the instruction
     /extra /
COPY page /
ENV MODE=built

FROM never-pulled AS unused
"""


def build(user, dockerfile, *argv, **options):
    user.write("project/Dockerfile", dockerfile)
    return user.ctl("image", "build", "app", *argv, **options)


def shown(user, script):
    return user.ctl("run", "--image", "app", "--", "sh", "-ec", script).stdout


def images(user):
    return sorted(image["name"] for image in user.json("image", "list"))


def test_arguments_stages_and_the_cache(builder):
    import_image(builder, "extra", busybox_root(entry("extra", "more\n")))
    builder.write("project/page", "one\n")
    options = "--build-arg", "BASE=base", "--build-arg", "WHO", "--target", "final"
    first = build(builder, STAGES, *options, env={"WHO": "a $b 'c'"})
    assert "step-has-run\n" in first.stderr and "STEP 2/" in first.stderr
    assert [first.stdout] == [image["digest"] + "\n" for image in builder.json("image", "list") if image["name"] == "app"]
    assert shown(builder, "cat /greeting /extra /page; echo $MODE; stat -c %U /home/dev/team") == \
        "a $b 'c'\nmore\none\nbuilt\ndev\n"
    once = shown(builder, "cat /once")

    assert build(builder, STAGES, *options, env={"WHO": "a $b 'c'"}).stdout == first.stdout
    builder.write("project/page", "two\n")
    build(builder, STAGES, *options, env={"WHO": "a $b 'c'"})
    assert shown(builder, "cat /once /page") == once + "two\n"
    build(builder, STAGES, *options, "--no-cache", env={"WHO": "a $b 'c'"})
    assert shown(builder, "cat /once") != once
    assert images(builder) == ["app", "base", "extra"] and builder.json("list") == []


@pytest.mark.every_release
def test_steps_see_the_context_less_ignored_and_hidden_files(builder):
    for name in "included", "ignored", "logs/a.log", "logs/keep.log", ".env", "sub/.env", "private":
        builder.write(f"project/{name}", "dummy-secret" if "env" in name else "text")
    builder.write(".ssh/id_ed25519", "dummy-secret")
    builder.link("project/link", builder.home / ".ssh/id_ed25519")
    builder.write("project/.sandbox.conf", "[Sandbox]\nHide=private\n")
    builder.write("project/.dockerignore", "\ufeffignored\r\nlogs/*.log\r\n!logs/keep.log\r\n.*ignore\r\n.sandbox.conf\r\n")
    builder.write("elsewhere/Build",
                  "\ufeffFROM base\r\nCOPY . /copied\r\nRUN --mount=target=/all cp -a /all /mounted; \\\r\n"
                  f"  env >/env; ls {builder.home} /cache >/seen; touch /all/made; true\r\n")
    builder.ctl("image", "build", "app", "--file", "elsewhere/Build", "project", cwd=builder.home,
                env={"KEY": "dummy-secret"})
    for folder in "copied", "mounted":
        assert shown(builder, f"cd /{folder}; find . -type f | sort") == "./included\n./logs/keep.log\n"
    assert shown(builder, "cat /seen; ! grep -rs dummy-secret /env /copied /mounted") == ""
    assert not (builder.project / "made").exists()

    (builder.project / ".dockerignore").unlink()
    builder.link("project/.dockerignore", builder.home / ".ssh/id_ed25519")
    assert "leads out of" in build(builder, "FROM base\n", status=125).stderr
    (builder.project / ".dockerignore").unlink()
    (builder.project / "Dockerfile").unlink()
    builder.link("project/Dockerfile", builder.home / ".ssh/id_ed25519")
    assert "leads out of" in builder.refused("image", "build", "app")


def test_steps_reach_only_allowed_hosts(builder, far):
    builder.write(".config/sandboxd/defaults.conf", "[Sandbox]\nAllow=allowed.test\n")
    fetch = "FROM base\nRUN wget -qO /page http://allowed.test/\n"
    told = build(builder, fetch, status=125).stderr
    assert "blocked allowed.test" in told and "--allow allowed.test" in told and "allowed.test" not in far.lookups
    assert images(builder) == ["base"]
    build(builder, f"{fetch}RUN ! wget -q http://{OTHER_V4}/\nADD http://allowed.test/ /added\n", "--allow", "allowed.test")
    assert shown(builder, "sudo cat /page /added") == HELLO * 2 and OTHER_V4 not in far.connections
    assert "blocked unlisted.test" in build(builder, "FROM base\nADD http://unlisted.test/ /a\n", status=125).stderr


@pytest.mark.every_release
def test_apt_and_registries_work_in_a_step_and_leave_no_trace(dave, repository):  # noqa: F811
    dave.write(".npmrc", "registry=https://sibling.test/npm/\n//sibling.test/npm/:_authToken=dummy-secret\n")
    try:
        build(dave,
              "FROM debian\nRUN apt-get -qq update && apt-get -qq install -y greeter && cp $NPM_CONFIG_GLOBALCONFIG /npm\n",
              "--allow", "@apt", "--allow", "@npm")
        assert shown(dave, "greet; stat -c %U /var/lib/greeter") == "greetings\ngreeter\n"
        settings = shown(dave, "cat /npm")
        assert "sibling.test/npm" in settings and "dummy-secret" not in settings
        assert [image["env"] for image in dave.json("image", "list") if image["name"] == "app"][0] == \
            ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]
    finally:
        remove_built(dave)


def test_a_missing_base_is_pulled_with_its_settings(builder, far):
    registry = Redirecting(far, "index.test", "index.test", "sibling.test")
    registry.add("team/tools", busybox_root(entry("work/", uid=7)), tag="1", User="7", WorkingDir="/work",
                 Env=["PATH=/bin", "ODD=a \"b\" $c"])
    build(builder, "FROM index.test/team/tools:1\nRUN echo $(id -u) $PWD \"$ODD\" >here\n")
    assert shown(builder, "cat /work/here") == '7 /work a "b" $c\n' and "index.test/team/tools:1" in images(builder)


def test_bad_input_is_explained_and_keeps_the_old_image(builder, policy):
    assert "has no Dockerfile" in builder.refused("image", "build", "app")
    good = build(builder, "FROM base\nRUN true\n").stdout.strip()
    for dockerfile, argv, told in [("FROM base\nRUN echo \"$(printf '\\033')]0;x\"; exit 3\n", [], "exit status 3"),
                                   ("FROM base\nNONSENSE\n", [], "NONSENSE"),
                                   ("FROM dir:/etc\n", [], "write [REGISTRY/]NAME"),
                                   ("FROM $UNSET\n", [], "give each argument"), ("FROM base\n", ["--target", "x"], '"x"'),
                                   ("FROM base\n", ["absent"], "not a folder"), ("#" * 300_000, [], "256 KiB"),
                                   ("FROM base\n", ["--allow", "a b c"], "a b c")]:
        assert told in build(builder, dockerfile, *argv, status=125).stderr
    assert good in [image["digest"] for image in builder.json("image", "list")] and images(builder) == ["app", "base"]
    assert "only for" in builder.refused("image", "list", "--target", "x") and builder.json("trash") == []
    here = build(builder, "FROM base\nRUN <<END\nset -e\nEND\n", status=None)
    assert here.returncode == 0 or "need buildah 1.33" in here.stderr
    policy("Images=none")
    assert "forbids images" in build(builder, "FROM base\n", status=125).stderr


def test_an_interrupted_build_leaves_nothing_running(builder):
    builder.write("project/Dockerfile", "FROM base\nRUN sleep 7041\n")
    client = builder.spawn("image", "build", "app", env={"TMPDIR": str(builder.folder("scratch"))})
    eventually(lambda: host("pgrep", "-xf", "sleep 7041", check=False), 60)
    client.send_signal(signal.SIGKILL)
    client.communicate(timeout=180)
    eventually(lambda: not builder.json("list") and not any(builder.folder("scratch").iterdir()))
    assert not host("pgrep", "-xf", "sleep 7041", check=False) and images(builder) == ["base"]
    build(builder, "FROM base\nRUN true\n")
