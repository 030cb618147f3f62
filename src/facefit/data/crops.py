"""Each training and validation face, cut once with room to turn and shift, in a file that is mapped."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from facefit.data.anatomy import complete
from facefit.data.scheme import Scheme
from facefit.data.snapshot import Snapshot
from facefit.errors import FacefitError
from facefit.inference.crop import cut, extent, frame_boxes, to_crop, to_photo
from facefit.inference.images import read_image
from facefit.inference.parallel import ordered_map
from facefit.recipes.schema import Crop

# A detector's box, over the labels' extent: for points that outline the face, and for a few inner points.
_LOOSE_DENSE, _LOOSE_SPARSE, _SPARSE_POINTS = 1.35, 2.8, 20
_ROOM = 1.25
# Stored finer than the network's input, so that sampling twice does not blur what it trains on.
_OVERSAMPLING = 1.15


@dataclass(frozen=True)
class Crops:
    """Coordinates are in units of the stored crop, which is square and never stretched."""

    pixels: np.ndarray  # (F, S, S, 3) uint8
    points: np.ndarray  # (F, N, 2), unlabelled points filled in
    labelled: np.ndarray  # (F, N)
    boxes: np.ndarray  # (F, 4), the dataset's
    groups: np.ndarray  # (F,)
    training: np.ndarray  # (F,), false for validation faces
    scheme: Scheme
    looseness: float  # how much larger than the labels' extent a user's box may be

    @classmethod
    def open(cls, folder: Path) -> Self:
        about = json.loads((folder / "crops.json").read_text(encoding="utf-8"))
        with np.load(folder / "faces.npz") as faces:
            return cls(
                pixels=np.load(folder / "pixels.npy", mmap_mode="r"),
                scheme=Scheme.model_validate_json(json.dumps(about["scheme"])),
                looseness=about["looseness"],
                **faces,
            )

    def subsets(self, share_a: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The training faces as the disjoint subsets A and B, with no group in both."""
        faces = np.flatnonzero(self.training)
        groups, member = np.unique(self.groups[faces], return_inverse=True)
        if len(groups) < 2:
            raise FacefitError("subsets A and B need two groups of training faces: --set offsets.kind=none")
        order = np.argsort([hashlib.sha256(f"{seed}/{group}".encode()).hexdigest() for group in groups])
        count = np.searchsorted(np.bincount(member)[order].cumsum(), share_a * len(faces)) + 1
        in_a = np.isin(member, order[: min(count, len(groups) - 1)])
        return faces[in_a], faces[~in_a]


def write_crops(
    snapshot: Snapshot, crop: Crop, folder: Path, progress: Callable[[int, int], None] = lambda *_: None
) -> None:
    """Decode each photo once, on every core. Test faces are left out, so training cannot see them."""
    chosen = np.concatenate([snapshot.indices("train"), snapshot.indices("val")])
    training = snapshot.splits[chosen] == "train"
    labels, boxes = snapshot.points[chosen], snapshot.boxes[chosen]
    frames = frame_boxes(boxes, 1.0, square=True)
    points = to_photo(complete(to_crop(labels, frames), training), frames)

    looseness = 1.0
    if crop.around == "labels":
        tight = frame_boxes(extent(points), 1.0, square=True)
        usual = _LOOSE_SPARSE if snapshot.scheme.points < _SPARSE_POINTS else _LOOSE_DENSE
        looseness = float(np.clip(1.1 * np.median((frames[:, 2] / tight[:, 2])[training]), usual, 4))
        frames = tight
    margin = _ROOM * max(looseness, _LOOSE_DENSE)
    frames[:, 2:] *= float(crop.scale) * margin
    size = round(crop.size * margin * _OVERSAMPLING)

    by_photo = defaultdict(list)
    for row, index in enumerate(chosen):
        by_photo[snapshot.images[index]].append(row)
    with (folder / "pixels.npy").open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(chosen), size, size, 3)}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()

        # Written, not mapped: a full disk is then an error and not a bus fault.
        def cut_faces(photo: Path) -> list[tuple[int, np.ndarray]]:
            rgb = read_image(photo)
            return [(row, cut(rgb, frames[row], size)) for row in by_photo[photo]]

        for done, faces in enumerate(ordered_map(cut_faces, by_photo), 1):
            for row, pixels in faces:
                file.seek(start + row * pixels.nbytes)
                file.write(pixels.data)
            progress(done, len(by_photo))

    np.savez(
        folder / "faces.npz",
        points=to_crop(points, frames),
        labelled=np.isfinite(labels).all(-1),
        boxes=to_crop(boxes.reshape(-1, 2, 2), frames).reshape(-1, 4),
        groups=snapshot.groups[chosen].astype(str),
        training=training,
    )
    about = {"format": 1, "scheme": snapshot.scheme.model_dump(mode="json"), "looseness": looseness}
    (folder / "crops.json").write_text(json.dumps(about), encoding="utf-8")
