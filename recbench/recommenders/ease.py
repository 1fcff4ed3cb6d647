from recbench.models.ranking.ease import Ease

__all__ = ["Ease"]
