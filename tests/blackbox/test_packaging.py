"""The .deb of the binary under test, and the settings that the container's files give it."""

import re
import shlex
import subprocess

import pytest
import yaml

from harness import Process, fetch, free_port, run_penstock
from harness.proxy import ROOT, binary

DEFAULT_FILE = ROOT / "packaging/penstock.yaml"


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def package(tmp_path):
    output_of("cpack", "--config", binary().parent / "CPackConfig.cmake", "-B", tmp_path)
    [deb] = tmp_path.glob("penstock_*.deb")
    output_of("dpkg-deb", "--raw-extract", deb, tmp_path / "root")
    return deb, tmp_path / "root"


def test_the_deb_needs_nothing_of_the_compilers_installation(package):
    deb, root = package
    program = root / "usr/bin/penstock"
    search_paths = re.findall(r"R(?:UN)?PATH +(.*)", output_of("objdump", "-p", program))
    assert search_paths == ["$ORIGIN/../lib/penstock"]
    assert f"libstdc++.so.6 => {root}/" in output_of("ldd", program)
    assert "libstdc++" not in output_of("dpkg-deb", "--field", deb, "Depends")


def test_the_deb_serves_with_its_own_file_and_the_environment_alone(own, backend, package):
    deb, root = package
    assert all(name in output_of("dpkg-deb", "--field", deb, "Depends") for name in ("libssl3", "tzdata"))
    settings = {f"/{path.relative_to(root)}" for path in root.glob("etc/*/*")}
    assert set((root / "DEBIAN/conffiles").read_text().split()) == settings
    assert (root / "etc/default/penstock").stat().st_mode & 0o077 == 0
    assert "-c /etc/penstock/penstock.yaml" in (root / "usr/lib/systemd/system/penstock.service").read_text()

    port, source = free_port(), ["-c", root / "etc/penstock/penstock.yaml"]
    env = {"PENSTOCK_UPSTREAM": backend.url, "PENSTOCK_RATE": "1/min", "PENSTOCK_LISTEN": f"127.0.0.1:{port}",
           "PENSTOCK_ADMIN_LISTEN": f"127.0.0.1:{free_port()}", "PENSTOCK_ADMIN_TOKEN": ""}
    own(Process()).spawn([root / "usr/bin/penstock", "run", *source], port, env=env)
    assert run_penstock("health", *source, env=env).returncode == 0
    assert [fetch(port).status for _ in range(2)] == [200, 429]

    source[1].write_text("limits: [")
    assert run_penstock("health", *source, env=env).returncode == 0, "the old file is still in force"


def test_the_units_reload_needs_only_a_shell_and_fails_on_a_bad_file(start_proxy, tmp_path):
    proxy = start_proxy({"limits": {"few": {"rate": "1/min"}}, "always": ["few"]})
    (tmp_path / "penstock").symlink_to(binary())
    (tmp_path / "sh").symlink_to("/bin/sh")
    unit = (ROOT / "packaging/penstock.service").read_text().replace("${MAINPID}", str(proxy.pid))
    unit = unit.replace("/etc/penstock/penstock.yaml", str(proxy.config_path))

    def reload():
        return all(subprocess.run(shlex.split(command), env={"PATH": str(tmp_path)}).returncode == 0
                   for command in re.findall(r"^ExecReload=(.*)", unit, re.MULTILINE))

    assert reload()
    proxy.wait_for_log("reloaded")
    proxy.config_path.write_text("limits: [")
    assert not reload()


def test_the_rate_from_the_environment_replaces_the_default_files():
    assert run_penstock("check", "-c", DEFAULT_FILE).returncode == 0
    table = run_penstock("limits", "-c", DEFAULT_FILE, env={"PENSTOCK_RATE": "777/min"}).stdout
    assert "777" in table and "100" not in table


def test_the_compose_files_environment_passes_check():
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    result = run_penstock("check", "-c", DEFAULT_FILE,
                          env={**services["proxy-1"]["environment"], "PENSTOCK_ADMIN_TOKEN": ""})
    assert result.returncode == 0, result.stderr


def test_the_manifests_file_passes_check(tmp_path):
    config_map = next(yaml.safe_load_all((ROOT / "docker/kubernetes.yaml").read_text()))
    (tmp_path / "penstock.yaml").write_text(config_map["data"]["penstock.yaml"])
    result = run_penstock("check", "-c", tmp_path / "penstock.yaml",
                          env={"REDIS_URL": "redis://redis:6379", "ADMIN_TOKEN": "a-token"})
    assert result.returncode == 0, result.stderr
