"""`sandboxctl --help`."""


def groups(user):
    """From each title to the verbs below it."""
    paragraphs = [paragraph.splitlines() for paragraph in user.ctl("--help").stdout.split("\n\n")]
    return {title: [row.split()[0] for row in rows] for title, *rows in paragraphs if title.endswith(":")}


def test_first_verbs_come_first_and_the_rest_by_task(alice):
    found = groups(alice)
    assert next(iter(found.items())) == ("Start here:", ["start", "run", "agent", "list", "diff", "apply"])
    assert {"allow", "deny", "publish"} <= set(found["Control the network and secrets:"])
    assert all(3 <= len(verbs) <= 12 for verbs in found.values())


def test_every_verb_is_listed_once_and_has_help_of_its_own(alice):
    listed = [verb for verbs in groups(alice).values() for verb in verbs]
    assert sorted(listed) == sorted(set(alice.ctl("--complete", "").stdout.split()))
    for verb in listed:
        assert alice.ctl(verb, "--help").stdout.startswith(f"Usage: sandboxctl {verb} ")
