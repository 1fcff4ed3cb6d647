"""Wide&Deep (Cheng et al., 2016)."""

from recbench.models.click.backbone import Backbone


class WideDeep(Backbone):
    has_fm = False
