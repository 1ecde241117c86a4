"""Choose and weight rows so that their Gram matrix stands for the pool's."""
