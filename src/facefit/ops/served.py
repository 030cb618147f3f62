"""The MLflow model of a registered version.

MLflow stores this file and runs it where facefit is not installed. So it imports nothing from facefit: its
`Landmarker` comes from the copy of `facefit.inference` that is stored beside it.
"""

import base64
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext


class ServedLandmarker(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        package = context.model_config["package"]
        self.decode = import_module(f"{package}.images").decode_image
        self.landmarker = import_module(f"{package}.landmarker").Landmarker.load(context.artifacts["onnx"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """One row for each photo, in and out. Each output holds one entry for each of the row's boxes."""
        rows = []
        for row, (image, boxes) in enumerate(zip(model_input["image"], model_input["boxes"], strict=True)):
            try:
                rows.append(self._answer(image, boxes))
            except (TypeError, ValueError) as error:
                raise MlflowException.invalid_parameter_value(f"row {row}: {error}") from None
        return pd.DataFrame(rows, columns=["points", "confidence", "pose"])

    def _answer(self, image: bytes | str, boxes: Any) -> dict[str, Any]:
        # Some of MLflow's routes leave base64 as it came. No photo's own bytes are all ASCII.
        rgb = self.decode(base64.b64decode(image) if isinstance(image, str) or image.isascii() else image)
        corners = [np.asarray(box, np.float64) for box in boxes]
        if any(box.shape != (4,) for box in corners):
            raise ValueError("boxes must be a list of [x1, y1, x2, y2]")
        faces = self.landmarker.predict(rgb, np.reshape(corners, (-1, 4)))
        answer: dict[str, Any] = {}
        for name in ("points", "confidence", "pose"):
            values = [getattr(face, name) for face in faces]
            answer[name] = None if any(value is None for value in values) else np.asarray(values).tolist()
        return answer


set_model(ServedLandmarker())
