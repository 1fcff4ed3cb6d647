"""DeepFM (Guo et al., 2017)."""

from recbench.ctr.backbone import Backbone


class DeepFM(Backbone):
    has_fm = True
