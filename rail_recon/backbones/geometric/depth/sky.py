"""The sky has nothing to match, yet it is what shows the top of the envelope to be empty.

A patch may be sky if it is even, bright, blue or white, does not reach far below the horizon, and shows no texture that
moves like something near. It is sky if it borders on something measured to be far, or has the colour of the largest
patch that does. A pale wall or board, or a part of the cab, fails one of these.
"""

import cv2
import numpy as np

from rail_recon.arrays import Array, compiled

EVEN = 12
"""The greatest range of grey among a pixel's neighbours."""
DARKEST = 45
BRIGHTER_THAN_GROUND = 1.25
BELOW_HORIZON = 0.05
"""How far the sky may reach under the line of travel, as a tangent: as from a bridge, or in a canted curve."""
BORROWED = 4
"""An even pixel beside an edge this many times stronger than its own texture owes its match to the edge."""
HALO_WINDOW = (61, 61)
SMALLEST_PATCH, FAR_NEIGHBOURS = 80, 12
"""In pixels."""
SKY_CONFIDENCE = 0.6


def mark_sky(picture: Array, down: Array, far: float, depth: Array, confidence: Array) -> None:
    """Set the sky's depth to infinity, and withdraw the depth that it borrowed from masts and wires.

    `down` is each pixel's tangent below the line of travel; `far` is a depth.
    """
    reached = np.flatnonzero(down.min(axis=1) < BELOW_HORIZON)
    if not len(reached):
        return
    top = slice(0, reached[-1] + 2)
    ground = cv2.mean(picture[len(picture) * 2 // 3 :])[1]
    picture, down, depth, confidence = picture[top], down[top], depth[top], confidence[top]
    green = cv2.extractChannel(picture, 1)
    # In any colour: a grey board may have just the green of the blue sky behind it.
    in_blue, in_green, in_red = cv2.split(cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
    roughness = cv2.max(in_green, cv2.max(in_blue, in_red) // 2)
    coloured, pale = _pale_and_even(picture, roughness, down, max(BRIGHTER_THAN_GROUND * ground, DARKEST))
    strongest = cv2.dilate(roughness, np.ones((9, 9), np.uint8))
    confidence[(pale > 0) & (strongest // BORROWED > roughness) & (depth < 2 * far)] = 0

    count, patches = cv2.connectedComponents(pale, connectivity=4)
    matched = confidence > 0
    beside_far, beside_near = (
        cv2.dilate((matched & side).view(np.uint8), np.ones((5, 5), np.uint8)) for side in (depth > far, depth <= far)
    )
    sky = _sky(picture, patches, count, matched & (depth < 2 * far), beside_far, beside_near)
    confidence[_halo(green, sky) & (coloured > 0) & (depth < 2 * far)] = 0
    depth[sky], confidence[sky] = np.inf, SKY_CONFIDENCE


def _halo(green: Array, sky: Array) -> Array:
    """Pixels as bright as the sky about them, as between the bars of a gantry."""
    share = cv2.blur(sky.astype(np.float32), HALO_WINDOW)
    excess = green * share - cv2.blur((green * sky).astype(np.float32), HALO_WINDOW)
    halo: Array = (share > 0.02) & (np.abs(excess) < EVEN * share)
    return halo


@compiled
def _pale_and_even(picture: Array, roughness: Array, down: Array, bright: float) -> tuple[Array, Array]:
    """Where the picture has the sky's colours, and where it is even too.

    Worked upward, so that an even surface that starts below the horizon is followed to its top and left out.
    """
    rows, columns = roughness.shape
    coloured, pale = np.zeros((rows, columns), np.uint8), np.zeros((rows, columns), np.uint8)
    grounded = np.zeros(columns, np.bool_)
    for row in range(rows - 1, -1, -1):
        for column in range(columns):
            blue, green, red = picture[row, column, 0], picture[row, column, 1], picture[row, column, 2]
            white = min(blue, green) >= min(bright, 200) and blue >= 0.8 * max(red, green)
            azure = blue >= max(0.8 * bright, DARKEST) and blue > 1.15 * red and blue > green
            even = roughness[row, column] <= EVEN
            grounded[column] = even and (grounded[column] or down[row, column] > BELOW_HORIZON)
            coloured[row, column] = (white or azure) and not grounded[column]
            pale[row, column] = even and coloured[row, column]
    return coloured, pale


@compiled
def _sky(picture: Array, patches: Array, count: int, near: Array, beside_far: Array, beside_near: Array) -> Array:
    sizes, nears, far_outline, near_outline = np.zeros((4, count))
    for row in range(len(patches)):
        for column, patch in enumerate(patches[row]):
            if patch:
                sizes[patch] += 1
                nears[patch] += near[row, column]
                far_outline[patch] += beside_far[row, column]
                near_outline[patch] += beside_near[row, column]
    possible = (sizes >= SMALLEST_PATCH) & (nears < 0.1 * sizes)
    anchored = possible & (far_outline >= FAR_NEIGHBOURS)
    gaps = _colour_gaps(picture, patches, count, int(np.argmax(sizes * anchored))) if anchored.any() else sizes + np.inf
    # A cloud differs from the sky in colour too, but only a board has its outline near.
    is_sky = (possible & (gaps < EVEN)) | (anchored & (~(gaps > 2 * EVEN) | (near_outline <= far_outline)))
    sky: Array = is_sky[patches.ravel()].reshape(patches.shape) & ~near
    return sky


@compiled
def _colour_gaps(picture: Array, patches: Array, count: int, reference: int) -> Array:
    """How far each patch's colour lies from that of the patch `reference` in the same rows; NaN with none."""
    gaps, compared = np.zeros((count, 3)), np.zeros(count)
    for row in range(len(patches)):
        usual, found = np.zeros(3), 0
        for column, patch in enumerate(patches[row]):
            if patch == reference:
                found += 1
                for channel in range(3):
                    usual[channel] += picture[row, column, channel]
        for column in range(patches.shape[1] if found else 0):
            compared[patches[row, column]] += 1
            for channel in range(3):
                gaps[patches[row, column], channel] += picture[row, column, channel] - usual[channel] / found
    return np.array([np.abs(gaps[patch]).max() / compared[patch] for patch in range(count)])
