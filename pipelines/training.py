"""The training pipeline: one definition, for a laptop and for a cluster."""

from typing import Any

from kfp import dsl

from facefit.components.crop_faces import crop_faces
from facefit.components.evaluate_model import evaluate_model
from facefit.components.export_onnx import export_onnx
from facefit.components.fetch_data import fetch_data
from facefit.components.fit_priors import fit_priors
from facefit.components.gate_model import gate_model
from facefit.components.register_model import register_model
from facefit.components.train_backbone import train_backbone
from facefit.components.train_jointly import train_jointly
from facefit.components.train_offsets import train_offsets
from facefit.pipelines.placement import Placement


def training_pipeline(placement: Placement) -> Any:
    place = placement.apply

    @dsl.pipeline(name="facefit-training")
    def training(job: str) -> None:
        """Turn a version of labelled faces into a registered, evaluated ONNX landmark model."""
        fetched = place(fetch_data(job=job, kfp_run=dsl.PIPELINE_JOB_ID_PLACEHOLDER))
        # The local runner takes any condition on a named output for false, so fetch has only one output.
        with dsl.If(fetched.output != "unchanged", name="changed"):
            crops = place(crop_faces(plan=fetched.output))
            priors = place(fit_priors(plan=crops.output))
            backbone = place(train_backbone(plan=priors.output), training=True)
            offsets = place(train_offsets(plan=backbone.output), training=True)
            joint = place(train_jointly(plan=offsets.output), training=True)
            exported = place(export_onnx(plan=joint.output))
            evaluated = place(evaluate_model(plan=exported.output))
            registered = place(register_model(plan=evaluated.output))
            place(gate_model(plan=registered.output))

    return training
