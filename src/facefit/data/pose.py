"""Head-pose labels, fitted from landmarks.

Axes are the picture's: x to the right, y down, z away from the camera. The head turns by yaw, then pitch,
then roll, so turning the picture changes roll alone. Yaw is positive when the nose points to the picture's
right, pitch when it points up, and roll when the head leans clockwise.
"""

import numpy as np

from facefit.data.scheme import Scheme

# An average adult head in millimetres, from between the eyes. Paired points are given for the right side.
_PAIRED = {
    "eye_outer": (45, 0, 12),
    "eye_inner": (17, 1, 3),
    "eye_centre": (31, -1, 1),
    "brow_outer": (57, -13, 16),
    "brow_inner": (11, -17, -9),
    "nose_wing": (14, 44, -8),
    "mouth": (27, 69, 3),
    "jaw_top": (73, 6, 72),
}
_MIDLINE = {
    "nose_bridge": (0, -1, -10),
    "nose_tip": (0, 35, -29),
    "nose_base": (0, 48, -16),
    "upper_lip": (0, 62, -15),
    "chin": (0, 116, 3),
}
HEAD = _MIDLINE | {
    f"{side}_{name}": (sign * x, y, z)
    for name, (x, y, z) in _PAIRED.items()
    for side, sign in (("left", -1), ("right", 1))
}
# Points that lie nearly in one plane cannot tell a turn to the left from one to the right.
_LEAST_DEPTH_MM = 5.0


def can_fit_pose(scheme: Scheme) -> bool:
    return len(scheme.pose) >= 4 and bool(
        np.isfinite(fit_pose(np.zeros((1, scheme.points, 2)), scheme)).all()
    )


def fit_pose(points: np.ndarray, scheme: Scheme) -> np.ndarray:
    """(F, N, 2) points to (F, 3) yaw, pitch and roll in radians. NaN where too few are labelled to tell.

    The camera is scaled-orthographic, which needs no focal length and does not care where the face is.
    """
    seen = points[:, list(scheme.pose.values())]
    labelled = np.isfinite(seen).all(-1, keepdims=True)
    count = labelled.sum(1, keepdims=True).clip(1)
    model = np.array([HEAD[name] for name in scheme.pose]) * labelled
    model = (model - model.sum(1, keepdims=True) / count) * labelled
    solid = np.linalg.eigvalsh(model.mT @ model / count)[:, :1] > _LEAST_DEPTH_MM**2
    # The best affine camera, and then the rotation nearest to it.
    u, _, vt = np.linalg.svd((np.linalg.pinv(model) @ np.nan_to_num(seen)).mT, full_matrices=False)
    across, down = (u @ vt).transpose(1, 0, 2)
    away = np.cross(across, down)
    yaw = np.arctan2(away[:, 0], away[:, 2])
    pitch = -np.arcsin(away[:, 1].clip(-1, 1))
    roll = np.arctan2(-across[:, 1], down[:, 1])
    return np.where(solid, np.stack([yaw, pitch, roll], 1), np.nan)
