"""What the neural backbones share: embeddings, layers, the trainer and its optimiser."""
