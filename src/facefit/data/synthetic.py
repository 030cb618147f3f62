"""The demo's faces: a 3D head with 300W's 68 points, posed and drawn, so that its labels are exact.

The files must be the same bytes everywhere. That leaves only arithmetic that IEEE 754 defines exactly
(no sines, powers or matrix products) and `Random.random`, the one stream that Python promises to keep.
"""

import hashlib
from pathlib import Path
from random import Random

import numpy as np

from facefit.data.raster import encode_png, paint

SIZE = 128
TEST_EVERY = 5

# Point: (its mirror image, x, y, z). A face is 2 wide; y runs down and z towards the camera.
# fmt: off
_HALF_HEAD = {
    0: (16, -1.0, -0.3, -0.75), 1: (15, -0.985, -0.03, -0.72), 2: (14, -0.945, 0.23, -0.66),
    3: (13, -0.88, 0.48, -0.57), 4: (12, -0.77, 0.71, -0.44), 5: (11, -0.62, 0.9, -0.28),
    6: (10, -0.44, 1.06, -0.12), 7: (9, -0.235, 1.17, 0.0), 8: (8, 0, 1.21, 0.04),
    17: (26, -0.78, -0.54, -0.18), 18: (25, -0.66, -0.63, -0.05), 19: (24, -0.5, -0.67, 0.04),
    20: (23, -0.33, -0.65, 0.1), 21: (22, -0.17, -0.6, 0.13),
    27: (27, 0, -0.36, 0.13), 28: (28, 0, -0.19, 0.23), 29: (29, 0, -0.03, 0.33), 30: (30, 0, 0.14, 0.43),
    31: (35, -0.2, 0.27, 0.16), 32: (34, -0.1, 0.31, 0.23), 33: (33, 0, 0.33, 0.27),
    36: (45, -0.63, -0.33, -0.08), 37: (44, -0.51, -0.405, 0.0), 38: (43, -0.36, -0.405, 0.01),
    39: (42, -0.23, -0.31, -0.01), 40: (47, -0.37, -0.265, 0.01), 41: (46, -0.51, -0.265, -0.01),
    48: (54, -0.37, 0.6, 0.02), 49: (53, -0.24, 0.53, 0.15), 50: (52, -0.09, 0.49, 0.22),
    51: (51, 0, 0.51, 0.23), 57: (57, 0, 0.76, 0.19), 58: (56, -0.11, 0.75, 0.18),
    59: (55, -0.25, 0.7, 0.12), 60: (64, -0.32, 0.605, 0.05), 61: (63, -0.11, 0.59, 0.19),
    62: (62, 0, 0.595, 0.2), 66: (66, 0, 0.615, 0.19), 67: (65, -0.11, 0.61, 0.18),
}
# fmt: on
_HEAD = np.zeros((68, 3))
for _point, (_mirror, _x, _y, _z) in _HALF_HEAD.items():
    _HEAD[_point], _HEAD[_mirror] = (_x, _y, _z), (-_x, _y, _z)

_SKINS = np.array([(255, 222, 200), (236, 188, 150), (204, 148, 104), (150, 100, 68), (104, 68, 48)])
_HAIRS = np.array([(26, 22, 22), (62, 40, 28), (116, 72, 38), (208, 166, 92), (160, 70, 34), (186, 184, 184)])
_IRISES = np.array([(72, 44, 24), (40, 28, 20), (66, 116, 160), (76, 118, 78)])
_DARK, _WHITE = np.array((34, 22, 22)), np.array((244, 242, 236))


def _turn(half_tangent: np.ndarray | float) -> np.ndarray:
    """The cosine and sine of an angle, from the tangent of its half."""
    square = half_tangent * half_tangent
    return np.array([1 - square, 2 * half_tangent]) / (1 + square)


_ARC = _turn(np.arange(-6, 6) / 6).T
_CIRCLE = np.pad(np.concatenate([_ARC, -_ARC]), ((0, 0), (0, 1)))


def _oval(centre: np.ndarray | tuple[float, float, float], width: float, height: float) -> np.ndarray:
    return _CIRCLE * (width, height, 0) + centre


def _curve(points: np.ndarray) -> np.ndarray:
    """A smoother line that still runs through every point (four-point subdivision)."""
    padded = np.concatenate([2 * points[:1] - points[1:2], points, 2 * points[-1:] - points[-2:-1]])
    smooth = np.repeat(points, 2, axis=0)[:-1]
    smooth[1::2] = (9 * (padded[1:-2] + padded[2:-1]) - padded[:-3] - padded[3:]) / 16
    return smooth


class _Portrait:
    """One person in one pose, as coloured 3D polygons from back to front."""

    def __init__(self, key: str) -> None:
        self.key, self.random = key, Random(key).random
        self.layers: list[tuple[np.ndarray, np.ndarray]] = []
        self.yaw, self.pitch, self.roll = (_turn(self.near(0, limit)) for limit in (0.38, 0.2, 0.26))
        self.scale = np.array([self.between(0.92, 1.06), self.between(0.94, 1.06)]) * self.between(30, 37)
        self.centre = (self.near(SIZE / 2, 8), self.near(SIZE / 2 + 2, 7))
        self.skin, self.hair = self.pick(_SKINS) * self.between(0.92, 1.0), self.pick(_HAIRS)
        self.head = self.shape()

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.random()

    def near(self, middle: float, limit: float) -> float:
        return middle + limit * (self.random() - self.random())

    def pick(self, colours: np.ndarray) -> np.ndarray:
        return colours[int(self.random() * len(colours))]

    def colour(self) -> np.ndarray:
        return self.between(20, 170) + np.array([self.between(0, 85) for _ in range(3)])

    def add(self, colour: np.ndarray, *outline: np.ndarray) -> None:
        self.layers.append((colour, np.concatenate(outline)))

    def stroke(self, colour: np.ndarray, line: np.ndarray, dx: float, dy: float) -> None:
        self.add(colour, line + np.array([dx, dy, 0]), line[::-1] - (dx, dy, 0))

    def shape(self) -> np.ndarray:
        """The 68 points of this person, with this expression."""
        head = _HEAD.copy()
        x, y, z = head.T
        x[:17] *= 1 + self.near(0, 0.16) * (y[:17] + 0.3)
        y[:17] += self.near(0, 0.08) * (y[:17] + 0.3)
        y[17:27] += self.near(0, 0.08) + self.near(0, 0.2) * (np.abs(x[17:27]) - 0.5)
        x[31:36] *= self.near(1, 0.3)
        y[29:36] += self.near(0, 0.07)
        x[36:48] += self.near(0, 0.05) * np.sign(x[36:48])
        y[36:48] = -0.32 + (y[36:48] + 0.32) * (0.25 if self.random() < 0.07 else self.near(1.05, 0.4))
        smile, gape = self.between(-0.25, 1), max(0.0, self.between(-0.2, 0.24))
        y[48:60] = 0.6 + (y[48:60] - 0.6) * self.near(0.95, 0.3)
        y[48:] -= smile * (x[48:] * x[48:] * 0.8 - 0.03)
        x[48:] *= self.near(1 + 0.18 * smile, 0.14)
        y[[55, 56, 57, 58, 59, 65, 66, 67]] += gape * np.array([0.75, 1, 1, 1, 0.75, 1, 1, 1])
        y[[48, 54, 60, 64]] += 0.2 * gape
        y[:17] += 0.5 * gape * (y[:17] + 0.3)
        # As in 300W, the far side of the jaw follows the silhouette and does not go behind the cheek.
        z[:17] *= 1 - 1.2 * np.maximum(x[:17] * self.yaw[1], 0)
        return head

    def project(self, points: np.ndarray) -> np.ndarray:
        x, y, z = points.T
        x, z = self.yaw[0] * x + self.yaw[1] * z, self.yaw[0] * z - self.yaw[1] * x
        x, y = x * self.scale[0], (self.pitch[0] * y + self.pitch[1] * z) * self.scale[1]
        cos, sin = self.roll
        return np.stack([cos * x - sin * y + self.centre[0], sin * x + cos * y + self.centre[1]], axis=1)

    def draw_scene(self) -> None:
        for _ in range(5):
            corners = [(self.between(-3, 3), self.between(-3, 3), 0) for _ in range(3)]
            self.add(self.colour(), np.array(corners))
        if self.random() < 0.45:
            self.add(self.hair * 0.8, _oval((0, -0.05, -0.6), 1.4, self.between(1.3, 1.65)))
        self.add(self.colour(), _oval((0, 2.5, -0.7), 2.0, 1.15))
        self.add(self.skin * 0.66, _oval((0, 0.9, -0.6), 0.62, 0.9))

    def draw_head(self) -> None:
        head, skin = self.head, self.skin
        for ear in (0, 16):
            self.add(skin * 0.86, _oval((_HEAD[ear, 0] * 1.03, -0.1, -0.8), 0.17, 0.29))
        # From the right temple over the crown to the left one.
        across, up = _turn(np.arange(7) / 6)
        across, up = np.concatenate([across, -across[-2::-1]]), np.concatenate([up, up[-2::-1]])
        depth = head[0, 2] + (head[16, 2] - head[0, 2]) * (across + 1) / 2
        crown = np.stack([across, -0.3 - 1.1 * up, depth], axis=1)
        self.add(skin, _curve(head[:17]), crown)
        if self.random() < 0.15:
            self.add(
                (skin + self.hair) * 0.45,
                _curve(head[2:15]),
                _curve(head[[14, 35, 33, 31, 2]] + (0, 0.07, 0)),
            )
        if self.random() < 0.93:
            volume, parting, fringe = self.between(1.05, 1.2), self.near(0, 0.3), self.between(0.55, 0.85)
            line = np.stack(
                [across * 0.97, -0.3 - up * (fringe + parting * across), depth * (1 - up)], axis=1
            )
            self.add(self.hair, crown * (volume * 0.3 + 0.73, volume, 1), line[::-1])

    def draw_eyes(self) -> None:
        head, iris = self.head, self.pick(_IRISES)
        gaze, brow = self.near(0, 0.07), self.between(0.025, 0.06)
        for line in (head[17:22], head[22:27]):
            self.stroke(self.hair * 0.4 + self.skin * 0.08, _curve(line), 0, brow)
        for eye in (head[36:42], head[42:48]):
            upper, lower, middle = _curve(eye[:4]), _curve(eye[[3, 4, 5, 0]]), (eye[1] + eye[4]) / 2
            self.add(self.skin * 0.88, _oval(middle - (0, 0.02, 0.02), 0.24, 0.14))
            self.add(_WHITE, upper, lower)
            for colour, radius in ((iris, 0.09), (_DARK * 0.4, 0.04)):
                disc = _oval(middle + np.array([gaze, 0, 0]), radius, radius)
                disc[:, 1] = disc[:, 1].clip(eye[1, 1], eye[4, 1])
                self.add(colour, disc)
            self.stroke(_DARK, upper, 0, 0.017)
            self.stroke(self.skin * 0.62, lower, 0, 0.009)

    def draw_nose_and_mouth(self) -> None:
        head, skin = self.head, self.skin
        lips = skin * (0.8, self.between(0.54, 0.66), self.between(0.62, 0.72))
        self.add(lips, head[48:55], _curve(head[[54, 55, 56, 57, 58, 59, 48]]))
        self.add(_DARK * (2.2, 1, 1), head[60:68])
        gap = head[66, 1] - head[62, 1]
        if gap > 0.06:
            self.add(_WHITE, head[60:65], head[63:60:-1] + np.array([0, min(gap / 2, 0.07), 0]))
        for wing in (31, 35):
            side = head[wing] * (1, 0, 0)
            flank = np.array(
                [head[27] + side * 0.35, head[29] + side * 0.7 - (0, 0, 0.16), head[wing] - (0, 0.1, 0)]
            )
            self.add(skin * 0.87, flank, head[[wing, 30, 27]])
        self.add(skin * 0.72, _curve(head[31:36]), head[30:31] + np.array([0, 0.04, 0]))
        self.stroke(skin * 0.9 + 30, head[27:31], 0.035, 0)
        self.add(skin * 0.9 + 30, _oval(head[30], 0.07, 0.055))
        for nostril in (32, 34):
            self.add(skin * 0.35, _oval(head[nostril] - (0, 0.025, 0), 0.05, 0.027))

    def draw_occluders(self) -> None:
        if self.random() < 0.2:
            frame, shaded = self.colour() * 0.4, self.random() < 0.3
            for x in (-0.43, 0.43):
                rim = _oval((x, -0.31, 0.16), 0.33, 0.24)
                hole = rim[:0] if shaded else _oval((x, -0.31, 0.16), 0.29, 0.2)
                self.add(frame, rim, rim[:1], hole, hole[:1])
            self.stroke(frame, np.array([(-0.12, -0.36, 0.16), (0.12, -0.36, 0.16)]), 0, 0.02)
        if self.random() < 0.2:
            centre = (self.between(-1, 1), self.between(-0.3, 1.3), 0.3)
            self.add(self.colour(), _oval(centre, self.between(0.15, 0.45), self.between(0.15, 0.45)))

    def render(self) -> np.ndarray:
        """Paint at twice the size and average, then add uneven light and sensor noise."""
        colours, outlines = zip(*self.layers, strict=True)
        corners = self.project(np.concatenate(outlines)) * 2 + 0.5
        top = paint(np.split(corners, np.cumsum([len(outline) for outline in outlines])[:-1]), 2 * SIZE)
        palette = np.array([self.colour(), *colours]).astype(np.int16)
        total = sum(palette.take(top[row::2, column::2], axis=0) for row in (0, 1) for column in (0, 1))
        nose = self.project(self.head[29:30])[0]
        dx, dy = ((np.arange(SIZE) - at) / SIZE for at in nose)
        light_x, light_y = (d * self.near(0, 0.9) - 0.8 * d * d for d in (dx, dy))
        light = (self.between(0.88, 1.08) + light_x + light_y[:, None]).clip(0.5, 1.15) / 4
        noise = np.frombuffer(hashlib.shake_128(self.key.encode()).digest(SIZE * SIZE), np.int8) // 32
        return (total * light[..., None] + noise.reshape(SIZE, SIZE, 1)).clip(0, 255).astype(np.uint8)


def draw_face(index: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """An RGB picture and its (68, 2) points, which depend on the two arguments alone."""
    portrait = _Portrait(f"{seed}/{index}")
    portrait.draw_scene()
    portrait.draw_head()
    portrait.draw_eyes()
    portrait.draw_nose_and_mouth()
    portrait.draw_occluders()
    return portrait.render(), portrait.project(portrait.head)


def draw_dataset(folder: Path, faces: int = 600, seed: int = 0) -> None:
    """Write faces in 300W's layout. Every fifth is a test face, so a larger set extends a smaller."""
    for index in range(faces):
        rgb, points = draw_face(index, seed)
        split = Path(folder) / ("testset" if index % TEST_EVERY == TEST_EVERY - 1 else "trainset")
        split.mkdir(parents=True, exist_ok=True)
        rows = "".join(f"{x + 1:.3f} {y + 1:.3f}\n" for x, y in points.tolist())
        (split / f"face{index:05d}.png").write_bytes(encode_png(rgb))
        (split / f"face{index:05d}.pts").write_bytes(f"version: 1\nn_points: 68\n{{\n{rows}}}\n".encode())
