"""What a recipe can say. docs/recipes.md explains each setting."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
StageName = Literal["backbone", "offsets", "joint"]
STAGES: tuple[StageName, ...] = ("backbone", "offsets", "joint")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _no_yes_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        """Strict mode would do this, but would also refuse 1e-4, which YAML reads as text."""
        if isinstance(value, bool) and not isinstance(cls.model_fields[str(info.field_name)].default, bool):
            raise ValueError("this is no yes-or-no setting")
        return value


class Crop(Section):
    size: Annotated[int, Field(ge=32, le=1024, multiple_of=16)] = 128
    scale: Positive | Literal["auto"] = 1.2
    square: bool = True
    around: Literal["labels", "box"] = "labels"
    looks: Annotated[int, Field(ge=1, le=5)] = 3


class Augment(Section):
    rotate: Share = 0.0
    rotate_degrees: Amount = 17.0
    zoom: Amount = 0.0
    shift: Amount = 0.0
    jump: Share = 0.0
    jump_size: Amount = 30 / 256
    stretch: Amount = 0.0
    loose: Share = 0.0
    flip: Share = 0.5
    blur: Share = 0.0
    grey: Share = 0.0
    colour: Amount = 0.0
    occlude: Share = 0.0
    occluder_size: Share = 100 / 256
    occluder_texture: Share = 0.0
    faceless: Annotated[float, Field(ge=0, le=0.5)] = 0.0


class Encoder(Section):
    name: str = "mobilenetv2_100.ra_in1k"
    pretrained: bool = True
    stride: Literal[16, 32] = 32
    mfp: bool = False
    plain_relu: bool = False
    frozen: Annotated[int, Field(ge=0)] = 0


class Priors(Section):
    k: Count | Literal["auto"] = "auto"
    top: Count = 3
    nearest_boost: Positive = 2.0
    theta: Amount = 2.0
    reg_weight: Positive = 2.0
    wing_width: Positive = 0.1
    wing_curvature: Positive = 0.02
    point_weights: bool = True
    ohem_points: Annotated[int, Field(ge=0)] = 30
    ohem_boost: Positive = 2.0
    pool: Literal["average", "flatten"] = "average"
    width: Count = 1280


class Hybrid(Section):
    offset_weight: Positive = 0.1
    neighbours: Annotated[int, Field(ge=0)] = 10


class Pose(Section):
    predict: bool | Literal["auto"] = False
    gamma: Literal["none", "label", "printed"] = "none"
    width: Count = 96
    loss_weight: Amount = 0.01


class Offsets(Section):
    kind: Literal["none", "light", "vgg"] = "none"
    channels: Count = 32
    width: Annotated[int, Field(ge=8, multiple_of=4)] = 64
    layers: Count = 1
    patches: Annotated[tuple[Positive, ...], Field(min_length=1)] = (0.05, 0.025)
    upsample: Literal["nearest", "bilinear"] = "nearest"
    linear_features: bool = False
    context: bool = False
    point_weights: bool = False
    point_filters: Annotated[int, Field(ge=0)] = 0
    early_weight: Positive = 1.0
    mirror_aware: bool = True
    vgg: str = "vgg16.tv_in1k"
    heatmap_sigma: Positive = 0.02


class Stage(Section):
    epochs: Amount = 0.0
    steps: Annotated[int, Field(ge=0)] | None = None
    lr: Annotated[float, Field(gt=0, le=1e30)] = 1e-3
    warmup: Share = 0.0
    decay: Literal["none", "linear", "steps"] = "none"
    milestones: tuple[Share, ...] = ()
    factor: Positive = 0.1


class Train(Section):
    steps: Count | None = None
    min_steps: Count = 1
    max_steps: Count | None = None
    batch: Annotated[int, Field(ge=2)] = 16
    optimizer: Literal["adam", "muon"] = "adam"
    weight_decay: Amount = 0.0
    clip: Positive | None = None
    head_weight: Positive = 1.0
    subset_a: Annotated[float, Field(gt=0, lt=1)] = 0.7
    repeat_rare: Count = 1
    keep: Literal["last", "best"] = "last"
    bfloat16: Literal["never", "gpu", "always"] = "gpu"
    compile: bool = False
    cuda_graph: bool = False
    backbone: Stage = Stage(epochs=1)
    offsets: Stage = Stage()
    joint: Stage = Stage()

    def stage(self, name: StageName) -> Stage:
        return {"backbone": self.backbone, "offsets": self.offsets, "joint": self.joint}[name]


class Export(Section):
    mirror_average: bool = False


class Recipe(Section):
    format: Literal[1] = 1
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    crop: Crop = Crop()
    augment: Augment = Augment()
    encoder: Encoder = Encoder()
    head: Literal["priors", "hybrid"] = "priors"
    priors: Priors = Priors()
    hybrid: Hybrid = Hybrid()
    pose: Pose = Pose()
    offsets: Offsets = Offsets()
    train: Train = Train()
    export: Export = Export()
