"""Wide&Deep (Cheng et al., 2016)."""

from recbench.ctr.backbone import Backbone


class WideDeep(Backbone):
    has_fm = False
