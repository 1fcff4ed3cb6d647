"""Click models: backbones, embeddings, regularisers and the trainer."""
