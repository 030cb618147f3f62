"""What every component shares.

KFP runs a component from its function's source alone, so each one imports its step inside its body.
"""

from kfp import dsl

component = dsl.component(base_image="facefit:latest", install_kfp_package=False)
