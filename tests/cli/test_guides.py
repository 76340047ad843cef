"""The integrators' guides, run as they are written."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import require
from tests.dicoms import saved, thickness_map
from tests.samples import npy, scan_file, small_scan
from tests.servers import PAPILLA, Process, api_client, environment, free_port, papilla, upload

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.S))


@pytest.fixture
def shell(site, tmp_path):
    """Runs a script in a folder that holds the guides' files."""
    require("curl"), require("jq")
    np.save(tmp_path / "disc.npy", small_scan().heights_um)
    (tmp_path / "disc.dcm").write_bytes(saved(thickness_map()))
    env = environment(data_dir=tmp_path) | {
        "URL": site.url,
        "ADMIN_KEY": site.admin,
        "KEY": site.key("upload", "read"),
    }
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"

    def run(script, **more):
        strict = (
            f'set -euo pipefail; curl() {{ command curl -sS --fail-with-body "$@"; }}\n{script}'
        )
        done = subprocess.run(
            ["bash", "-c", strict], cwd=tmp_path, env=env | more, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_the_device_vendors_guide(site, shell):
    printed = shell(blocks("devices.md", "sh"), KEY=site.key("upload"))
    for expected in ('"verdict":"good"', "outside_normal_limits", "00081199"):
        assert expected in printed


def test_the_guide_to_importing(site, shell):
    again = "PAPILLA_KEY=$KEY papilla upload examples.zip --url $URL"
    printed = shell("\n".join([blocks("importing.md", "sh"), again]), KEY=site.key("upload"))
    for expected in (
        "30 sent, 0 sent before, 0 refused",
        '"unchanged": 1',
        "0 sent, 30 sent before",
    ):
        assert expected in printed


def test_the_ehr_integrators_guide(site, shell):
    upload(site.client, wait=60)
    printed = shell(blocks("ehr.md", "sh"))
    for expected in (
        "preliminary",
        '"rnfl_g_um":94',
        "(unvalidated model)",
        "https://ehr.example.org",
    ):
        assert expected in printed


def test_the_qa_receivers_guide(site, shell, tmp_path):
    port = free_port()
    subscribe, try_it = re.findall(r"```sh\n(.*?)```", (DOCS / "webhooks.md").read_text(), re.S)
    made = shell(subscribe + 'echo "$ID $SECRET"', RECEIVER=f"http://127.0.0.1:{port}/")
    webhook_id, secret = made.split()
    env = environment() | {"SECRET": secret, "PORT": str(port)}
    with Process([sys.executable, "-uc", blocks("webhooks.md", "python")], env=env) as receiver:
        shell(try_it, ID=webhook_id)
        upload(site.client, npy(np.zeros((64, 64))))
        assert receiver.printed("webhook.test")
        assert "flat" in receiver.printed(r"exam.quality_flagged.*\n")


def test_an_archive_is_resumed_and_its_refusals_are_listed(site, tmp_path):
    manifest, env = tmp_path / "archive.csv", environment(data_dir=tmp_path, key=site.key("upload"))
    np.save(tmp_path / "a.npy", small_scan().heights_um)
    rows = ["a.npy;1;OD", "a.npy;2;both", "late.npy;3;OS"]
    header = "File;Patient ID;Eye;Acquired at;pixel_um;unit;positive"
    manifest.write_text(
        "\n".join([header, *(f"{row};25.03.2020;45,0;um;anterior" for row in rows)])
    )

    def run(**changes):
        return papilla("upload", manifest, "--url", site.url, env=env | changes, check=False)

    first = run()
    assert (first.returncode, first.stdout.splitlines()) == (
        1,
        [
            "Refused: row 3 (a.npy): eye must be OD or OS (or R, L, RE, LE, right, left).",
            "Refused: row 4 (late.npy): There is no such file.",
            "1 sent, 0 sent before, 2 refused.",
        ],
    )
    np.save(tmp_path / "late.npy", small_scan().heights_um)
    assert run().stdout.endswith("1 sent, 1 sent before, 1 refused.\n")
    assert "unknown or has been revoked" in run(PAPILLA_KEY="wrong").stderr
    assert len(site.client.get("/v1/exams").json()["items"]) == 2
    assert site.client.get("/v1/events").json()["items"] == []


def test_a_running_service_is_backed_up_and_moved_to_postgresql(
    site, service, new_postgresql_database, tmp_path
):
    exam = upload(site.client, wait=60).json()
    papilla("backup", tmp_path / "backup", env=service.env)
    env = environment(database_url=new_postgresql_database())
    assert "Restored" in papilla("restore", tmp_path / "backup", env=env).stdout
    with (
        Process([PAPILLA, "serve", "--port", "0"], env=env) as moved,
        api_client(moved, site.admin) as client,
    ):
        assert client.get(f"/v1/exams/{exam['id']}").json() == exam
        assert client.get(f"/v1/exams/{exam['id']}/file").content == scan_file()
