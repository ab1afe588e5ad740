"""Templates made from other sandboxes' settings, and the sandboxes that they give."""
import json

import pytest

HELLO = "hello from the test host\n"
HOSTS = {"allowedDomains": ["allowed.test", "*.wild.test", "sibling.test:80"], "deniedDomains": ["a.b.wild.test"]}
FORMS = {"claude": {"model": "x", "sandbox": {"network": HOSTS}}, "short": {"sandbox": HOSTS}, "srt": {"network": HOSTS}}
PLAIN = json.dumps(FORMS["claude"], indent=2)


def convert(user, settings, path="settings.json", **options):
    """Saves the template as "imported". Returns its rules and paths, and the notes."""
    file = user.write(path, settings if isinstance(settings, (str, bytes)) else json.dumps(settings))
    done = user.ctl("policy", "import", file, **options)
    user.template("imported", done.stdout)
    for note in done.stderr.splitlines():
        assert "# " + note.removeprefix("sandboxctl: ") in done.stdout.splitlines()
    assert [template.get("error") for template in user.json("templates") if template["name"] == "imported"] == [None]
    return [line for line in done.stdout.splitlines()[3:] if line and line[0] != "#"], done.stderr


def reaches(user, target):
    done = user.ctl("exec", "--", "curl", "-sS", f"http://{target}/", status=None)
    assert done.stdout == HELLO or "blocked" in done.stderr, done
    return done.stdout == HELLO


@pytest.mark.parametrize("form", FORMS)
def test_a_host_without_a_port_means_any_port(alice, far, form):
    assert convert(alice, FORMS[form]) == (
        ["Deny=a.b.wild.test", "Allow=allowed.test:*", "Allow=*.wild.test:*", "Allow=sibling.test:80"], "")
    alice.start("--template", "imported")
    assert reaches(alice, "allowed.test:8080") and reaches(alice, "sibling.test")
    for target in "a.b.wild.test:8080", "sibling.test:8080", "unlisted.test":
        assert not reaches(alice, target)
    alice.ctl("revoke", "a.b.wild.test")
    assert reaches(alice, "a.b.wild.test:8080")


@pytest.mark.parametrize("allowed, denied, reached, refused", [
    (["*"], ["sibling.test"], ["unlisted.test:8080"], ["sibling.test:8080"]),
    (["allowed.test", "six.test"], ["*:8080"], ["allowed.test", "six.test"], ["allowed.test:8080", "six.test:8080"]),
    (["allowed.test", "*"], ["*"], [], ["allowed.test", "unlisted.test"])])
def test_a_bare_star(alice, far, allowed, denied, reached, refused):
    convert(alice, {"network": {"allowedDomains": allowed, "deniedDomains": denied}})
    alice.start("--template", "imported")
    assert [target for target in reached + refused if reaches(alice, target)] == reached


def test_what_is_left_out_is_listed_without_its_secrets(alice):
    lines, notes = convert(alice, {"sandbox": {"excludedCommands": ["docker"], "network": {
        "allowedDomains": ["localhost", "127.0.0.1:80", "*:22", "https://me:dummy-secret@a.test/", "@pypi", "[2001:db8::1]"],
        "deniedDomain": ["b.test"], "allowUnixSockets": [], "parentProxy": {"http": "http://me:dummy-secret@p.test"}}}})
    assert lines == ["Allow=[2001:db8::1]:*"] and len(notes.splitlines()) == 8 and "dummy-secret" not in notes
    for part in "excludedCommands", "parentProxy", "the nearest key is deniedDomains", "HostPort=", "write a.test":
        assert part in notes


def test_a_denial_narrows_or_withholds_the_share_that_it_touches(alice):
    for name in "cache/lock", "cloud/key", "certs/deep/a.pem", "build/a.o", "docs/a", "docs-b/a", "project/.env", "ssh/key":
        alice.write(name, "dummy\n")
    alice.link("alias", "cloud")
    lines, notes = convert(alice, {"filesystem": {
        "allowWrite": [".", "src/", "/tmp", "~", "~/cache/**", "~/alias", "~/certs", "~/build", "~/absent"],
        "denyWrite": [".env", "~/cache/lock", "~/build/*.o", "~/ssh"],
        "allowRead": ["~/docs"], "denyRead": ["~/cloud/key", "~/certs/**/*.pem", "~/docs"]}})
    assert lines == ["ReadWritePaths=-~/cache", "ReadOnlyPaths=-~/build", "ReadWritePaths=-~/absent",
                     "ReadOnlyPaths=-~/docs", "ReadOnlyPaths=-~/project/.env", "ReadOnlyPaths=-~/cache/lock"]
    assert "'~/alias': sharing it would expose filesystem.denyRead[0]" in notes and "NOT ENFORCED" not in notes
    alice.start("--template", "imported", "--hide", "!.env")
    assert alice.sh("touch new ~/cache/new; cat .env ~/cache/lock ~/build/a.o ~/docs/a") == "dummy\n" * 4
    for path in ".env", "~/cache/lock", "~/build/a.o", "~/docs/a":
        assert "Read-only" in alice.fails(f"echo >>{path}")
    for path in "~/cloud/key", "~/alias/key", "~/certs/deep/a.pem", "~/ssh/key", "~/docs-b/a":
        assert "No such file" in alice.fails(f"cat {path}")


@pytest.mark.parametrize("settings, about", [
    ({"denyRead": ["."]}, "denyRead[0] '.'"), ({"denyRead": ["~"]}, "denyRead[0] '~'"),
    ({"denyRead": ["/opt/keys"]}, "public in /opt"), ({"denyWrite": ["absent"]}, "create it"),
    ({"denyWrite": ["**/*.lock"]}, "wildcards"), ({"denyWrite": ["."]}, "whole folder"),
    ({"allowWrite": ["src"]}, "--read-only .")])
def test_a_restriction_that_is_lost_stands_out(alice, settings, about):
    lines, notes = convert(alice, {"filesystem": {"allowWrite": ["."]} | settings})
    assert lines == [] and [about in note for note in notes.splitlines() if "NOT ENFORCED" in note] == [True]


def test_a_denial_around_an_allowed_path_is_no_loss(alice):
    lines, notes = convert(alice, {"sandbox": {"filesystem": {
        "denyRead": ["~/"], "allowRead": [".", "~/data"], "allowWrite": ["~/data/out", "~/other"]}}})
    assert lines == ["ReadWritePaths=-~/data/out", "ReadOnlyPaths=-~/data"] and "NOT ENFORCED" not in notes


def test_relative_paths_start_where_their_tool_starts_them(alice):
    alice.write("project/.env", "")
    settings = {"sandbox": {"filesystem": {"allowWrite": ["../out", "//srv/x"], "denyWrite": [".env"]}}}
    lines, notes = convert(alice, settings, "project/.claude/settings.json", cwd="/")
    assert lines == ["ReadWritePaths=-~/out", "ReadWritePaths=-/srv/x", "ReadOnlyPaths=-~/project/.env"]
    assert f"they start at '{alice.project}'" in notes
    assert convert(alice, {"sandbox": {"allowWrite": ["out"]}}, ".claude/settings.json")[0] == [
        "ReadWritePaths=-~/.claude/out"]
    lines, notes = convert(alice, {"filesystem": {"allowWrite": [".", "src"], "denyWrite": [".env"]}}, cwd=alice.home)
    assert lines == [] and notes.count("import from the project's folder") == 3


def test_denials_outside_the_lists_count(alice):
    alice.write("project/lock", "")
    lines, notes = convert(alice, {
        "permissions": {"deny": ["Read(~/a/key)", "Edit(/lock)", "WebFetch(domain:bad.test)", "Bash(rm *)"],
                        "allow": ["WebFetch(domain:good.test)"]},
        "sandbox": {"allowWrite": ["~/a", "~/b", "~/c"], "credentials": {"files": [{"path": "~/b/key", "mode": "mask"}]}}})
    assert lines == ["Deny=bad.test", "Allow=good.test:*", "ReadWritePaths=-~/c", "ReadOnlyPaths=-~/project/lock"]
    assert "NOT ENFORCED: permissions.deny[3] 'Bash(rm *)'" in notes


@pytest.mark.parametrize("path, cwd", [("project/.claude/settings.json", "project"), (".claude/settings.json", ".")])
def test_read_denials_hide_files(alice, path, cwd):
    hidden = ["a/b/site.crt", "a/notes.txt", "top.txt", "vault/deep/a", "a/.token", "a/b/x.log"]
    shown = ["a/top.txt", "a/vault/a", "plain"]
    for name in hidden + shown:
        alice.write(f"project/{name}", "dummy\n")
    denials = ["**/*.crt", "notes.txt", "./top.txt", "./vault/**", "//**/.token", "~/**/*.log", "~/.ssh/**"]
    lines, notes = convert(alice, {"permissions": {"deny": [f"Read({denial})" for denial in denials]}}, path,
                           cwd=alice.home / cwd)
    assert len(lines) == 6 and "NOT ENFORCED" not in notes
    alice.start("--template", "imported")
    assert alice.sh("grep -rls dummy . | sort").split() == [f"./{name}" for name in shown]


def test_a_denial_for_any_folder_withholds_no_share(alice):
    lines, notes = convert(alice, {"permissions": {"deny": ["Read(//**/.env)", "Write(//**/*.lock)", "Read(//**/vault/**)"]},
                                   "sandbox": {"allowWrite": ["~/cache", "~/vault/a"]}})
    assert lines == ["ReadWritePaths=-~/cache", "Hide=**/.env", "Hide=**/vault"]
    assert f"what it matches in the share '{alice.home}/cache' is readable" in notes


def test_each_permission_and_variable_is_carried_or_listed(alice):
    alice.write("project/lock", "")
    lines, notes = convert(alice, {
        "permissions": {"deny": ["Write(./lock)", "WebSearch", "Bash(curl -u me:dummy-secret *)"],
                        "ask": ["Bash(git push:*)", "WebFetch(domain:a.test)"], "allow": ["Bash(ls)", "WebFetch(domain:*)"]},
        "env": {"MODE": "a b%", "MAX_TOKENS": 9, "GH_TOKEN": "dummy-secret", "DB": "x://a:dummy-secret@b", "A B": "c"}})
    assert lines == ['Ask="* a.test/**"', 'Environment="MODE=a b%%"', "Environment=MAX_TOKENS=9",
                     "ReadOnlyPaths=-~/project/lock"]
    for place in "deny[1]", "deny[2]", "ask[0]", "allow[1]", "env.GH_TOKEN", "env.DB", "env.A B":
        assert place in notes
    assert "dummy-secret" not in notes


def test_a_denial_with_a_star_inside_is_enforced(alice, far):
    lines, notes = convert(alice, {"network": {"allowedDomains": ["*.test"], "deniedDomains": [
        "A.*.wild.test", "sib*.test:80", "https://six.test/x", "not a host"]}})
    assert lines == ["Deny=a.*.wild.test", "Deny=sib*.test:80", "Deny=six.test", "Allow=*.test:*"]
    assert "NOT ENFORCED: network.deniedDomains[3]" in notes
    alice.start("--template", "imported")
    targets = ["a.b.wild.test", "wild.test", "sibling.test", "sibling.test:8080"]
    assert [target for target in targets if reaches(alice, target)] == ["wild.test", "sibling.test:8080"]
    assert "is not a rule" in alice.refused("allow", "project", "a.*.wild.test")


def test_text_stays_text(alice):
    names = ["two words", '100%h "q" \'s\' #x', "back\\slash\\", "grüße", "[slug]", "/*c*/"]
    for name in names:
        alice.write(f"odd/{name}/file", "here\n")
    hostile = "x\nNetwork=open\x1b[2J\\"
    lines, notes = convert(alice, {"sandbox": {
        hostile: 1, "allowedDomains": [hostile], "allowRead": [f"~/odd/{name}" for name in [*names, hostile]]}})
    assert len(lines) == len(names) and len(notes.splitlines()) == 3 and "\x1b" not in notes
    alice.start("--template", "imported")
    for name in names:
        assert alice.ctl("exec", "--", "cat", f"{alice.home}/odd/{name}/file").stdout == "here\n"


def test_a_file_as_people_save_it_reads_like_a_clean_one(alice):
    clean = convert(alice, PLAIN)
    assert len(clean[0]) == 4
    for saved in ("\ufeff" + PLAIN, PLAIN.replace("\n", "\r\n"), PLAIN.encode("utf-16"), PLAIN.replace("  ", "\xa0"),
                  f"// it's mine\n{PLAIN} // end", PLAIN.replace('"denied', '/** a **/ "denied') + "/* b */",
                  PLAIN.replace('"\n', '",\n').replace("]\n", "],\n")):
        assert convert(alice, saved) == clean


@pytest.mark.parametrize("text, told", [
    ("", ":1:1: expected a JSON object"), ('{"sandbox": {\n"a": 1\n"b": 2}}', ":3:1: not JSON"),
    ('{"sandbox": {', ":1:14: not JSON"), ('{"sandbox": {}}\n{}', ":2:1: text follows"), ("{/* ", ":1:2: this comment"),
    ('{"a\\u0000": 1}', ":1:4: a setting can't"), (b'{"\xe4": 1}', ":1:3: this is not UTF-8"),
    ('{"a": ' + "[" * 999, "nesting too deep"), ('{"model": "x"}', "nothing to import"),
    ('{"sandbox": {}, "network": {}}', "keep one"), ('{"sandbox": true}', "sandbox must be an object"),
    ('{"network": {"deniedDomains": "a.test"}}', "network.deniedDomains must be a list"),
    ('{"filesystem": {"denyRead": ["a", 1]}}', "filesystem.denyRead[1] must be text"),
    ('{"filesystem": {"allowWrite": [""]}}', "allowWrite[0] is empty"),
    ('{"permissions": {}, "env": []}', "env must be an object"),
    pytest.param(json.dumps({"network": {"allowedDomains": ["a.test"] * 1025}}), "shorten it", id="long")])
def test_bad_input_names_the_file_and_the_place(alice, text, told):
    file = alice.write("bad.json", text)
    done = alice.ctl("policy", "import", file, status=125)
    assert done.stdout == "" and done.stderr.startswith(f"sandboxctl: {file}:") and told in done.stderr
