"""A study submitted through the real client, whose steps share nothing but PostgreSQL, S3 and MLflow."""

from pathlib import Path

from facefit.ops.study_storage import VARIABLE
from facefit.recipes import load_recipe
from tests.cluster.team import facefit


def test_a_study_on_a_cluster(team, drawn, postgres_uri, monkeypatch):
    monkeypatch.setenv(VARIABLE, postgres_uri)  # as the pods' Secret would
    team.configure(set={"crop.size": 32, "train.batch": 4})
    facefit("data", "add", drawn.folder)
    facefit("data", "push")
    team.kfp.script = ["PENDING", team.as_pods]
    result = facefit("tune", "--smoke", "--repeats", 0, "--cluster", team.kfp.url, "--json")
    assert [trial["state"] for trial in result["trials"]] == ["complete"] * 3
    assert load_recipe(result["recipe"]).priors.theta == result["best"]["params"]["priors.theta"]
    assert all(Path(plot).is_file() for plot in result["plots"])
    assert VARIABLE in str(team.kfp.bodies) and "dummy-" not in str([team.kfp.bodies, result])
    assert not Path(".facefit/optuna.db").exists()
