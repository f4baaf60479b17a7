"""Opening the viewer of results in a browser, and judging it from its pixels."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

expect.set_options(timeout=60_000)

BLACK, BLUE = (0, 0, 0), (0, 0, 255)
FIRST, SECOND, YELLOW = (0, 114, 178), (213, 94, 0), (240, 228, 66)
# Still: nothing is being read, zoomed or waited for, and one zoom's tiles are left.
IS_STILL = """() => !/Reading|Opening/.test(document.body.innerText)
    && !document.querySelector('.leaflet-zoom-anim, .leaflet-pan-anim')
    && !document.querySelector('.leaflet-tile:not(.leaflet-tile-loaded)')
    && [...document.querySelectorAll('.leaflet-layer')].every(
        layer => layer.querySelectorAll('.leaflet-tile-container:has(img)').length == 1)"""


def opened(page):
    expect(page.locator("#case-name")).not_to_be_empty()
    return page


def seen(page):
    """The stage, less the controls along its top and foot."""
    page.wait_for_function(IS_STILL, polling=150)
    stage = page.locator("#stage").bounding_box()
    clip = stage | {"y": stage["y"] + 55, "height": stage["height"] - 180}
    return np.array(Image.open(io.BytesIO(page.screenshot(clip=clip, scale="css"))).convert("RGB"))


def extent(pixels, colour, within=60):
    rows, columns = np.nonzero(np.abs(pixels - np.array(colour)).max(axis=2) < within)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
