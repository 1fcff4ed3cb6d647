from recbench.models.ranking.base import Recommender, State

__all__ = ["Recommender", "State"]
