"""The pages in real Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import require
from tests.exports import circle, octopus_row, zipped
from tests.samples import npy, small_scan, visit_maps
from tests.servers import upload

DROP = """([bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "map.npy"));
    const drop = new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true});
    document.querySelector(".drop").dispatchEvent(drop);
}"""
expect.set_options(timeout=60_000)


@pytest.fixture
def page(site):
    """It fails the test on a console error, or on a request to another host."""
    faults = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=require("chromium")).new_page()
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith((site.url, "data:")) or faults.append(r.url))
        page.faults = faults
        yield page
    assert faults == []


def sign_in(page, site):
    page.goto(site.url)
    page.get_by_label("Key").fill(site.key("upload", "read", "review"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Worklist")).to_be_visible()


def test_a_clinician_uploads_a_map_excludes_a_visit_and_sees_the_history_change(page, site):
    *earlier, last = visit_maps(np.linspace(0, 250, 5), damage=0.8)
    for year, scan in enumerate(earlier, 2020):
        upload(site.client, npy(scan.heights_um), 60, patient_id="a/b", acquired_at=f"{year}-03-05")
    sign_in(page, site)
    page.get_by_role("navigation").get_by_role("link", name="Upload").click()
    page.wait_for_load_state()
    page.evaluate(DROP, [list(npy(last.heights_um))])
    page.get_by_label("Patient").fill("a/b")
    page.get_by_label("Right eye").check()
    page.get_by_label("Date").fill("2024-03-05")
    page.get_by_label("Pixel size").fill("45")
    page.get_by_label("Unit").select_option("um")
    page.get_by_label("Values are").select_option("anterior")
    page.get_by_role("button", name="Upload and score").click()
    expect(page.locator(".headline")).to_have_text("Outside normal limits")
    expect(page.get_by_alt_text("Heights of the disc")).to_have_js_property("naturalWidth", 540)

    page.go_back()
    expect(page.get_by_label("Patient")).to_have_value("")
    expect(page.get_by_label("Drop a height map")).to_have_value("")
    page.go_forward()

    page.get_by_role("link", name="Patient a/b").click()
    right = page.get_by_role("region", name="Right eye")
    expect(right.locator(".headline")).to_have_text("Likely progression")
    right.get_by_text("Change the exam of 5 Mar 2024").click()
    right.get_by_role("textbox", name="Reason").fill("Another patient's")
    right.get_by_role("button", name="Exclude").click()
    expect(right.locator(".finding")).to_contain_text("to 5 Mar 2023")
    expect(right.get_by_text("Left out: excluded")).to_be_visible()
    expect(right.get_by_alt_text("over time")).to_have_js_property("naturalWidth", 1240)

    right.get_by_role("button", name="Mark as reviewed").click()
    expect(right.get_by_role("button", name="Reopen")).to_be_visible()
    page.get_by_role("link", name="Worklist").click()
    expect(page.get_by_text("Nothing is waiting for review")).to_be_visible()


def test_a_clinician_records_care_and_reviews_from_the_worklist_on_a_phone(page, site):
    upload(site.client, npy(small_scan(0.1, seed=3).heights_um), 60, patient_id="care")
    page.set_viewport_size({"width": 390, "height": 800})
    sign_in(page, site)
    page.goto(f"{site.url}/ui/patients/care")
    right = page.get_by_role("region", name="Right eye")

    def fill(within, summary, button, **values):
        form = within.locator("details").filter(has=page.get_by_text(summary))
        expect(page.locator("main[data-waiting]")).to_have_count(0)
        form.locator("summary").click()
        for label, value in values.items():
            form.get_by_label(label).fill(value)
        with page.expect_navigation():
            form.get_by_role("button", name=button).click()

    fill(page, "Name, birth date and sex", "Save", Name="Zoë Simulated", Birth="1950-04-12")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Zoë Simulated")
    fill(right, "Add a treatment", "Add", Drug="Latanoprost")
    fill(right, "Review with a note", "Save", Note="Seen.", Target="16", Next="2020-01-01")
    fill(right, "Add a pressure", "Add", Pressure="19")
    expect(right.locator(".headline")).to_have_text("High pressure")
    for text in ("Target: 16 mmHg", "Latanoprost", "Seen.", "1 Jan 2020, overdue"):
        expect(right.locator(".care")).to_contain_text(text)

    for path in ("/ui/patients/care", "/ui/service", "/ui/upload", "/ui/models", "/ui?search=zoe"):
        page.goto(site.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path
    page.get_by_role("checkbox").check()
    page.get_by_role("button", name="Mark the ticked eyes").click()
    expect(page.get_by_role("cell", name="Reviewed")).to_be_visible()


def test_a_refused_upload_keeps_its_form_and_says_why(page, site):
    sign_in(page, site)
    page.goto(f"{site.url}/ui/upload?patient=A")
    page.get_by_label("Drop a height map").set_input_files(
        {"name": "a", "mimeType": "", "buffer": npy(small_scan().heights_um)}
    )
    page.get_by_role("button", name="Upload and score").click()
    expect(page.get_by_role("alert")).to_contain_text("eye is missing")
    expect(page.get_by_label("Patient")).to_have_value("A")
    # The browser itself reports the refusal's status.
    assert "422" in page.faults.pop()


def test_a_technician_drops_a_zip_and_sees_what_became_of_each_file(page, site):
    sign_in(page, site)
    page.get_by_role("link", name="Upload", exact=True).click()
    archive = zipped({"field.csv": octopus_row() + octopus_row(c1=""), "rnfl.vol": circle()})
    page.get_by_label("Drop a height map").set_input_files(
        {"name": "a", "mimeType": "", "buffer": archive}
    )
    page.get_by_role("button", name="Upload and score").click()
    expect(page.get_by_role("status")).to_contain_text("2 new", timeout=60_000)
    expect(page.get_by_role("row", name="field.csv, row 2")).to_contain_text("no patient id")
    page.get_by_role("row", name="rnfl.vol").get_by_role("link").click()
    expect(page.get_by_alt_text("along the circle")).to_have_js_property("naturalWidth", 680)


def test_the_api_docs_need_no_other_host(page, site):
    page.goto(f"{site.url}/docs")
    expect(page.get_by_text("Upload Exam")).to_be_visible()
