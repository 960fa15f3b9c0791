"""Measuring the layout of HTML pages in headless Chromium, without network access."""

import html
import json
import os
import re

from tests.exports.runners import run_program

VIEWPORTS = {"desktop": (1280, 800), "phone": (375, 667)}
_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    *["--no-sandbox"] * (os.geteuid() == 0),  # Chromium's sandbox does not start as root
]
# Frames with `srcdoc` share the origin of the page, so its script can measure them.
_SCRIPT = """
function measureFrame(frame) {
  const page = frame.contentDocument, root = page.documentElement;
  const selectAll = selector => [...page.querySelectorAll(selector)];
  const measureOverflow = () => root.scrollWidth - root.clientWidth;
  const layout = {
    openText: page.body.innerText,
    openFigureCount: selectAll("img").filter(image => image.checkVisibility()).length,
    overviewBottom: page.querySelector("header").getBoundingClientRect().bottom,
    hiddenTableHeight: Math.max(0, ...selectAll("header .table-container").map(
      container => container.scrollHeight - container.clientHeight)),
    overflow: measureOverflow(),
    deadLinks: selectAll("a").map(link => link.getAttribute("href")).filter(
      href => !href.startsWith("#") || !page.getElementById(href.slice(1))),
    brokenImages: selectAll("img").filter(image => !image.naturalWidth).map(image => image.alt),
  };
  selectAll("details").forEach(details => details.open = true);
  return {...layout, unfoldedOverflow: measureOverflow()};
}
onload = () => {
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(
    measureFrame));
};
"""


def measure_pages(pages, directory):
    """Return the layout of each of `pages` (HTML by name), by name and viewport name."""
    keys = [(name, viewport) for name in pages for viewport in VIEWPORTS]
    frames = [
        '<iframe width="{}" height="{}" srcdoc="{}"></iframe>'.format(
            *VIEWPORTS[viewport], html.escape(pages[name])
        )
        for name, viewport in keys
    ]
    path = directory / "frames.html"
    path.write_text(f'<meta charset="utf-8"><script>{_SCRIPT}</script><body>{"".join(frames)}')
    profile = f"--user-data-dir={directory / 'profile'}"
    dom = run_program(directory, "chromium", *_FLAGS, profile, "--dump-dom", path.as_uri())
    layouts = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))
    return dict(zip(keys, layouts, strict=True))
