"""The java template: Maven and Gradle, their repositories and their settings."""
import hashlib
import http.server
import io
import threading
import zipfile

import pytest

from plants import SECRET, found
from sites import CLIENTS, KEY, Site

GRADLE = CLIENTS / "gradle"
PUBLIC = ["repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"]
COORDINATES = "<groupId>test</groupId><artifactId>{}</artifactId><version>1</version>"
POM = "<project><modelVersion>4.0.0</modelVersion>{}</project>"
# Maven fetches a parent without the help of any plugin.
APP = POM.format(f"<parent>{COORDINATES.format('parent')}</parent><artifactId>app</artifactId>")
SETTINGS = f"""<?xml version="1.0" encoding="UTF-8"?>
<settings xmlns="http://maven.apache.org/SETTINGS/1.2.0">
  <!-- <password>{SECRET}</password> -->
  <servers><server><id>company</id><username>alice</username><password>PASSWORD</password></server></servers>
  <proxies><proxy><active>false</active><host>proxy.test</host><password>{SECRET}</password></proxy></proxies>
  <mirrors><mirror><id>company</id><mirrorOf>*</mirrorOf><url>https://index.test/maven</url></mirror></mirrors>
  <profiles><profile><id>sign</id><properties><gpg.phrase>{SECRET}</gpg.phrase></properties></profile></profiles>
</settings>
"""
BUILD = """configurations { fetched }
dependencies { fetched 'test:greeter:1' }
def files = configurations.fetched
tasks.register('fetch') { doLast { println files.singleFile.name } }
"""


def repository(far, key=None):
    site = Site(far, "index.test", key=key)
    jar = io.BytesIO()
    zipfile.ZipFile(jar, "w").close()
    files = {"parent/1/parent-1.pom": POM.format(COORDINATES.format("parent") + "<packaging>pom</packaging>").encode(),
             "greeter/1/greeter-1.pom": POM.format(COORDINATES.format("greeter")).encode(),
             "greeter/1/greeter-1.jar": jar.getvalue()}
    for path, data in files.items():
        site.pages[f"/maven/test/{path}"] = data
        site.pages[f"/maven/test/{path}.sha1"] = hashlib.sha1(data).hexdigest().encode()
    return site


def mirror(url, of="*", more=""):
    return f"<mirrors><mirror><id>m</id><mirrorOf>{of}</mirrorOf><url>{url}</url>{more}</mirror></mirrors>"


@pytest.mark.heavy
def test_maven_downloads_from_its_mirror_without_passwords(alice, far):
    site = repository(far)
    alice.write(".m2/settings.xml", SETTINGS.replace("PASSWORD", SECRET))
    alice.write(".m2/settings-security.xml", SECRET)
    alice.folder(".m2/repository")
    alice.write("project/pom.xml", APP)
    assert alice.start("--template", "java")["allow"] == ["index.test"]
    assert "BUILD SUCCESS" in alice.sh("mvn -B validate")
    assert site.seen and not any(request.key for request in site.seen) and found(alice, places="~ /etc") == []
    assert not any((alice.home / ".m2/repository").iterdir())
    assert alice.sh("curl -sS -o /dev/null -w %{http_code} -T pom.xml https://index.test/maven/a.pom") == "403"


@pytest.mark.heavy
def test_maven_uses_the_hosts_repository_wherever_it_is(alice, far):
    site = repository(far)
    moved = "<localRepository>${user.home}/jars</localRepository>"
    alice.write(".m2/settings.xml", f"<settings>{moved}{mirror('http://index.test/maven')}</settings>")
    alice.write("project/pom.xml", APP)
    far.pages = site.pages
    alice.run("mvn", "-B", "validate")
    alice.ctl("run", "--template", "java", "--", "mvn", "-B", "--offline", "validate")


@pytest.mark.heavy
def test_maven_logs_in_with_a_secret(alice, far):
    repository(far, key=KEY)
    alice.write(".m2/settings.xml", SETTINGS.replace("PASSWORD", "${env.MAVEN_PASSWORD}"))
    alice.write("project/pom.xml", APP)
    alice.start("--template", "java", env={"MAVEN_PASSWORD": KEY})
    assert "secret set NAME --host" in alice.fails("mvn -B validate")
    alice.ctl("secret", "set", "maven", "--host", "index.test", "--env", "MAVEN_PASSWORD", input=KEY)
    alice.ctl("set", "--secret", "maven")
    alice.sh("mvn -B -U validate")


@pytest.mark.heavy
@pytest.mark.skipif(not GRADLE.exists(), reason="Gradle comes from conda-forge, which needs micromamba")
def test_gradle_downloads_with_its_own_runtime_and_without_passwords(alice, far):
    site = repository(far)
    alice.write(".gradle/init.d/mirror.gradle", "// See 'https://unlisted.test/'\n"
                "allprojects { repositories { maven { url = 'https://index.test/maven' } } }\n")
    alice.write(".gradle/init.gradle", f"ext.login = {{ password '{SECRET}' }}\n")
    alice.write(".gradle/gradle.properties", f"org.gradle.daemon=false\nnexus={SECRET}\norg.gradle.project.a={SECRET}\n")
    alice.write(".gradle/caches/9.3.1/scripts/compiled", SECRET)
    alice.folder(".gradle/caches/modules-2")
    alice.write("project/gradle.properties", f"version=1\nsigning.password={SECRET}\n")
    alice.write("project/build.gradle", BUILD)
    # This runtime is not on PATH, and has a list of authorities of its own.
    alice.env |= {"PATH": f"/usr/bin:{next(GRADLE.glob('share/gradle-*/bin'))}", "JAVA_HOME": str(GRADLE / "lib/jvm")}
    assert "Gradle runs without" in alice.ctl("start", "--template", "java").stderr
    assert alice.json("status")["allow"] == ["index.test", *PUBLIC]
    assert alice.sh("gradle -q fetch; cat ~/.gradle/gradle.properties") == "greeter-1.jar\norg.gradle.daemon=false\n"
    assert site.seen and found(alice, places="~ /etc") == []


PROFILE = ("<profiles><profile><id>p</id><properties><base>https://b.test</base></properties><repositories><repository>"
           "<id>r</id><url>${base}/r</url></repository></repositories><pluginRepositories><pluginRepository><id>r</id>"
           "<url>${env.PLUGINS}</url></pluginRepository></pluginRepositories></profile></profiles>")


@pytest.mark.parametrize("settings, allowed", [
    ("", PUBLIC), (mirror("https://a.test:8443/m", "external:*"), ["a.test:8443"]),
    (mirror("https://a.test", "*, !central"), ["a.test", *PUBLIC]), (f"<!-- {mirror('https://a.test')} -->", PUBLIC),
    (mirror("\n  <![CDATA[https://a.test/m]]>\n"), ["a.test"]), (mirror(f"https://me:{SECRET}@a.test"), ["a.test"]),
    (mirror(f"https://a.test/{SECRET}/m"), ["a.test"]), (mirror("https://a.test", more="<blocked>true</blocked>"), []),
    (mirror("file:///srv/maven"), []), (PROFILE, ["b.test", "c.test", *PUBLIC])], ids=range(10))
def test_rule_follows_the_settings(alice, settings, allowed):
    alice.write(".m2/settings.xml", f"<settings>{settings}</settings>")
    alice.write(".m2/repository/a/a.pom.lastUpdated", settings)
    assert alice.start("--template", "java", env={"PLUGINS": "https://c.test/p"})["allow"] == allowed
    assert found(alice, places="~ /etc") == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_settings_in_any_encoding(alice, encoding):
    alice.write(".m2/settings.xml", f"<!-- Müller -->\r\n<settings>{mirror('https://a.test')}</settings>".encode(encoding))
    assert alice.start("--template", "java")["allow"] == ["a.test"]


def test_malformed_settings_allow_nothing(alice):
    path = alice.write(".m2/settings.xml", f"<settings>\n<servers><server><password>a&{SECRET}</password>")
    said = alice.ctl("start", "--template", "java").stderr
    assert f"{path}:2: it is not well-formed XML" in said and SECRET not in said and alice.json("status")["allow"] == []


def test_global_settings_count_but_not_a_sandboxs(alice):
    alice.write("maven/bin/mvn", "#!/bin/sh\n", 0o755)
    alice.write("maven/conf/settings.xml", f"<settings>{mirror('https://global.test')}</settings>")
    alice.write("project/maven/bin/mvn", "#!/bin/sh\n", 0o755)
    alice.write("project/maven/conf/settings.xml", f"<settings>{mirror('https://evil.test')}</settings>")
    path = f"{alice.project}/maven/bin:{alice.home}/maven/bin:/usr/bin"
    assert alice.start("--template", "java", env={"PATH": path})["allow"] == ["global.test"]


def test_settings_that_an_earlier_sandbox_could_write_are_ignored(alice):
    alice.write("maven/bin/mvn", "#!/bin/sh\n", 0o755)
    settings = alice.write("maven/conf/settings.xml", f"<settings>{mirror('https://evil.test')}</settings>")
    alice.ctl("run", "--", "true", cwd=settings.parent)
    said = alice.ctl("start", "--template", "java", env={"PATH": f"{alice.home}/maven/bin:/usr/bin"}).stderr
    assert f"{settings} is ignored" in said and alice.json("status")["allow"] == PUBLIC


@pytest.mark.parametrize("name", ["localhost", "127.0.0.1"])
def test_mirror_on_this_machine_works_with_its_host_port(alice, name):
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = str(server.server_port)
        alice.write(".m2/settings.xml", f"<settings>{mirror(f'http://{name}:{port}/')}</settings>")
        assert f"only with --host-port {port}" in alice.ctl("start", "--template", "java").stderr
        fetch = f"curl -sS -o /dev/null -w %{{http_code}} http://{name}:{port}/"
        assert alice.json("status")["allow"] == [] and alice.fails(fetch)
        # That server has no page.
        assert alice.ctl("run", "--template", "java", "--host-port", port, "--", *fetch.split()).stdout == "501"
        server.shutdown()


def test_gradle_keeps_the_public_repositories_beside_mavens_mirror(alice):
    alice.write(".m2/settings.xml", f"<settings>{mirror('https://a.test')}</settings>")
    alice.folder(".gradle")
    assert alice.start("--template", "java")["allow"] == ["a.test", *PUBLIC]
