"""DeepFM (Guo et al., 2017)."""

from recbench.models.click.backbone import Backbone


class DeepFM(Backbone):
    has_fm = True
