"""Headless Chromium, through Selenium."""

import json
import os
import shutil

import pytest
from harness import eventually

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars"
)

# Where a canvas has a colour of the style sheet.
PIXELS_IN_COLOUR = """
const [canvas, name] = arguments;
const wanted = colour(name).match(/\\w\\w/g).map((digits) => parseInt(digits, 16));
// From a copy, since Chromium warns on the console of a canvas that is read twice.
const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
copy.drawImage(canvas, 0, 0);
const pixels = copy.getImageData(0, 0, canvas.width, canvas.height).data;
const spots = [];
for (let at = 0; at < pixels.length; at += 4)
  if (pixels[at + 3] > 150 && wanted.every((value, part) => Math.abs(pixels[at + part] - value) < 12))
    spots.push([(at / 4) % canvas.width, Math.floor(at / 4 / canvas.width)]);
return spots;
"""


class Browser:
    def __init__(self, profile):
        webdriver = pytest.importorskip("selenium.webdriver", reason="it needs python3-selenium")
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        driver = shutil.which("chromedriver")
        if not chromium or not driver:
            pytest.skip("it needs chromium and chromedriver on the PATH")
        options = webdriver.ChromeOptions()
        options.binary_location = chromium
        for flag in [
            *FLAGS.split(),
            f"--user-data-dir={profile}",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
        ]:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(service=webdriver.chrome.service.Service(driver), options=options)
        self._actions = webdriver.ActionChains

    def open(self, page, width=1200, height=1400, scheme="light"):
        self.driver.get("about:blank")
        self.requests()
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.prefer(scheme)
        self.driver.get(page.as_uri())

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def first(self, selector):
        return eventually(lambda: self.all(selector), selector)[0]

    def texts(self, selector):
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)", selector
        )

    def mouse(self):
        return self._actions(self.driver, duration=0)

    def painted(self, selector, colour):
        """The (x, y) of each pixel of that colour in the first chart there."""
        return self.run(PIXELS_IN_COLOUR, self.first(f"{selector} .chart canvas"), colour)

    def console(self):
        """What it has said since the last look."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def requests(self):
        messages = [json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance")]
        urls = [
            each["params"]["request"]["url"]
            for each in messages
            if each["method"] == "Network.requestWillBeSent"
        ]
        return [url for url in urls if not url.startswith("data:")]
